"""From a map and zones to a table of areas, means or totals."""

from collections.abc import Callable
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from geosample.core.aliases import Progress
from geosample.core.arguments import inner_fraction, refuse_unused
from geosample.core.arrays import Array
from geosample.core.errors import count, labels_of
from geosample.core.parallel import thread_limit
from geosample.core.result import Facets, Narrative, percent
from geosample.domain.cells import RasterDomain
from geosample.mapping.description import MOSTLY_INSIDE
from geosample.mapping.error.model import ErrorModel
from geosample.mapping.error.result import uneven_sample_notes
from geosample.mapping.feature_domain import FeatureDomain
from geosample.mapping.raster_surface import RasterSurface
from geosample.mapping.state import FittedState
from geosample.mapping.surface import PointSurface, Surface
from geosample.mapping.zones.checks import PER_KM2, check_options, zone_polygons
from geosample.mapping.zones.estimates import interval, zone_means
from geosample.mapping.zones.quantity import Quantity
from geosample.mapping.zones.result import WHOLE_MAP, ZoneSummary
from geosample.mapping.zones.sums import ZoneSums, sum_cells, sum_points
from geosample.space.sites import Sites

_MOSTLY_MAPPED = 0.9


def aggregate(
    state: FittedState,
    domain: FeatureDomain,
    surface: Surface,
    error_model: Callable[[], ErrorModel],
    narrative: Narrative,
    facets: Facets,
    zones: Any,
    level: float,
    per: str | None,
    n_jobs: int | None,
    progress: Progress,
) -> ZoneSummary:
    classes, on_points = state.fitted.classes, isinstance(surface, PointSurface)
    inner_fraction("level", level)
    check_options(surface.layers, per, has_classes=classes is not None)
    if on_points:
        refuse_unused("to a map of points, which have no area", per=per)
    polygons = None if zones is None else zone_polygons(zones)
    has_estimates = state.holdouts is not None and not state.has_background

    with thread_limit(n_jobs):
        sums = _sums(surface, polygons, n_jobs, progress, with_sample=has_estimates)
        combined, errors = sums.combined(), error_model() if has_estimates else None
        of_zones: dict[str, Array] = {}
        of_all: dict[str, Array] = {}
        if errors is not None:
            mean, variance = zone_means(sums, state, domain, errors, progress)
            of_zones = interval(mean, variance, level, errors)
            if len(mean) > 1:  # The zones' errors are correlated, so their variances do not add up.
                variance = zone_means(combined, state, domain, errors, False)[1]
            mean = sums.areas[None] @ np.nan_to_num(of_zones["estimate"]) / combined.areas
            of_all = interval(mean, variance, level, errors)

    polygons = polygons or _outline(surface)
    quantity = Quantity(
        str(state.learner.target),
        classes,
        state.fitted.positive,
        per,
        on_points,
        surface.layers["prediction"].legend,
    )
    table = _table(sums, of_zones, quantity).set_axis(_index(polygons.index, classes))
    notes = _notes(state, sums.mapped_share, polygons.index)
    if classes is None and (table["mapped"] < 0).any() and state.learner.y.min() >= 0:
        notes.append("Some mapped values are negative, although the target never is in the data")
    notes += (uneven := uneven_sample_notes(errors, "values"))
    narrative += Narrative(limits=[f"{note}." for note in notes])
    overall = _table(combined, of_all, quantity)
    notes += _extrapolation(surface)
    flags = {
        "is_partial": bool(sums.mapped_share.min() < _MOSTLY_MAPPED),
        "is_uneven": bool(uneven),
    }
    return ZoneSummary(table, overall, polygons, quantity, level, notes, narrative, facets, **flags)


def _table(sums: ZoneSums, estimated_means: dict[str, Array], quantity: Quantity) -> pd.DataFrame:
    """A row for each zone, or for each class in each zone."""
    areas = np.where(sums.counts > 0, sums.areas, np.nan)[:, None]
    means, per = {"mapped": sums.totals / areas} | estimated_means, quantity.per
    factor = areas if quantity.classes is not None else 1.0 if per is None else areas * PER_KM2[per]
    area_km2 = np.where(quantity.on_points, np.nan, sums.areas).repeat(sums.totals.shape[1])
    values = {name: (mean * factor).ravel() for name, mean in means.items()}
    return pd.DataFrame({"area_km2": area_km2} | values)


def _sums(
    surface: Surface,
    zones: Sites | None,
    n_jobs: int | None,
    progress: Progress,
    *,
    with_sample: bool,
) -> ZoneSums:
    layer = surface.layers["prediction"]
    if isinstance(surface, PointSurface):
        points = surface.sites
        if zones is not None:  # The points move, so that the zones' edges stay as they are drawn.
            points = zones.beside(points.series(), "The map")
        n_classes = None if layer.classes is None else len(layer.classes)
        return sum_points(points, surface.drawn("prediction"), n_classes, zones)
    rasters = surface.as_rasters(["prediction"])
    cells = RasterDomain(rasters, rasters.crs)
    return sum_cells(cells, layer.codes, zones, n_jobs, progress, with_sample=with_sample)


def _outline(surface: Surface) -> Sites:
    if isinstance(surface, RasterSurface):
        shape, crs = shapely.Polygon(surface.grid.corners), surface.grid.crs
    else:
        assert isinstance(surface, PointSurface)
        shape, crs = shapely.box(*surface.sites.bounds), surface.sites.crs
    return Sites(gpd.GeoSeries([shape], pd.Index([WHOLE_MAP], name="zone"), crs))


def _index(zones: pd.Index, classes: pd.Index | None) -> pd.Index:
    if classes is None:
        return zones
    levels = [zones.get_level_values(at).repeat(len(classes)) for at in range(zones.nlevels)]
    names = ["zone"] if zones.names == [None] else zones.names
    every_class = classes[np.tile(np.arange(len(classes)), len(zones))]
    return pd.MultiIndex.from_arrays([*levels, every_class], names=[*names, "class"])


def _extrapolation(surface: Surface) -> list[str]:
    applicable = surface.statistics.get("applicable")
    if applicable is None or applicable.mean >= MOSTLY_INSIDE:
        return []
    return [
        f"{percent(1 - applicable.mean).capitalize()} of the map is outside the area of "
        "applicability, where the values are less reliable"
    ]


def _notes(state: FittedState, mapped_share: Array, zones: pd.Index) -> list[str]:
    notes = []
    if state.has_background:
        notes.append("There are no estimates, because background points are not absences")
    elif state.holdouts is None:
        notes.append(
            "There are no estimates, because the model was fitted without 'expected_error'"
        )
    if (is_empty := mapped_share == 0).any():
        empty = count(int(is_empty.sum()), "zone")
        notes.append(f"The map has no values in {empty} ({labels_of(zones[is_empty])})")
    if (is_partial := ~is_empty & (mapped_share < _MOSTLY_MAPPED)).any():
        partial = count(int(is_partial.sum()), "zone")
        notes.append(
            f"Less than {percent(_MOSTLY_MAPPED)} is mapped in {partial} "
            f"({labels_of(zones[is_partial])}). The values describe only the mapped part"
        )
    return notes
