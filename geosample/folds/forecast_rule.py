"""The rule of folds that test a later time than they train on."""

from typing import Any

import numpy as np

from geosample.core.arrays import Array, compact, dense_codes
from geosample.core.errors import FoldError
from geosample.folds.rule import NEVER_TESTED, Rule
from geosample.folds.timeline import Timeline
from geosample.space.sites import Sites


class ForecastRule(Rule):
    """One fold per horizon or, with `places`, per combination of a horizon and a spatial fold.

    `spans` has a row per horizon: the start and stop of its training steps, then those of its test
    steps. Stops are exclusive.
    """

    timeline: Timeline
    follows_labels = False

    def __init__(self, sites: Sites, timeline: Timeline, spans: Array, places: Rule | None) -> None:
        self.spans, self.places = spans, places
        horizon = np.searchsorted(spans[:, 2], np.arange(len(timeline.times)), side="right") - 1
        self._horizon = compact(horizon)[timeline.steps]
        if places is None:
            labels, self.pairs = self._horizon[None], [(h, 0) for h in range(len(spans))]
        else:
            labels, self.pairs = _combined_labels(self._horizon, places)
        radius = None if places is None else places.radius
        groups = None if places is None else places.groups
        super().__init__(sites, labels, radius=radius, groups=groups, timeline=timeline)

    def held_out(self, fold: int) -> tuple[Array, Array]:
        horizon, place = self.pairs[fold]
        start, stop = self.spans[horizon, :2]
        is_excluded = (self.timeline.steps < start) | (self.timeline.steps >= stop)
        if self.places is None:
            test = self.seeds(fold)
        else:
            test, excluded = self.places.held_out(place)
            is_excluded[test] = is_excluded[excluded] = True
            test = test[self._horizon[test] == horizon]
        is_excluded[test] = False
        return test, is_excluded.nonzero()[0]

    def _fingerprint_parts(self) -> list[Any]:
        places = [] if self.places is None else list(self.places.fingerprint().encode())
        return [self.timeline.steps, self.spans, places]

    def _no_training_message(self, fold: int) -> str:
        horizon, place = self.pairs[fold]
        start, stop = self.spans[horizon, 2:]
        return (
            f"Fold {fold} has no training rows: fold {place} of places holds out all the rows that "
            f"it could train on before {self.timeline.span(start, stop - 1)}. Use fewer or shorter "
            f"horizons, or places with more folds or a smaller buffer."
        )


def _combined_labels(horizon: Array, places: Rule) -> tuple[Array, list[tuple[int, int]]]:
    """The labels, and each fold's horizon and fold of `places`."""
    labels = np.full(places.labels.shape, NEVER_TESTED, dtype=np.int32)
    pairs: list[tuple[int, int]] = []
    for repeat, place in enumerate(places.labels):
        tested = (horizon >= 0) & (place >= 0)
        if not tested.any():
            raise FoldError("No test row of places lies in a horizon. Use longer horizons.")
        keys = horizon[tested].astype(np.int64) * places.per_repeat + place[tested]
        found, labels[repeat, tested] = dense_codes(keys)
        when, where = np.divmod(found, places.per_repeat)
        pairs += zip(when.tolist(), (where + repeat * places.per_repeat).tolist(), strict=True)
    if np.ptp(labels.max(axis=1)):
        raise FoldError(
            "Some folds of places have no rows in some horizon, so the repeats would have "
            "unequal numbers of folds. Use places with fewer folds or without repeats."
        )
    return labels, pairs
