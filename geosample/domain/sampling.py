"""Sampling random locations from a domain, with their features."""

from collections.abc import Callable
from pathlib import Path
from threading import Lock
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from geosample.core.aliases import ColumnOrValues, Geometry
from geosample.core.arguments import Seed, refuse_unused, resolve_seed, whole_number
from geosample.core.arrays import Array, complement
from geosample.core.columns import numbers
from geosample.core.errors import CRSError, count, listing, refuse_rows, warn
from geosample.domain.cells import RasterDomain
from geosample.domain.drawing import Preference, draw_cells
from geosample.domain.opening import DomainLike
from geosample.domain.polygons import random_points
from geosample.raster.bands import Band
from geosample.raster.coverage import Footprints, holds_centres
from geosample.raster.gaps import describe_fills, fills_met
from geosample.raster.grids import Grid, Window
from geosample.raster.rasters import RasterLike, Rasters, as_rasters, bands_of, is_raster_like
from geosample.raster.reading import user_column, values_at
from geosample.space.sites import Sites


def sample_domain(
    domain: DomainLike,
    n: int,
    *,
    within: Geometry | shapely.Geometry | None = None,
    weights: RasterLike | ColumnOrValues | None = None,
    random_state: Seed = None,
) -> gpd.GeoDataFrame:
    """Draw random points from a domain, with its features, for example as background points.

    Parameters
    ----------
    domain : Rasters or anything it opens, GeoDataFrame or GeoSeries
        From rasters, the centres of cells that have data in every band are drawn by ground area,
        without replacement. The grid is that of the first band. From points, rows are drawn without
        replacement. From polygons, points are drawn uniformly by ground area.
    n : int
        The number of points. It must not exceed the number of valid cells or rows.
    within : GeoDataFrame, GeoSeries or shapely geometry, optional
        Draw only inside these polygons. A shapely geometry is assumed to be in the domain's CRS.
    weights : raster of one band, or the name of a band or column, optional
        Sampling effort. Locations are drawn in proportion to it, and never where it is 0 or
        missing. For a domain of points, it can also be one value per row.
    random_state : int or NumPy generator, optional
        The seed is kept in the result's ``attrs["random_state"]``.

    Returns
    -------
    GeoDataFrame
        Points in the domain's CRS, with a column per band. Rows of a domain of points keep their
        columns and index.

    See Also
    --------
    extract : Read the band values at given locations.

    Examples
    --------
    >>> land = gs.datasets.make_landscape()
    >>> background = gs.sample_domain(land.rasters, 500, weights="slope", random_state=0)
    >>> background.shape
    (500, 7)
    """
    seed = resolve_seed(random_state)
    drawn = _draw(domain, whole_number("n", n, 1), within, weights, np.random.default_rng(seed))
    drawn.attrs["random_state"] = seed
    return drawn


def _draw(
    domain: Any, n: int, within: Any, weights: Any, rng: np.random.Generator
) -> gpd.GeoDataFrame:
    if is_raster_like(domain):
        return _sample_cells(as_rasters(domain), n, within, weights, rng)
    if isinstance(domain, shapely.Geometry):
        raise CRSError("domain has no CRS. Fix: domain = gpd.GeoSeries([domain], crs=...)")
    sites = Sites(domain, "domain")
    area = None if within is None else checked_polygons(sites.beside(within, "within"), "within")
    if sites.all_points:
        return _sample_rows(domain, sites, n, area, weights, rng)
    refuse_unused("to a domain of polygons, only to rasters or points", weights=weights)
    xy = random_points(checked_polygons(sites, "domain"), n, rng, area)
    return gpd.GeoDataFrame(geometry=shapely.points(xy), crs=sites.crs)


def checked_polygons(sites: Sites, name: str) -> Sites:
    problem = f"{name} must be polygons, but is not"
    fix = "For the area around points, use .buffer(distance)"
    refuse_rows(shapely.get_dimensions(sites.shapes) != 2, sites.index, problem, fix)
    return sites


def _sample_cells(
    rasters: Rasters, n: int, within: Any, weights: Any, rng: np.random.Generator
) -> gpd.GeoDataFrame:
    domain = RasterDomain(rasters, rasters.crs, resample=True)
    grid = domain.grid
    window, allows = (None, None) if within is None else cells_inside(within, grid)
    band = None if weights is None else _weight_band(weights, rasters)

    def weighs(rows: Array, columns: Array) -> Array:
        return _weights_at(band, grid.centres(rows, columns, grid.crs), grid.crs)

    preference = Preference(window, allows, None if band is None else weighs)
    cells, values = draw_cells(domain, n, rng, preference)
    _check_enough(n, len(cells), "cell", within, weights, " with data in every band")
    if message := describe_fills(fills_met(domain.bands)):
        warn(message)
    table = {b.name: user_column(b, row) for b, row in zip(domain.bands, values, strict=True)}
    xy = grid.centres(*domain.cells(grid.whole, cells), grid.crs)
    return gpd.GeoDataFrame(table, geometry=shapely.points(xy), crs=grid.crs)


def cells_inside(within: Any, grid: Grid) -> tuple[Window, Callable[[Array, Array], Array]]:
    """The window around the `within` polygons, and a test of which cell centres are inside them."""
    if isinstance(within, shapely.Geometry):
        within = gpd.GeoSeries([within], crs=grid.crs)
    sites = checked_polygons(Sites(within, "within"), "within")
    if sites.crs is None:
        raise CRSError("within has no CRS. Fix: within = within.set_crs(...) with its correct CRS.")
    footprints = Footprints(sites.shapes, sites.crs, grid)
    outline = footprints.outline()
    shapely.prepare(outline)
    lock = Lock()  # A prepared geometry builds its index on first use, which is not thread-safe.

    def allows(rows: Array, columns: Array) -> Array:
        with lock:
            return holds_centres(outline, rows, columns)

    return footprints.window(), allows


def _sample_rows(
    domain: Any, sites: Sites, n: int, area: Sites | None, weights: Any, rng: np.random.Generator
) -> gpd.GeoDataFrame:
    frame = domain.to_frame("geometry") if isinstance(domain, gpd.GeoSeries) else domain
    is_column = isinstance(weights, str) and (weights in frame or not Path(weights).exists())
    if weights is None:
        effort = np.ones(len(sites))
    elif is_raster_like(weights) and not is_column:
        sites.crs_check  # noqa: B018 - raises if there is no CRS
        effort = _weights_at(_weight_band(weights, None), sites.xy, sites.crs)
    else:
        given = numbers(frame, weights, "weights") if is_column else weights
        filled = (
            given.fillna(0) if isinstance(given, pd.Series) else np.nan_to_num(given, posinf=np.inf)
        )
        effort = _checked_weights(sites.values(filled, "weights").to_numpy(dtype=float))
    if area is not None:
        inside = shapely.STRtree(sites.shapes).query(area.shapes, "intersects")[1]
        effort[complement(len(effort), inside)] = 0
    rows = np.flatnonzero(effort)
    _check_enough(n, len(rows), "row", area, weights)
    keys = rng.exponential(size=len(rows)) / effort[rows]
    return frame.take(np.sort(rows[np.argsort(keys)[:n]]))


def _weight_band(weights: Any, rasters: Rasters | None) -> Band:
    is_name = isinstance(weights, str) and not ({".", "/"} & set(weights) or Path(weights).exists())
    if rasters and isinstance(weights, str) and (is_name or weights in rasters.names):
        bands = bands_of(rasters, [weights], "weights")
    else:
        bands = bands_of(as_rasters(weights))
    if len(bands) != 1 or bands[0].classes is not None:
        raise ValueError(
            f"weights must be one numeric band; got {listing(band.name for band in bands)}."
        )
    return bands[0]


def _weights_at(band: Any, xy: Array, crs: Any) -> Array:
    return _checked_weights(values_at([band], xy, crs)[0][0])


def _checked_weights(effort: Array) -> Array:
    if (effort < 0).any():
        raise ValueError(f"weights cannot be negative, but the minimum is {np.nanmin(effort):g}.")
    return np.nan_to_num(effort)


def _check_enough(
    n: int, found: int, noun: str, within: Any, weights: Any, condition: str = ""
) -> None:
    if found < n:
        condition += "" if within is None else ", inside the `within` polygons"
        condition += "" if weights is None else ", with a weight above 0"
        fix = "Ask for fewer points" if found else "Check the inputs' CRSs, and that they overlap"
        raise ValueError(
            f"n={n:,} points cannot be drawn without replacement: the domain has only "
            f"{count(found, noun)}{condition}. {fix}."
        )
