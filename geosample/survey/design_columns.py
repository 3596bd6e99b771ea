"""The design that `design_sample` recorded in a sample's columns, read back and checked."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from geosample.core.arrays import Array
from geosample.core.columns import column
from geosample.core.errors import argument, count, listing, refuse_rows
from geosample.survey.labels import required_numbers

_DISTINCTIVE = ("strat_area", "n_strata", "spread_by")
_REQUIRED = ("point", "area", "inclusion", "neighbor", "strat_area", "n_points", "n_strata")
_OF_A_MAP_OF_NUMBERS = ("map_value", "map_mean")
_RESTORE = "Restore it from the file that was first written"
_ROUNDING = 0.01


def recorded_design(table: pd.DataFrame, strata: Hashable) -> "RecordedDesign | None":
    """The design of a sample from `design_sample`, or None for a sample drawn elsewhere."""
    if not any(name in table for name in _DISTINCTIVE):
        return None
    if lacking := [name for name in _REQUIRED if name not in table]:
        raise ValueError(
            f"The sample has lost the columns {listing(lacking, 9)}, which record its design. "
            "Join your labels to the file that was first written, by the column 'point'."
        )
    if strata is None:
        raise ValueError(
            f"{argument('strata', None)} is for a simple random sample, but this sample has "
            "unequal probabilities. Leave that option out."
        )
    return RecordedDesign(table)


class RecordedDesign:
    """Every row repeats the totals of the design, so that deleted rows are noticed."""

    def __init__(self, table: pd.DataFrame) -> None:
        self._table = table
        self._points = pd.Index(self._numbers("point"))
        if self._points.has_duplicates:
            repeated = self._points[self._points.duplicated()].unique().astype(int)
            raise ValueError(
                f"The sample has more than one row for the points {listing(repeated)}. Keep one "
                "row for each point, and assess samples that were drawn separately one at a time."
            )
        self.areas = self._numbers("area")
        refuse_rows(self.areas <= 0, table.index, "'area' is not positive", _RESTORE)
        self.n_points = int(self._constant("n_points"))
        if len(table) > self.n_points:
            raise ValueError(
                f"The sample has {count(len(table), 'row')}, but {self.n_points:,} points were "
                "drawn. Remove the added rows: their probabilities are unknown."
            )
        self.is_for_numbers = all(name in table for name in _OF_A_MAP_OF_NUMBERS)
        self.area_unit, self.spread_by = self._text("area_unit"), self._text("spread_by")
        self.seed = int(self._constant("seed")) if "seed" in table else None

    def stratum_labels(self, strata: Hashable) -> list[Any]:
        """One spelling for each stratum. Strata that differ only in case have different areas."""
        if strata not in self._table:
            return []
        names = self._table[strata]
        keys = {"name": [str(name).strip().casefold() for name in names]}
        is_repeat = pd.DataFrame(keys | {"area": self._numbers("strat_area")}).duplicated()
        return names[~is_repeat.to_numpy()].dropna().tolist()

    def stratum_areas(self, codes: Array) -> pd.Series:
        """The area of each stratum when the sample was drawn, by its code."""
        recorded = pd.Series(self._numbers("strat_area"))
        by_stratum = recorded.groupby(codes)
        is_changed = (recorded / by_stratum.transform("median") - 1).abs() > _ROUNDING
        problem = "The stratum is not the one that the point was drawn from"
        fix = f"{_RESTORE}. To assess another map, change only {argument('mapped')}"
        refuse_rows(is_changed.to_numpy() & (codes >= 0), self._table.index, problem, fix)
        areas = by_stratum.median().drop(-1, errors="ignore")
        shares = pd.Series(self.areas).groupby(codes).sum()[areas.index] / areas
        is_complete = len(self._table) == self.n_points and codes.min() >= 0
        if (
            len(areas) > self._constant("n_strata")
            or shares.max() > 1 + _ROUNDING
            or (is_complete and shares.min() < 1 - _ROUNDING)
        ):
            raise ValueError(
                "The points' areas do not add up to the areas of the strata, so the column of "
                f"strata or 'area' was changed. {_RESTORE}."
            )
        return areas

    def refuse_lost_strata(self, n_found: int) -> None:
        if n_found < (n_strata := int(self._constant("n_strata"))):
            raise ValueError(
                f"The sample was drawn from {n_strata} strata, but only {n_found} have rows left, "
                "so nothing is known about the area of the others. Restore the deleted rows, or "
                f"give {argument('areas')} for the remaining strata, to estimate for their area "
                "alone."
            )

    def fields(self, is_labelled: Array) -> dict[str, Any]:
        """The `Estimator`'s fields that come from the design, for the labelled rows."""
        inclusion = required_numbers(self._table["inclusion"], _RESTORE).fillna(0).to_numpy()
        neighbors = self._points[is_labelled].get_indexer(self._numbers("neighbor")[is_labelled])
        fields = {"neighbors": neighbors, "inclusion": inclusion[is_labelled].clip(0, 1)}
        if self.is_for_numbers:
            fields["map_values"] = self._numbers("map_value")[is_labelled]
            fields["map_mean"] = self._constant("map_mean")
        return fields

    def _numbers(self, name: str) -> Array:
        values = required_numbers(column(self._table, name, "sample"), _RESTORE).to_numpy()
        fix = f"{_RESTORE}, and remove any points that were added to the sample"
        refuse_rows(np.isnan(values), self._table.index, f"{name!r} is missing", fix)
        return values

    def _constant(self, name: str) -> float:
        values = self._numbers(name)
        if np.ptp(values):
            raise ValueError(
                f"{name!r} must be the same in every row, but it is {listing(np.unique(values))}. "
                f"{_RESTORE}, and assess samples that were drawn separately one at a time."
            )
        return float(values[0])

    def _text(self, name: str) -> str | None:
        values = self._table[name].dropna() if name in self._table else ()
        return next((str(value).strip() for value in values), None)
