"""The weights and strata of a labelled sample, from its own columns or from the strata's areas."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from geosample.core.aliases import Progress
from geosample.core.arrays import Array
from geosample.core.columns import column
from geosample.core.errors import argument, listing, refuse_rows
from geosample.raster.rasters import as_rasters, is_raster_like
from geosample.survey.design_columns import RecordedDesign
from geosample.survey.estimator import Estimator
from geosample.survey.labels import Labels, as_numbers, required_numbers
from geosample.survey.raster_candidates import class_areas, class_labels, only_map_band

_SAME_AREAS = 0.01


@dataclass(frozen=True)
class Weighting:
    """The estimator for the labelled rows. `total_area` is None if only shares are known."""

    estimator: Estimator
    stratum_names: list[Any]
    total_area: float | None
    area_unit: str | None


def weigh(
    table: pd.DataFrame,
    is_labelled: Array,
    *,
    design: RecordedDesign | None,
    strata: Hashable,
    areas: Any,
    labels: Labels,
    progress: Progress,
) -> Weighting:
    """Scale the weights of each stratum's labelled points to the area of the stratum."""
    codes = _stratum_codes(table, strata, labels, is_labelled)
    weights, own_areas, unit = _point_areas(table, codes, design, areas)
    if areas is None or _is_column(areas, table):
        by_stratum = own_areas
    elif isinstance(areas, Real) and (own_areas is not None or strata is None):
        shares = pd.Series([1.0]) if own_areas is None else own_areas / own_areas.sum()
        by_stratum, unit = shares * _checked(pd.Series([areas]))[0], None
    else:
        by_stratum, unit = _given_areas(
            areas, codes, labels if strata is not None else None, progress
        )
        if own_areas is not None:
            _check_same_strata(own_areas, by_stratum, labels)
        elif (listed := _listed_areas(table, codes, by_stratum)) is not None:
            weights = listed
    if design is not None and (areas is None or isinstance(areas, Real)):
        design.refuse_lost_strata(len(set(codes)))
    if by_stratum is None and strata is not None:
        raise ValueError(
            f"{argument('areas')} is needed: the area of each stratum, or the raster of strata. "
            f"If a column has the area that each point represents, give its name. For a simple "
            f"random sample, use {argument('strata', None)}."
        )

    known = pd.Series([1.0]) if by_stratum is None else by_stratum[by_stratum > 0]
    _check_coverage(codes[is_labelled], known, labels)
    positions, weights = known.index.get_indexer(codes[is_labelled]), weights[is_labelled]
    labelled_areas = np.bincount(positions, weights)
    scale = known.to_numpy() / known.sum() / labelled_areas
    estimator = Estimator(weights * scale[positions], positions)
    if design is not None and own_areas is not None:
        response = (labelled_areas / own_areas[known.index].to_numpy()).clip(max=1)
        estimator = replace(estimator, response=response[positions], **design.fields(is_labelled))
    names = ["all"] if strata is None else [labels.names[code] for code in known.index]
    return Weighting(estimator, names, None if by_stratum is None else known.sum(), unit)


def _stratum_codes(table: pd.DataFrame, strata: Hashable, labels: Labels, needed: Array) -> Array:
    if strata is None:
        return np.zeros(len(table), dtype=int)
    if strata == "stratum" and strata not in table:
        raise ValueError(
            f"The sample has no column 'stratum'. Name the column of strata with "
            f"{argument('strata')}, which can be that of the mapped classes. For a simple random "
            f"sample, use {argument('strata', None)}."
        )
    codes = labels.codes(column(table, strata, argument("strata")))
    fix = "Fill in the stratum that each point was drawn from"
    refuse_rows((codes < 0) & needed, table.index, "The stratum is missing", fix)
    return codes


def _is_column(areas: Any, table: pd.DataFrame) -> bool:
    return isinstance(areas, str) and areas in table


def _point_areas(
    table: pd.DataFrame, codes: Array, design: RecordedDesign | None, areas: Any
) -> tuple[Array, pd.Series | None, str | None]:
    """Each point's weight and, if the table gives them, the strata's areas and their unit."""
    if design is not None:
        return design.areas, design.stratum_areas(codes), design.area_unit
    if not _is_column(areas, table):
        return np.ones(len(table)), None, None
    weights = required_numbers(table[areas], "Give the area that each point represents").to_numpy()
    refuse_rows(~(weights > 0), table.index, f"{areas!r} is missing or not positive", "Correct it")
    return weights, _totals(weights, codes), None


def _totals(weights: Array, codes: Array) -> pd.Series:
    return pd.Series(weights).groupby(codes).sum().drop(-1, errors="ignore")


def _listed_areas(table: pd.DataFrame, codes: Array, by_stratum: pd.Series) -> Array | None:
    """The column `area` of a sample that lost its other design columns, if it fits the strata."""
    listed = as_numbers(table["area"]) if "area" in table else None
    if listed is None or not (listed > 0).all() or len(by_stratum) < 2:
        return None
    weights = listed.to_numpy()
    return weights if _are_proportional(_totals(weights, codes), by_stratum) else None


def _given_areas(
    areas: Any, codes: Array, labels: Labels | None, progress: Progress
) -> tuple[pd.Series, str | None]:
    """Areas by the strata's codes, and their unit if it is known."""
    unit = None
    if isinstance(areas, Mapping | pd.Series):
        given = _checked(pd.Series(dict(areas.items()), dtype=object))
        if isinstance(areas, pd.Series) and areas.index.has_duplicates:
            raise ValueError(f"{argument('areas')} repeats a stratum. Give one area for each.")
    elif is_raster_like(areas):
        band = only_map_band(as_rasters(areas), "areas")
        given, unit = class_areas(band, progress), "km2"
        # The sample may have the raster's codes or its class names.
        names = class_labels(band, given.index.to_numpy())
        if labels is not None and np.isin(labels.codes(names), codes).any():
            given = given.groupby(names).sum()
    else:
        raise TypeError(
            f"{argument('areas')} must be a dict of area by stratum, or the raster of strata. One "
            f"number is enough only for a simple random sample. Got {type(areas).__name__}."
        )
    if labels is None:
        return pd.Series([given.sum()]), unit
    by_code = given.set_axis(labels.codes(given.index))
    if (is_bad := by_code.index.duplicated(keep=False) | (by_code.index < 0)).any():
        raise ValueError(
            f"{argument('areas')} must name each stratum once, but it has "
            f"{listing(given.index[is_bad])}."
        )
    return by_code, unit


def _checked(areas: pd.Series) -> pd.Series:
    numbers = as_numbers(areas)
    if numbers is None or not (numbers >= 0).all() or not numbers.sum():
        raise ValueError(f"{argument('areas')} must be positive numbers; got {listing(areas)}.")
    return numbers


def _are_proportional(first: pd.Series, second: pd.Series) -> bool:
    ratios = (first / second).dropna()
    return bool(ratios.max() <= ratios.min() * (1 + _SAME_AREAS))


def _check_same_strata(recorded: pd.Series, given: pd.Series, labels: Labels) -> None:
    if not _are_proportional(recorded, given):
        named = {labels.names[code]: float(f"{area:.6g}") for code, area in recorded.items()}
        raise ValueError(
            f"{argument('areas')} does not match the strata that the sample was drawn from, whose "
            f"areas are {named}. Leave it out: the sample records them."
        )


def _check_coverage(codes: Array, areas: pd.Series, labels: Labels) -> None:
    def named(which: Array) -> str:
        return listing(labels.names[code] for code in which)

    if len(unknown := np.setdiff1d(codes, areas.index)):
        raise ValueError(
            f"{argument('areas')} gives no area for the sample's strata {named(unknown)}. It has "
            f"{named(areas.index)}. Give the area of every stratum, under the same names."
        )
    if len(empty := np.setdiff1d(areas.index, codes)):
        raise ValueError(
            f"No point has an observation in the strata {named(empty)}, so nothing is known about "
            f"their area. Label at least one point in each, or give {argument('areas')} for the "
            "other strata only, to estimate for their area alone."
        )
