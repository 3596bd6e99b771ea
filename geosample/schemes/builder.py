"""The steps that all schemes share: check the options, assign units to folds, construct Folds."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from geosample.core.arguments import Seed, refuse_unused, resolve_seed, whole_number
from geosample.core.arrays import Array, compact
from geosample.core.columns import strata
from geosample.core.errors import FoldError, argument
from geosample.folds.description import Provenance, design_setting
from geosample.folds.fold_warnings import buffer_warning, class_warning, warn_together
from geosample.folds.folds import Folds
from geosample.folds.layout import Layout
from geosample.folds.margins import parse_margins
from geosample.folds.rule import MAX_REPEATS, NEVER_TESTED, Rule
from geosample.folds.training_polygons import SOURCE, group_codes, polygon_groups
from geosample.schemes.balance import assign_in_turn, balance
from geosample.schemes.groups import is_parted
from geosample.space.grid import Blocks
from geosample.space.sites import Sites
from geosample.space.units import Distance

MAX_LABELS = 500_000_000
MAX_CLASSES = 200
_MAX_REDRAWS = 10


DEFAULT_SPLITS = 10
UNGROUPED: Any = object()  # For a scheme that handles its groups itself.


class FoldBuilder:
    """Checks the options that all schemes share, and builds the `Folds`."""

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
        self.warnings: list[str | None] = []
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
                    f"stratify has {n_classes:,} classes, more than the limit of {MAX_CLASSES}. "
                    f"Merge the rare classes."
                )
            self._last_settings["stratified by"] = str(values.name or "the given values")

    @cached_property
    def rng(self) -> np.random.Generator:
        return np.random.default_rng(self._seed)

    def design_values(self, given: Any, name: str) -> pd.Series:
        """Values that determine the folds. Their column is recorded, so it is not a feature."""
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
            remedy = f"Use {argument('n_splits', n_units)} or fewer, or" if n_units > 1 else "Use"
            more = f"more {units}"
            if "blocks" in units:
                small = "blocks" if self.groups is None else "blocks or groups"
                more = f"smaller {small}; the data spans {self.sites.extent()}"
            if self.settings.get("group") == SOURCE:
                more += f". Rows with the same {SOURCE!r}, such as a polygon's cells, stay together"
                more += ". If these are not polygons, drop or rename that column"
            raise FoldError(
                f"{n_folds:,} folds need at least {n_folds:,} {units}, but the data has "
                f"{n_units:,}. {remedy} {more}."
            )
        return n_folds

    def require_no_random_options(self, reason: str) -> None:
        """Raise for `stratify` and `n_repeats`, where only one assignment is possible."""
        refuse_unused(reason, stratify=self.classes)
        self.require_single_repeat(reason)

    def require_single_repeat(self, reason: str) -> None:
        if self.n_repeats > 1:
            raise FoldError(
                f"{argument('n_repeats')} cannot be used {reason}: there is no randomness, so "
                f"every repeat would be the same. Remove {argument('n_repeats')}."
            )

    def assign(self, unit_of: Array, shares: Array, *, balanced: bool = False) -> Array:
        """The fold of each row, with units kept whole and divided in proportion to `shares`.

        The shares apply to the number of units, to the number of rows if `balanced`, and to each
        class if stratified. Rows of unit -1 are in no fold.
        """
        n_units = int(unit_of.max()) + 1
        if self.classes is None and not balanced:
            fold_of = assign_in_turn(self.rng.permutation(n_units), shares, self.rng)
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
            self.require_no_random_options(f"with as many folds as {units}")
            return unit_of[None]
        return self.repeat(lambda: self.assign(unit_of, np.ones(n_folds), balanced=balanced))

    def repeat(self, draw: Callable[[], Array]) -> Array:
        """One row of labels per repeat. Raises if every draw gives the same folds."""
        drawn = [compact(draw()) for _ in range(self.n_repeats)]
        redraws = 0
        while len(drawn) > 1 and all(_same_folds(drawn[0], other) for other in drawn[1:]):
            if redraws == _MAX_REDRAWS:
                self.require_single_repeat("when every seed gives the same folds")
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
        """Build the folds and raise any warnings. `options` are passed to `Rule`."""
        buffer = self._margins.get("buffer") if buffers is None else buffers
        radius = self._margins.get("radius")
        # A radius, or labels for only some of a group's rows, can test only part of that group.
        if self.groups is not None and (radius is not None or is_parted(labels, self.groups)):
            options.setdefault("apart", (self.groups,))
        options.setdefault("groups", self.groups)
        rule = Rule(self.sites, labels, radius=radius, buffer=buffer, **options)
        seed = self._seed if "rng" in self.__dict__ else None
        if self.classes is not None:
            self.warnings.append(class_warning(rule, self.classes, self._class_names))
        messages = warn_together(*self.warnings, buffer_warning(rule))
        settings = self.settings | self._last_settings
        provenance = Provenance(self.scheme, settings, seed, names, messages)
        return Folds(rule, Layout(rule, blocks), provenance)


def _same_folds(first: Array, second: Array) -> bool:
    """Whether two labellings differ at most in how they number the folds."""
    is_renumbered = np.array_equal(pd.factorize(first)[0], pd.factorize(second)[0])
    return is_renumbered and np.array_equal(first == NEVER_TESTED, second == NEVER_TESTED)
