"""The values of rasters at the rows of a frame."""

from collections.abc import Sequence
from typing import Literal

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from geosample.core.aliases import Geometry
from geosample.core.arguments import one_of
from geosample.core.arrays import Array, complement
from geosample.core.errors import CRSError, count, labels_of, listing, warn
from geosample.domain.bands import Band
from geosample.domain.rasters import RasterLike, as_rasters, bands_of
from geosample.domain.reading import user_column, values_at
from geosample.domain.zonal import cells_under, values_under
from geosample.space.crs import check_degrees, crs_name
from geosample.space.sites import Sites


def extract(
    data: Geometry, rasters: RasterLike, *, how: Literal["mean", "cells"] = "mean"
) -> gpd.GeoDataFrame:
    """Add a column to the data for each band of some rasters.

    Each layer is read on its own grid and in its own CRS. Gaps are NaN, and one warning counts
    them. Numbers come as float64, and classes as a pandas Categorical.

    Parameters
    ----------
    data : GeoDataFrame or GeoSeries
        Points, lines or polygons, in any CRS. A point takes its cell: on an edge, the one to the
        right and below, with the raster's outer edges counting as inside.
    rasters : Rasters, or anything it opens
    how : "mean" or "cells"
        With "mean", a shape takes the mean of the cells that have data, weighted by the area (for
        a line, the length) that it covers in each; in a categorical band, the class that covers
        most. With "cells", it becomes a point for each cell of the first band whose centre it
        holds, or that a line crosses. A polygon that holds no centre takes the cell it covers most.

    Returns
    -------
    GeoDataFrame
        A copy with the same rows, order, index and CRS. With ``how="cells"``, a row per cell on a
        new index, with its shape's columns, and that shape's index label in `source`.

    See Also
    --------
    Rasters : Names, classes and nodata of the bands.
    sample_domain : Random cells with their values.

    Examples
    --------
    >>> land = gs.datasets.make_landscape()
    >>> plots = land.sample(50)
    >>> found = gs.extract(plots[["biomass", "geometry"]], land.rasters)
    >>> found["elevation"].equals(plots["elevation"])
    True
    >>> list(gs.extract(land.area, land.rasters, how="cells").columns)
    ['geometry', 'source', 'elevation', 'rainfall', 'temperature', 'slope', 'noise', 'soil']
    """
    one_of("how", how, ["mean", "cells"])
    sites, bands = Sites(data), bands_of(as_rasters(rasters))
    if sites.crs is None:
        raise CRSError(
            "The data has no CRS, so it can't be placed on the rasters. Fix: "
            "data = data.set_crs(..., allow_override=True) with the CRS it is in."
        )
    if sites.crs.is_geographic and np.abs(sites.xy[:, 1]).max() > 90:
        check_degrees(sites.xy)
    frame = data.to_frame("geometry") if isinstance(data, gpd.GeoSeries) else data
    _refuse_taken_names(frame, bands, how)
    owners = np.arange(len(sites))
    if how == "cells":
        frame, owners, numbers, overlaps = _by_cell(frame, sites, bands)
    else:
        numbers, overlaps = _by_row(sites, bands)
    if not overlaps.all():
        _refuse_apart(sites, bands[overlaps.argmin()])
    _warn_of_gaps(np.isnan(numbers), bands, owners, sites.index, how)
    columns = {band.name: user_column(band, row) for band, row in zip(bands, numbers, strict=True)}
    # One join, since pandas warns of a frame that grows by hundreds of single columns.
    joined = pd.concat([frame, pd.DataFrame(columns, index=frame.index)], axis=1)
    joined.attrs = frame.attrs
    return joined


def _by_row(sites: Sites, bands: Sequence[Band]) -> tuple[Array, Array]:
    if sites.all_points:
        return values_at(bands, sites.xy, sites.crs)
    return values_under(bands, sites.shapes, sites.crs)


def _by_cell(
    frame: gpd.GeoDataFrame, sites: Sites, bands: Sequence[Band]
) -> tuple[gpd.GeoDataFrame, Array, Array, Array]:
    grid = bands[0].source.grid
    owners, rows, columns = cells_under(bands[0], sites.shapes, sites.crs)
    if not len(owners):
        _refuse_apart(sites, bands[0])
    numbers, overlaps = values_at(bands, grid.centres(rows, columns, grid.crs), grid.crs)
    # A shape off the grid keeps one row, so that it is not lost unseen.
    outside = complement(len(sites), owners)
    places = np.append(
        shapely.points(grid.centres(rows, columns, sites.crs)), shapely.points(sites.xy[outside])
    )
    numbers = np.hstack([numbers, np.full((len(bands), len(outside)), np.nan)])
    owners = np.append(owners, outside)
    order = np.argsort(owners, kind="stable")
    cells = frame.take(owners[order]).reset_index(drop=True)
    cells[frame.active_geometry_name] = gpd.GeoSeries(places[order], crs=frame.crs)
    cells["source"] = sites.index.to_flat_index().take(owners[order])
    return cells, owners[order], numbers.take(order, axis=1), overlaps


def _refuse_taken_names(frame: gpd.GeoDataFrame, bands: Sequence[Band], how: str) -> None:
    names = [band.name for band in bands]
    if taken := [name for name in names if name in frame.columns]:
        raise ValueError(
            f"The data has columns named like bands: {listing(taken, 30)}. Drop or rename them, or "
            "rename the bands with gs.Rasters(..., names=[...])."
        )
    if how == "cells" and "source" in [*names, *frame.columns]:
        raise ValueError(
            "how='cells' adds the column 'source', but a column or band has that name. Rename it."
        )


def _refuse_apart(sites: Sites, band: Band) -> None:
    x0, y0, x1, y1 = sites.bounds
    raise ValueError(
        f"The data does not overlap the band {band.name!r}. It runs from ({x0:.7g}, {y0:.7g}) "
        f"to ({x1:.7g}, {y1:.7g}) in {crs_name(sites.crs)}, and the band has {band.source.grid}. "
        "Check both CRSs, and that x and y are not swapped."
    )


def _warn_of_gaps(
    gaps: Array, bands: Sequence[Band], owners: Array, index: pd.Index, how: str
) -> None:
    has_gap = gaps.any(axis=0)
    if not has_gap.any():
        return
    counts = [f"{b.name} {n:,}" for b, n in zip(bands, gaps.sum(axis=1), strict=True) if n]
    by_band = ", ".join(counts[:12]) + (", ..." if len(counts) > 12 else "")
    lost = index[complement(len(index), owners[~has_gap])]
    if how == "mean":
        which = f" ({labels_of(lost)})."
    elif len(lost):
        named = f"{lost.name or 'index'} {listing(lost, 30)}"
        which = f". No cell has data in every band under {count(len(lost), 'shape')} ({named})."
    else:
        which = "."
    warn(
        f"NaN was given to {has_gap.sum():,} of {count(len(owners), 'row')}, on nodata or off the "
        f"rasters{which} Gaps by band: {by_band}. To leave those rows out, use .dropna(subset=...)."
    )
