"""The rule of folds that test a later time than they train on."""

from functools import cached_property
from typing import Any

import numpy as np

from geosample.core.arrays import Array, compact, dense_codes
from geosample.core.errors import FoldError
from geosample.folds.rule import NEVER_TESTED, Rule
from geosample.folds.timeline import Timeline
from geosample.space.sites import Sites


class ForecastRule(Rule):
    """A fold for each horizon or, with `places`, for each horizon and fold of theirs that meet.

    `spans` has a row per horizon: its training steps and its test steps, each from a first step
    up to, but not including, a second.
    """

    timeline: Timeline

    def __init__(self, sites: Sites, timeline: Timeline, spans: Array, places: Rule | None) -> None:
        self.spans, self.places = spans, places
        horizon = np.searchsorted(spans[:, 2], np.arange(len(timeline.times)), side="right") - 1
        self._horizon = compact(horizon)[timeline.steps]
        if places is None:
            labels, self.pairs = self._horizon[None], [(h, 0) for h in range(len(spans))]
        else:
            labels, self.pairs = _crossed(self._horizon, places)
        radius = None if places is None else places.radius
        groups = None if places is None else places.groups
        super().__init__(sites, labels, radius=radius, groups=groups, timeline=timeline)

    @property
    def labels_say_all(self) -> bool:
        return False

    def held_out(self, fold: int) -> tuple[Array, Array]:
        test, usable = self._roles(fold)
        usable[test] = True
        return test, (~usable).nonzero()[0]

    def split(self, fold: int) -> tuple[Array, Array]:
        test, usable = self._roles(fold)
        return usable.nonzero()[0], test

    def _roles(self, fold: int) -> tuple[Array, Array]:
        """The positions of the test rows, and a mask of the training rows."""
        horizon, place = self.pairs[fold]
        first, stop = self.spans[horizon, :2].tolist()
        usable = (self._steps >= first) & (self._steps < stop)
        if self.places is None:
            return self.seeds(fold), usable
        test, excluded = self.places.held_out(place)
        usable[test] = usable[excluded] = False
        return test[self._horizon[test] == horizon], usable

    @cached_property
    def _steps(self) -> Array:
        return compact(self.timeline.steps)

    def _parts(self) -> list[Any]:
        places = [] if self.places is None else list(self.places.fingerprint().encode())
        return [self.timeline.steps, self.spans, places]

    def _check_trainable(self) -> None:
        if self.places is None:
            return
        before = np.append(0, np.bincount(self.timeline.steps).cumsum())
        n_past = before[self.spans[:, 1]] - before[self.spans[:, 0]]
        for fold, (horizon, place) in enumerate(self.pairs):
            n_held = sum(map(len, self.places.held_out(place)))
            if n_held >= n_past[horizon] and not self._roles(fold)[1].any():
                first, stop = self.spans[horizon, 2:]
                raise FoldError(
                    f"Fold {fold} has no training rows: fold {place} of places holds out all that "
                    f"it could train on before {self.timeline.span(first, stop - 1)}. Use fewer or "
                    "shorter horizons, or places with more folds or a smaller buffer."
                )


def _crossed(horizon: Array, places: Rule) -> tuple[Array, list[tuple[int, int]]]:
    """The labels, and each fold's horizon and fold of `places`."""
    labels = np.full(places.labels.shape, NEVER_TESTED, dtype=np.int32)
    pairs: list[tuple[int, int]] = []
    for repeat, place in enumerate(places.labels):
        tested = (horizon >= 0) & (place >= 0)
        if not tested.any():
            raise FoldError("No row that places tests lies in a horizon. Use longer horizons.")
        keys = horizon[tested].astype(np.int64) * places.per_repeat + place[tested]
        found, labels[repeat, tested] = dense_codes(keys)
        when, where = np.divmod(found, places.per_repeat)
        pairs += zip(when.tolist(), (where + repeat * places.per_repeat).tolist(), strict=True)
    if np.ptp(labels.max(axis=1)):
        raise FoldError(
            "Some folds of places have no rows in some horizon, which leaves its repeats with "
            "unequal numbers of folds. Use places with fewer folds or without repeats."
        )
    return labels, pairs
