"""The rule that turns fold labels into test, excluded and training rows."""

from collections.abc import Iterator
from functools import cached_property
from hashlib import sha256
from typing import Any

import numpy as np

from geosample.core.arrays import Array, compact, complement
from geosample.core.errors import FoldError, argument, count
from geosample.folds.timeline import Timeline
from geosample.space.buffer import Buffers
from geosample.space.geometry import outermost
from geosample.space.sites import Sites

NEVER_TESTED = -1
DIGEST_LENGTH = 16
# Each repeat is stored as a field, and SQLite allows 2,000. Only listed splits can have more.
MAX_REPEATS = 1_000
# With up to this many folds, test and excluded rows are cached, at two bits per row and fold.
_MAX_CACHED_FOLDS = 128
_NO_ROWS = np.empty(0, dtype=np.intp)


def label_digest(labels: Array, radius: float | None) -> str:
    return sha256(compact(labels).tobytes() + repr(radius).encode()).hexdigest()[:DIGEST_LENGTH]


class Rule:
    """Folds in linear memory: one label per row and repeat, with a radius and a buffer.

    The seeds of a fold are the rows that have its label. Its test rows are the seeds and the rows
    within `radius` of them. Other rows are excluded if they are within `buffer` of a test row, have
    the same code as a test row in one of the arrays in `apart`, or are within the time buffer of
    `timeline`.

    `buffer` is one distance or one per fold, where NaN means no buffer. With `background_only`, the
    radius adds only rows that are in no fold, and the seeds of other folds within it are excluded.
    With `centres`, a mask of rows, the buffer is measured only from the test rows in the mask.
    `groups` do not affect the splits: they tell inner folds which rows to keep together.
    """

    follows_labels = True  # False if a subclass finds its held-out rows in another way.

    def __init__(
        self,
        sites: Sites,
        labels: Array,
        *,
        radius: float | None = None,
        buffer: float | Array | None = None,
        apart: tuple[Array, ...] = (),
        groups: Array | None = None,
        centres: Array | None = None,
        timeline: Timeline | None = None,
        background_only: bool = False,
        format_1: bool = False,
    ) -> None:
        self.sites = sites
        self.per_repeat = int(labels.max()) + 1
        self.labels = compact(labels)
        self.labels.flags.writeable = False
        self.radius = radius
        self.buffer = buffer
        self.apart = apart
        self.groups = None if groups is None else compact(groups)
        self.centres = None if centres is None else np.array(centres, dtype=bool)
        self.timeline = timeline
        self._time_buffer = None if timeline is None else timeline.reach
        self.format_1 = format_1
        self.background_only = background_only and radius is not None
        self._cache: dict[int, list[Array]] = {}
        self._check_trainable()

    def __len__(self) -> int:
        return self.per_repeat * len(self.labels)

    def __getstate__(self) -> dict[str, Any]:
        return {k: v for k, v in self.__dict__.items() if k not in ("_buffers", "_by_label")}

    def seeds(self, fold: int) -> Array:
        repeat, label = divmod(fold, self.per_repeat)
        if self.per_repeat <= _MAX_CACHED_FOLDS:
            return (self.labels[repeat] == label).nonzero()[0]
        order, starts = self._by_label[repeat]
        return order[starts[label] : starts[label + 1]].copy()

    def held_out(self, fold: int) -> tuple[Array, Array]:
        """The sorted positions of a fold's test rows, and of its excluded rows."""
        if self.is_labels_only:
            return self.seeds(fold), _NO_ROWS
        if fold in self._cache:
            test, excluded = (np.unpackbits(b).view(bool).nonzero()[0] for b in self._cache[fold])
            return test, excluded
        test = self._near(self.seeds(fold), self.radius)
        if self.background_only:
            repeat, label = divmod(fold, self.per_repeat)
            disc, labels = test, self.labels[repeat][test]
            test = disc[(labels == label) | (labels == NEVER_TESTED)]
            held = np.union1d(disc, self._held_out_with(test, self.buffer_of(fold), self.centres))
        else:
            held = self._held_out_with(test, self.buffer_of(fold), self.centres)
        excluded = np.delete(held, np.searchsorted(held, test))
        if len(self) <= _MAX_CACHED_FOLDS:
            self._cache[fold] = [np.packbits(self._mask(rows)) for rows in (test, excluded)]
        return test, excluded

    def split(self, fold: int) -> tuple[Array, Array]:
        test, excluded = self.held_out(fold)
        return complement(len(self.sites), test, excluded), test

    def nearest_training(self, among: Array | None = None) -> Iterator[tuple[Array, Array, Array]]:
        """Each fold's test rows, and the distance and position of their nearest training rows.

        Only rows in the mask `among` count. If a fold trains on none, its distances are NaN.
        """
        among = np.ones(len(self.sites), dtype=bool) if among is None else among
        rows, place = among.nonzero()[0], among.cumsum() - 1
        candidates = self.sites.neighbours[rows]
        for test, excluded in map(self.held_out, range(len(self))):
            held = np.append(test, excluded)
            if len(held := place[held[among[held]]]) < len(rows):
                distances, found = candidates.nearest_outside(self.sites.neighbours[test], held)
                yield test, distances, rows[found]
            else:
                yield test, np.full(len(test), np.nan), np.full(len(test), -1)

    def fold_numbers(self) -> Array:
        """The labels as positions in the sequence of all folds, over all repeats."""
        firsts = self.per_repeat * np.arange(len(self.labels), dtype=np.int32)[:, None]
        return np.where(self.labels < 0, NEVER_TESTED, self.labels + firsts)

    def fingerprint(self) -> str:
        """A hash that identifies the splits: `label_digest`, then a digest of everything else."""
        buffers = np.full(len(self), np.nan if self.buffer is None else self.buffer)
        parts = [self.sites.vertices(), np.nan_to_num(buffers, nan=-1)]
        parts += [] if self.centres is None else [self.centres]
        rest = sha256()
        for part in (*parts, *self.apart, [self.background_only], *self._fingerprint_parts()):
            rest.update(np.ascontiguousarray(part, dtype="<f8").data)
        return label_digest(self.labels, self.radius) + rest.hexdigest()[:DIGEST_LENGTH]

    def buffer_of(self, fold: int) -> float | None:
        if not isinstance(self.buffer, np.ndarray):
            return self.buffer
        return None if np.isnan(self.buffer[fold]) else float(self.buffer[fold])

    @property
    def is_labels_only(self) -> bool:
        has_margin = self.radius is not None or self.buffer is not None
        return self.follows_labels and not (has_margin or self.has_links)

    @property
    def has_links(self) -> bool:
        return bool(self.apart) or self._time_buffer is not None

    def linked_rows(self, rows: Array) -> Array:
        """A mask of `rows` and of those that share a code with them or are in their time buffer."""
        linked = self._mask(rows)
        for codes in self.apart:
            linked |= np.isin(codes, codes[rows])
        if self.timeline is not None and self._time_buffer is not None:
            linked |= self.timeline.near(rows)
        return linked

    def _fingerprint_parts(self) -> list[Any]:
        """Any other numbers that determine the splits."""
        line = self.timeline
        return [] if line is None or line.reach is None else [line.steps, line.reach]

    @cached_property
    def _buffers(self) -> Buffers:
        return Buffers(self.sites.neighbours, format_1=self.format_1)

    @cached_property
    def _by_label(self) -> list[tuple[Array, Array]]:
        orders = np.argsort(self.labels, axis=1, kind="stable")
        return [
            (order, np.searchsorted(labels[order], np.arange(self.per_repeat + 1)))
            for labels, order in zip(self.labels, orders, strict=True)
        ]

    def _mask(self, rows: Array) -> Array:
        mask = np.zeros(len(self.sites), dtype=bool)
        mask[rows] = True
        return mask

    def _near(self, rows: Array, distance: float | None) -> Array:
        return rows if distance is None else self._buffers.within(rows, distance)

    def _held_out_with(
        self, rows: Array, buffer: float | None, centres: Array | None = None
    ) -> Array:
        if centres is None:
            near = self._near(rows, buffer)
        else:
            origins = rows[centres[rows]]
            near = np.union1d(rows, self._near(origins, buffer)) if len(origins) else rows
        if not self.has_links:
            return near
        linked = self.linked_rows(rows)
        linked[near] = True
        return linked.nonzero()[0]

    def folds_that_may_hold_out(self, rows: Array) -> Array:
        """The folds that may leave none of `rows` for training, found without building them."""
        possible = np.ones((len(self.labels), self.per_repeat), dtype=bool)
        if self.follows_labels and len(self) > _MAX_CACHED_FOLDS:
            widest = None if self.buffer is None else float(np.nan_to_num(self.buffer).max())
            for row in np.unique(rows[outermost(self.sites.xy[rows])]):
                # Applying the rule in reverse gives the seeds whose folds can hold out this row.
                seeds = self._near(self._held_out_with(np.array([row]), widest), self.radius)
                for repeat, labels in enumerate(self.labels):
                    possible[repeat] &= np.isin(np.arange(self.per_repeat), labels[seeds])
        return possible.ravel().nonzero()[0]

    def _check_trainable(self) -> None:
        if self.is_labels_only:
            candidates = (self.labels.min(axis=1) == self.per_repeat - 1).nonzero()[0]
        else:
            candidates = self.folds_that_may_hold_out(np.arange(len(self.sites)))
        for fold in candidates.tolist():
            if sum(map(len, self.held_out(fold))) == len(self.sites):
                raise FoldError(self._no_training_message(fold))

    def _no_training_message(self, fold: int) -> str:
        found = (
            f"Fold {fold} has no training rows: all {count(len(self.sites), 'row')} are held out"
        )
        distances = {"radius": self.radius, "buffer": self.buffer_of(fold)}
        given = {name: value for name, value in distances.items() if value is not None}
        if self._time_buffer is not None:
            options = " or ".join([argument("time_buffer"), *given])
            return f"{found}. Use a smaller {options}, or more folds."
        if not given:
            return f"{found}. At least two folds, locations or periods are needed."
        shown = " and ".join(f"{name} {self.sites.unit.show(d)}" for name, d in given.items())
        return (
            f"{found} with {shown}, in data whose extent is {self.sites.extent()}. Use a smaller "
            f"{' or '.join(given)}, or more folds."
        )
