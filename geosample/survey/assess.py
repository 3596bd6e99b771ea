"""Design-based estimates from a labelled probability sample."""

from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Literal

import pandas as pd

from geosample.core.aliases import ColumnOrValues, Geometry, Progress
from geosample.core.arguments import inner_fraction, one_of
from geosample.core.errors import argument, warn
from geosample.mapping.map import Map
from geosample.raster.rasters import RasterLike
from geosample.survey.assessment import Assessment
from geosample.survey.description import HECTARES, LabelledSample
from geosample.survey.design_columns import recorded_design
from geosample.survey.labels import Labels
from geosample.survey.observations import read_observations
from geosample.survey.weighting import Weighting, weigh
from geosample.survey.zones import read_zones


def assess_map(
    sample: pd.DataFrame,
    *,
    observed: ColumnOrValues,
    mapped: ColumnOrValues | Map | RasterLike = "mapped",
    strata: Hashable = "stratum",
    areas: Mapping[Hashable, float] | pd.Series | float | RasterLike | None = None,
    by: ColumnOrValues | Geometry = None,
    level: float = 0.95,
    categorical: bool | None = None,
    area_unit: Literal["ha", "km2"] | None = None,
    progress: Progress = "auto",
) -> Assessment:
    """Estimate a map's accuracy, and true class areas or the true mean, from a probability sample.

    The estimates are design-based: they rely on how the points were drawn, and on no model.

    Parameters
    ----------
    sample : DataFrame or GeoDataFrame
        The points from `design_sample` with all their columns, in any order; or a stratified or
        simple random sample drawn elsewhere. Training plots are not a probability sample.
    observed : column name or values
        The true class or value. Labels are matched regardless of case and spaces. If a point has
        no observation or its row was deleted, the other points of its stratum represent its area.
    mapped : column name, values, Map or raster, optional
        The map to assess, which need not be the one that the sample was designed on. With None,
        only the class areas or the mean are estimated.
    strata : column name or None
        The stratum that each point was drawn from. None means a simple random sample.
    areas : dict, raster, column name or number, optional
        For a sample drawn elsewhere: the area of each stratum, the raster of strata, or the column
        with the area that each point represents. For a simple random sample, the total area;
        without it, class areas are shares.
    by : column name, values or polygons, optional
        Give estimates for each zone. Polygons are named by their index.
    level : float
        The confidence level of the intervals.
    categorical : bool, optional
        Whether the values are classes or quantities. By default they are classes if they are
        text, categories, up to 20 distinct whole numbers, or the codes of the strata.
    area_unit : {"ha", "km2"}, optional
        The unit of `areas`, and of the areas in the result. The areas of a raster or of a sample
        from `design_sample` are converted to it, and are in km² by default.
    progress : bool or "auto"
        Show a progress bar while a raster of strata is read.

    Returns
    -------
    Assessment

    See Also
    --------
    design_sample : Draws the points.
    estimate_map_error : A model-based estimate, from the training data alone.

    Examples
    --------
    The example of Olofsson et al. (2014), with areas in hectares:

    >>> import pandas as pd
    >>> names = ["loss", "gain", "forest", "other"]
    >>> counts = [66, 0, 5, 4, 0, 55, 8, 12, 1, 0, 153, 11, 2, 1, 9, 313]
    >>> pairs = pd.MultiIndex.from_product([names, names], names=["mapped", "truth"])
    >>> sample = pairs.repeat(counts).to_frame(index=False)
    >>> areas = dict(zip(names, [18_000, 13_500, 288_000, 580_500]))
    >>> checked = gs.assess_map(sample, observed="truth", strata="mapped", areas=areas)
    >>> checked.class_report().loc[("loss", "area"), ["estimate", "std_err"]].round().tolist()
    [21158.0, 3142.0]
    """
    if not isinstance(sample, pd.DataFrame):
        raise TypeError(
            f"sample must be a DataFrame or a GeoDataFrame; got {type(sample).__name__}. Read a "
            "file with gs.read_points."
        )
    level = inner_fraction("level", level)
    if categorical is not None:
        one_of("categorical", categorical, [False, True])
    if area_unit is not None:
        one_of("area_unit", area_unit, list(HECTARES))
    if (is_blank := sample.isna().all(axis=1).to_numpy()).all():
        raise ValueError("The sample is empty: it has no rows.")
    table = sample[~is_blank]
    design = recorded_design(table, strata)
    distinct = [] if design is None else design.stratum_labels(strata)
    found = read_observations(table, observed, mapped, strata, Labels(distinct), categorical)
    for label, similar in found.unmapped_classes.items():
        if similar:
            warn(
                f"The observed class {label!r} is not on the map, so it counts as a map error. "
                f"Did you mean {similar!r}?"
            )
    weighting = weigh(
        table,
        found.is_labelled,
        design=design,
        strata=strata,
        areas=areas,
        labels=Labels(distinct),
        progress=progress,
    )
    zones = None if by is None else read_zones(table, by, found.is_labelled)
    return Assessment(LabelledSample(found, _in_unit(weighting, area_unit), design, level), zones)


def _in_unit(weighting: Weighting, unit: str | None) -> Weighting:
    if unit is None:
        return weighting
    if weighting.total_area is None or weighting.area_unit not in (None, *HECTARES):
        raise ValueError(
            f"{argument('area_unit')} needs a ground area, which this sample does not have. Give "
            f"the total area with {argument('areas')}."
        )
    factor = HECTARES[weighting.area_unit or unit] / HECTARES[unit]
    return replace(weighting, total_area=weighting.total_area * factor, area_unit=unit)
