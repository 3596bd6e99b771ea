"""Candidates from points and from polygons."""

from collections.abc import Hashable
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from pandas.api.types import is_float_dtype

from geosample.core.arrays import Array
from geosample.core.columns import column
from geosample.core.errors import argument, listing, warn
from geosample.domain.polygons import random_points
from geosample.domain.sampling import checked_polygons
from geosample.space.distance import to_lon_lat, unit_of
from geosample.space.sites import Sites
from geosample.survey.candidates import Candidates, Reservoir, n_candidates
from geosample.survey.labels import is_classes, without_fill_values
from geosample.survey.map_layers import ERROR, default_layer, helper_layers
from geosample.survey.zones import polygons_beside

_SEGMENTS_ACROSS = 1_000
_STRIPS = 4
_MAX_OVERLAP = 1e-3


def vector_candidates(
    domain: Any,
    n_points: int,
    *,
    mapped: Hashable,
    has_classes: bool | None,
    within: Any,
    seed: int,
) -> Candidates:
    """Rows of points, or random locations inside polygons, where the map has a value."""
    sites = Sites(domain, "domain")
    frame = domain.to_frame("geometry") if isinstance(domain, gpd.GeoSeries) else domain
    area = None if within is None else polygons_beside(sites, within, "within")
    mapped = default_layer(frame.columns) if mapped is None else mapped
    values, classes = np.zeros(len(frame)), None
    if mapped is not None:
        values, classes = _map_values(column(frame, mapped, argument("mapped")), has_classes)
    rng = np.random.default_rng(seed)
    if sites.all_points:
        found = _of_points(frame, sites, values, classes is not None, area, n_points, rng)
        _add_guides(found, mapped)
    else:
        polygons = checked_polygons(sites, "domain")
        found = _of_polygons(polygons, values, classes is not None, area, n_points, rng)
    if classes is not None:
        codes, found.strata = np.unique(found.strata, return_inverse=True)
        found.classes = classes[codes]
    if classes is not None or mapped is None:
        found.values = None
    return found


def _map_values(values: pd.Series, has_classes: bool | None) -> tuple[Array, pd.Index | None]:
    """Numbers, or positions among the classes; NaN where the map has no value."""
    values, fills = without_fill_values(values)
    if fills:
        warn(f"Fill values in {values.name!r} were read as nodata: {listing(fills)}.")
    if not (is_classes(values) if has_classes is None else has_classes):
        return values.to_numpy(dtype=float, na_value=np.nan), None
    codes, classes = pd.factorize(values)
    labels = (
        [int(label) if label % 1 == 0 else label for label in classes.tolist()]
        if (is_float_dtype(classes))
        else classes.tolist()
    )
    return np.where(codes < 0, np.nan, codes), pd.Index(labels)


def _of_points(
    frame: gpd.GeoDataFrame,
    sites: Sites,
    values: Array,
    by_class: bool,
    area: gpd.GeoSeries | None,
    n_points: int,
    rng: np.random.Generator,
) -> Candidates:
    rows = np.flatnonzero(np.isfinite(values))
    if area is not None:
        rows = np.intersect1d(
            rows, shapely.STRtree(sites.shapes).query(area.array, "intersects")[1]
        )
    _refuse_empty(len(rows), area)
    reservoir, ones = Reservoir(n_points), np.ones(len(rows))
    strata = values[rows] if by_class else np.zeros(len(rows))
    reservoir.add(rows, ones, strata, values[rows], rng.exponential(size=len(rows)))
    kept = reservoir.kept()
    return Candidates(
        sites.xy[kept.index],
        sites.crs,
        kept["weight"].to_numpy(),
        kept["area"].to_numpy(),
        kept["stratum"].to_numpy(dtype=int),
        area_unit="points",
        values=kept["value"].to_numpy(),
        mean_value=reservoir.mean_value,
        rows=frame,
        positions=kept.index.to_numpy(),
    )


def _add_guides(candidates: Candidates, mapped: Hashable) -> None:
    """Without a map, the rows' numeric and categorical columns are the predictors."""
    assert candidates.rows is not None
    table = pd.DataFrame(candidates.rows).select_dtypes(["number", "bool", "category"])
    if mapped is not None:
        table = table[helper_layers(table.columns, mapped)]
    table = table.take(candidates.positions)
    if mapped is not None and ERROR in table:
        candidates.expected_error = table[ERROR].to_numpy(dtype=float, na_value=np.nan)
    elif len(table.columns):
        candidates.predictors = table


def _of_polygons(
    polygons: Sites,
    values: Array,
    by_class: bool,
    area: gpd.GeoSeries | None,
    n_points: int,
    rng: np.random.Generator,
) -> Candidates:
    """The same number of random locations in each stratum."""
    polygons.crs_check  # noqa: B018 - raises if there is no CRS
    shapes = shapely.make_valid(polygons.shapes)
    if area is not None:
        shapes = shapely.intersection(shapes, shapely.union_all(shapely.make_valid(area.array)))
    kept = np.isfinite(values) & (shapely.area(shapes) > 0)
    _refuse_empty(kept.sum(), area)
    pieces = gpd.GeoDataFrame({"value": values[kept]}, geometry=shapes[kept], crs=polygons.crs)
    by_value = pieces.dissolve("value").geometry
    whole = by_value.union_all()
    if shapely.area(by_value.array).sum() > (1 + _MAX_OVERLAP) * whole.area:
        raise ValueError(
            f"Polygons with different values of {argument('mapped')} overlap, so the map has two "
            "values there. Remove the overlaps."
        )
    km2 = _ground_areas_km2(by_value)
    outlines, areas = (by_value.array, km2) if by_class else ([whole], [km2.sum()])
    size = max(n_candidates(n_points) // len(areas), 20 * n_points)
    xy = np.vstack(
        [
            random_points(Sites(gpd.GeoSeries([outline], crs=polygons.crs)), size, rng, None)
            for outline in outlines
        ]
    )
    strata = by_value.index.to_numpy(dtype=int) if by_class else np.zeros(1, dtype=int)
    weights = np.repeat(areas, size) / size
    found = Candidates(xy, polygons.crs, weights, np.zeros(len(xy)), strata.repeat(size))
    if not by_class:
        under = np.zeros(len(xy), dtype=int)
        if len(by_value) > 1:
            under = by_value.sindex.nearest(shapely.points(xy), return_all=False)[1]
        found.values = by_value.index.to_numpy()[under]
        found.mean_value = float(np.average(by_value.index, weights=km2))
    return found


def _ground_areas_km2(polygons: gpd.GeoSeries) -> Array:
    crs = polygons.crs
    if (ellipsoid := crs.get_geod()) is None:
        return shapely.area(polygons.array) * unit_of(crs).metres ** 2 / 1e6
    # On the ellipsoid, a ring around more than half of the Earth would enclose the other part.
    x0, y0, x1, y1 = polygons.total_bounds
    strips = np.linspace(x0, x1, _STRIPS + 1)
    boxes = shapely.box(strips[:-1], y0, strips[1:], y1)
    pieces = shapely.intersection(np.asarray(polygons.array)[:, None], boxes).ravel()
    # Edges are straight in the polygons' CRS, but the ellipsoid joins vertices by geodesics.
    dense = shapely.segmentize(pieces, max(x1 - x0, y1 - y0) / _SEGMENTS_ACROSS)
    lon_lat = shapely.transform(dense, lambda xy: np.column_stack(to_lon_lat(crs, xy)))
    parts, owners = shapely.get_parts(lon_lat, return_index=True)
    rings, of_part = shapely.get_rings(parts, return_index=True)
    sizes = np.abs([ellipsoid.polygon_area_perimeter(*ring.xy)[0] for ring in rings])
    is_hole = np.diff(of_part, prepend=-1) == 0
    return np.bincount(owners[of_part] // _STRIPS, np.where(is_hole, -sizes, sizes)) / 1e6


def _refuse_empty(n_found: int, area: gpd.GeoSeries | None) -> None:
    if not n_found:
        where = "" if area is None else f" inside {argument('within')}"
        raise ValueError(f"The domain has no mapped location{where}. Check its values and CRS.")
