"""The steps that all schemes share: check the options, assign units to folds, construct Folds."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from geosample.core.arguments import Seed, refuse_unused, resolve_seed, whole_number
from geosample.core.arrays import Array, compact
from geosample.core.columns import strata
from geosample.core.errors import FoldError
from geosample.folds.cautions import announce, buffer_caution, class_caution
from geosample.folds.description import Provenance, design_setting
from geosample.folds.folds import Folds
from geosample.folds.layout import Layout
from geosample.folds.margins import parse_margins
from geosample.folds.rule import MAX_REPEATS, NEVER_TESTED, Rule
from geosample.folds.training_polygons import SOURCE, group_codes, polygon_groups
from geosample.schemes.balance import balance, deal
from geosample.schemes.groups import is_parted
from geosample.space.grid import Blocks
from geosample.space.sites import Sites
from geosample.space.units import Distance

MAX_LABELS = 500_000_000
MAX_CLASSES = 200
_REDRAWS = 10


DEFAULT_SPLITS = 10
UNGROUPED: Any = object()  # For a scheme that handles its groups itself.


class FoldBuilder:
    """A scheme's checked options, on the way to its `Folds`."""

    def __init__(
        self,
        scheme: str,
        data: Any,
        *,
        radius: Distance | None = None,
        buffer: Distance | None = None,
        group: Any = UNGROUPED,
        stratify: Any = None,
        n_repeats: int = 1,
        random_state: Seed = None,
    ) -> None:
        self.scheme = scheme
        self.sites = Sites(data)
        self.settings: dict[str, str] = {}
        self.cautions: list[str | None] = []
        self._margins, self._last_settings = parse_margins(self.sites, radius=radius, buffer=buffer)
        most_repeats = max(1, min(MAX_REPEATS, MAX_LABELS // len(self.sites)))
        self.n_repeats = whole_number("n_repeats", n_repeats, 1, most_repeats)
        self._seed = resolve_seed(random_state)
        self.groups: Array | None = None
        if group is not UNGROUPED and (groups := self.find_groups(group)) is not None:
            self.groups = groups
            self._last_settings["groups kept whole"] = f"{self.groups.max() + 1:,}"
        self.classes: Array | None = None
        if stratify is not None:
            values = self.sites.values(stratify, "stratify")
            self.classes, self._class_names = strata(values)
            if (n_classes := len(self._class_names)) > MAX_CLASSES:
                raise ValueError(
                    f"stratify has {n_classes:,} classes, past the limit of {MAX_CLASSES}. "
                    "Merge the rare ones."
                )
            self._last_settings["stratified by"] = str(values.name or "the given values")

    @cached_property
    def rng(self) -> np.random.Generator:
        return np.random.default_rng(self._seed)

    def design_values(self, given: Any, name: str) -> pd.Series:
        """Values that decide the folds. Their column is noted, to be kept from the features."""
        values = self.sites.values(given, name)
        self.settings |= design_setting(name, values, self.sites.table)
        return values

    def find_groups(self, group: Any) -> Array | None:
        """Each row's group, in sorted order. By default these are any training polygons."""
        table, xy = self.sites.table, self.sites.xy
        is_default = group is None or (isinstance(group, str) and group == SOURCE)
        if is_default and (polygons := polygon_groups(table, xy)) is not None:
            self.settings["group"] = SOURCE
            return polygons
        if group is None:
            return None
        return group_codes(self.design_values(group, "group"), table, xy)

    def count_folds(self, n_splits: int | None, n_units: int, units: str) -> int:
        n_folds = max(n_units, 2) if n_splits is None else whole_number("n_splits", n_splits, 2)
        if n_units < n_folds:
            remedy = f"Use n_splits={n_units} or fewer, or" if n_units > 1 else "Use"
            small = "blocks" if self.groups is None else "blocks or groups"
            more = (
                f"smaller {small}; it spans {self.sites.extent()}"
                if "blocks" in units
                else f"more {units}"
            )
            if self.settings.get("group") == SOURCE:
                more += f". Rows with the same {SOURCE!r}, such as a polygon's cells, stay together"
                more += ". If these are no polygons, drop or rename that column"
            raise FoldError(
                f"{n_folds:,} folds need at least {n_folds:,} {units}, but the data has "
                f"{n_units:,}. {remedy} {more}."
            )
        return n_folds

    def deterministic(self, reason: str) -> None:
        """Refuse the options that need a choice between assignments."""
        refuse_unused(reason, stratify=self.classes)
        self.once(reason)

    def once(self, reason: str) -> None:
        if self.n_repeats > 1:
            raise FoldError(
                f"n_repeats can't apply {reason}: there is no randomness, so every repeat would "
                "be the same. Leave n_repeats out."
            )

    def assign(self, unit_of: Array, shares: Array, *, balanced: bool = False) -> Array:
        """Each row's fold, with units kept whole and each fold given its share of them.

        It is a share of the rows if `balanced`, and of each class if stratified. Rows of unit -1
        are in no fold.
        """
        n_units = int(unit_of.max()) + 1
        if self.classes is None and not balanced:
            fold_of = deal(self.rng.permutation(n_units), shares, self.rng)
        else:
            classes = 0 if self.classes is None else self.classes
            width = int(np.max(classes)) + 1
            cells = (unit_of + 1) * width + classes
            counts = np.bincount(cells, minlength=(n_units + 1) * width)[width:]
            fold_of = balance(counts.reshape(n_units, width), shares, self.rng)
        return compact(np.append(fold_of, NEVER_TESTED)).take(unit_of)

    def spread(
        self, unit_of: Array, n_splits: int | None, units: str, *, balanced: bool = False
    ) -> Array:
        """Labels for every repeat, with the units spread evenly over `n_splits` folds."""
        n_units = int(unit_of.max()) + 1
        n_folds = self.count_folds(n_splits, n_units, units)
        if n_folds == n_units:
            self.deterministic(f"with as many folds as {units}")
            return unit_of[None]
        return self.repeat(lambda: self.assign(unit_of, np.ones(n_folds), balanced=balanced))

    def repeat(self, draw: Callable[[], Array]) -> Array:
        """One row of labels per repeat. A search can end at the same folds every time."""
        drawn = [compact(draw()) for _ in range(self.n_repeats)]
        redraws = 0
        while len(drawn) > 1 and all(_same_folds(drawn[0], other) for other in drawn[1:]):
            if redraws == _REDRAWS:
                self.once("to a design that comes out the same whatever the seed")
            drawn[-1], redraws = compact(draw()), redraws + 1
        return np.stack(drawn)

    def folds(
        self,
        labels: Array,
        *,
        blocks: Blocks | None = None,
        names: list[str] | None = None,
        buffers: Array | None = None,
        **options: Any,
    ) -> Folds:
        """`options` go to the `Rule`."""
        buffer = self._margins.get("buffer") if buffers is None else buffers
        radius = self._margins.get("radius")
        # A radius, or labels for only some of a group's rows, can test a part of it.
        if self.groups is not None and (radius is not None or is_parted(labels, self.groups)):
            options.setdefault("apart", (self.groups,))
        options.setdefault("groups", self.groups)
        rule = Rule(self.sites, labels, radius=radius, buffer=buffer, **options)
        seed = self._seed if "rng" in self.__dict__ else None
        if self.classes is not None:
            self.cautions.append(class_caution(rule, self.classes, self._class_names))
        cautions = announce(*self.cautions, buffer_caution(rule))
        settings = self.settings | self._last_settings
        provenance = Provenance(self.scheme, settings, seed, names, cautions)
        return Folds(rule, Layout(rule, blocks), provenance)


def _same_folds(first: Array, second: Array) -> bool:
    """Whether two labellings differ at most in how they number the folds."""
    if first.max() != second.max():
        return False
    renumbered = np.full(int(first.max()) + 2, NEVER_TESTED)
    renumbered[first] = second
    return bool(renumbered[NEVER_TESTED] == NEVER_TESTED and (renumbered[first] == second).all())
