"""From a map and zones to a table of areas, means or totals."""

from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from geosample.core.aliases import Progress
from geosample.core.arguments import inner_fraction, one_of, refuse_unused
from geosample.core.arrays import Array
from geosample.core.errors import CRSError, count, labels_of, refuse_rows
from geosample.core.parallel import thread_limit
from geosample.core.result import Facets, Narrative, percent
from geosample.domain.cells import RasterDomain
from geosample.mapping.description import MOSTLY_INSIDE
from geosample.mapping.error.result import uneven_sample_notes
from geosample.mapping.layers import LayerCalculator
from geosample.mapping.raster_surface import RasterSurface
from geosample.mapping.surface import PointSurface, Surface
from geosample.mapping.zones.estimates import interval, zone_means
from geosample.mapping.zones.result import WHOLE_MAP, Quantity, ZoneSummary
from geosample.mapping.zones.sums import ZoneSums, sum_cells, sum_points
from geosample.space.sites import Sites

_PER_KM2 = {"m2": 1e6, "ha": 100.0, "acre": 1e6 / 4046.8564224, "km2": 1.0}
_MOSTLY_MAPPED = 0.9


def aggregate(
    calculator: LayerCalculator,
    surface: Surface,
    narrative: Narrative,
    facets: Facets,
    zones: Any,
    level: float,
    per: str | None,
    n_jobs: int | None,
    progress: Progress,
) -> ZoneSummary:
    state, classes = calculator.state, calculator.state.fitted.classes
    on_points = isinstance(surface, PointSurface)
    inner_fraction("level", level)
    one_of("per", per, [None, *_PER_KM2])
    if classes is not None:
        refuse_unused("to classes, whose areas are in km² (1 km² is 100 ha)", per=per)
    if on_points:
        refuse_unused("to a map of points, which have no area", per=per)
    if "prediction" not in surface.layers:
        raise ValueError("aggregate needs the layer 'prediction'. Add it to the map's layers.")
    polygons = None if zones is None else _polygons(zones)

    with thread_limit(n_jobs):
        sums = _sums(surface, polygons, n_jobs, progress)
        areas = np.where(sums.counts > 0, sums.areas, np.nan)[:, None]
        means, errors = {"mapped": sums.totals / areas}, None
        if state.holdouts is not None and not state.has_background:
            errors = calculator.errors or state.error_model(calculator.domain, None)
            estimate, variance = zone_means(sums, state, calculator.domain, errors, progress)
            means |= interval(estimate, variance, level, errors)

    factor = areas if classes is not None else 1.0 if per is None else areas * _PER_KM2[per]
    columns = {"area_km2": np.where(on_points, np.nan, sums.areas).repeat(sums.totals.shape[1])}
    columns |= {name: (values * factor).ravel() for name, values in means.items()}
    polygons = polygons or _outline(surface)
    quantity = Quantity(
        str(state.learner.target),
        classes,
        state.fitted.positive,
        per,
        on_points,
        surface.layers["prediction"].legend,
    )
    table = pd.DataFrame(columns, _index(polygons.index, classes))
    notes = _notes(calculator, sums.mapped_share, polygons.index)
    if classes is None and (table["mapped"] < 0).any() and state.learner.y.min() >= 0:
        notes.append("Some mapped values are negative, although the target never is in the data")
    uneven = uneven_sample_notes(errors, "values")
    first, last = (Narrative(limits=[f"{note}." for note in own]) for own in (notes, uneven))
    narrative, notes = first + narrative + last, notes + uneven
    return ZoneSummary(
        table, polygons, quantity, level, notes + _extrapolation(surface), narrative, facets
    )


def _polygons(zones: Any) -> Sites:
    polygons = Sites(zones, "zones")
    if polygons.crs is None:
        raise CRSError("zones has no CRS. Set the CRS that it is in, with zones.set_crs(...).")
    refuse_rows(
        shapely.get_dimensions(polygons.shapes) != 2, polygons.index, "A zone is not a polygon"
    )
    polygons.crs_check  # noqa: B018 - raises for swapped or mislabelled coordinates
    return polygons


def _sums(
    surface: Surface, zones: Sites | None, n_jobs: int | None, progress: Progress
) -> ZoneSums:
    layer = surface.layers["prediction"]
    if isinstance(surface, PointSurface):
        points = surface.sites
        if zones is not None:  # The points move, so that the zones' edges stay as they are drawn.
            points = zones.beside(points.series(), "The map")
        n_classes = None if layer.classes is None else len(layer.classes)
        return sum_points(points, surface.drawn("prediction"), n_classes, zones)
    rasters = surface.as_rasters(["prediction"])
    return sum_cells(RasterDomain(rasters, rasters.crs), layer.codes, zones, n_jobs, progress)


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


def _notes(calculator: LayerCalculator, mapped_share: Array, zones: pd.Index) -> list[str]:
    notes = []
    if calculator.state.has_background:
        notes.append("There are no estimates, because background points are not absences")
    elif calculator.state.holdouts is None:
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
