"""Extracting raster values at points, lines and polygons."""

from collections.abc import Sequence
from typing import Literal

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from geosample.core.aliases import Geometry
from geosample.core.arguments import one_of, refuse_unused
from geosample.core.arrays import Array, complement
from geosample.core.columns import CELLS_MARKER, CLASS_COLORS, LOST_CLASSES, lost_classes
from geosample.core.errors import argument, count, labels_of, listing, warn
from geosample.raster.bands import Band
from geosample.raster.gaps import describe_fills, fills_met
from geosample.raster.grids import crs_of_data
from geosample.raster.rasters import RasterLike, as_rasters, bands_of
from geosample.raster.reading import user_column, values_at
from geosample.raster.zonal import cells_under, values_under
from geosample.space.crs import check_degrees, crs_name
from geosample.space.sites import Sites

_MIN_COVERAGE = 0.5


class MissingValuesWarning(UserWarning):
    """Some rows got NaN, because they are on nodata or outside the rasters."""


def extract(
    data: Geometry,
    rasters: RasterLike,
    *,
    how: Literal["mean", "cells"] = "mean",
    coverage: bool = False,
) -> gpd.GeoDataFrame:
    """Add a column to the data for each raster band.

    Each layer is read on its own grid and in its own CRS. Nodata becomes NaN, and one warning
    counts the affected rows. Numeric bands become float64, and categorical bands become a pandas
    Categorical.

    Parameters
    ----------
    data : GeoDataFrame or GeoSeries
        Points, lines or polygons, in any CRS. A point gets the value of its cell. A point on a
        cell edge belongs to the cell to the right or below, and the raster's outer edges count as
        inside.
    rasters : Rasters, or anything it opens
    how : "mean" or "cells"
        With "mean", a shape gets the mean of its valid cells, weighted by the area that it covers
        in each (for a line, the length). In a categorical band it gets the majority class. With
        "cells", a shape becomes one point for each cell of the first band whose centre it contains,
        or that a line crosses. A polygon that contains no centre gets the cell that it covers most.
    coverage : bool
        With "mean", add the column `coverage`: the fraction of each shape that is on valid cells,
        in the band where that fraction is lowest. You always get a warning if it is below a half.

    Returns
    -------
    GeoDataFrame
        A copy with the same rows, order, index and CRS. With ``how="cells"``, there is one row per
        cell and a new index. Each row has its shape's columns, and the shape's label in `source`.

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
    one_of("coverage", coverage, [False, True])
    if coverage and how == "cells":
        refuse_unused("with how='cells'", coverage=coverage)
    sites, bands = Sites(data), bands_of(as_rasters(rasters))
    if crs_of_data(sites.crs).is_geographic and np.abs(sites.xy[:, 1]).max() > 90:
        check_degrees(sites.xy)
    frame = data.to_frame("geometry") if isinstance(data, gpd.GeoSeries) else data
    _check_name_conflicts(frame, bands, "source" if how == "cells" else coverage and "coverage")
    owners = np.arange(len(sites))
    if how == "cells":
        attributes = pd.DataFrame(frame.drop(columns=frame.active_geometry_name))
        frame, owners, numbers, overlaps = _by_cell(frame, sites, bands)
        problem = describe_conflicts(attributes, owners, frame.geometry)
    else:
        numbers, overlaps, shares = _by_row(sites, bands)
        problem = _describe_coverage(shares, sites.index)
    if not overlaps.all():
        _raise_no_overlap(sites, bands[overlaps.argmin()])
    gaps = _describe_gaps(np.isnan(numbers), bands, owners, sites.index, how)
    if message := " ".join(filter(None, [problem, gaps, describe_fills(fills_met(bands))])):
        warn(message, MissingValuesWarning if gaps and not problem else UserWarning)
    columns = {band.name: user_column(band, row) for band, row in zip(bands, numbers, strict=True)}
    if coverage:
        columns["coverage"] = shares
    # Join once, because pandas warns if hundreds of columns are added one by one.
    joined = pd.concat([frame, pd.DataFrame(columns, index=frame.index)], axis=1)
    joined.attrs = frame.attrs | ({CELLS_MARKER: True} if how == "cells" else {})
    if colors := {
        b.name: _colors(b, row) for b, row in zip(bands, numbers, strict=True) if b.colors
    }:
        joined.attrs[CLASS_COLORS] = frame.attrs.get(CLASS_COLORS, {}) | colors
    if gaps and (lost := _lost_classes(frame, numbers)):
        joined.attrs[LOST_CLASSES] = frame.attrs.get(LOST_CLASSES, {}) | lost
    return joined


def _lost_classes(frame: gpd.GeoDataFrame, numbers: Array) -> dict[str, list[str]]:
    """By column, the classes that will be gone once the incomplete rows are dropped."""
    is_complete = np.all(~np.isnan(numbers), axis=0)
    columns = frame.select_dtypes(exclude="geometry").items()
    return {str(name): lost for name, v in columns if (lost := lost_classes(v, is_complete))}


def _colors(band: Band, values: Array) -> list[list[object]]:
    """The [class, hex colour] pairs of the extracted codes, in a form that JSON can store."""
    found, names = set(pd.unique(values).tolist()), band.classes or {}
    return [
        [names.get(code, code), f"#{bytes(rgba[:3]).hex()}"]
        for code, rgba in (band.colors or {}).items()
        if code in found
    ]


def _by_row(sites: Sites, bands: Sequence[Band]) -> tuple[Array, Array, Array]:
    if sites.all_points:
        numbers, overlaps = values_at(bands, sites.xy, sites.crs)
        return numbers, overlaps, np.where(np.isnan(numbers).any(axis=0), 0.0, 1.0)
    return values_under(bands, sites.shapes, sites.crs)


def _by_cell(
    frame: gpd.GeoDataFrame, sites: Sites, bands: Sequence[Band]
) -> tuple[gpd.GeoDataFrame, Array, Array, Array]:
    grid = bands[0].source.grid
    owners, rows, columns = cells_under(bands[0], sites.shapes, sites.crs)
    if not len(owners):
        _raise_no_overlap(sites, bands[0])
    numbers, overlaps = values_at(bands, grid.centres(rows, columns, grid.crs), grid.crs)
    # A shape outside the grid keeps one row, so that it is not dropped silently.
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


def _check_name_conflicts(frame: gpd.GeoDataFrame, bands: Sequence[Band], added: object) -> None:
    names = [band.name for band in bands]
    if taken := [name for name in names if name in frame.columns]:
        option = argument("names", python="gs.Rasters(..., names=[...])")
        raise ValueError(
            f"The data has columns named like bands: {listing(taken, 30)}. Drop or rename them, or "
            f"rename the bands with {option}."
        )
    if added and added in [*names, *frame.columns]:
        raise ValueError(
            f"extract adds the column {added!r}, but a column or band has that name. Rename it."
        )


def _raise_no_overlap(sites: Sites, band: Band) -> None:
    x0, y0, x1, y1 = sites.bounds
    raise ValueError(
        f"The data does not overlap the band {band.name!r}. It extends from ({x0:.7g}, {y0:.7g}) "
        f"to ({x1:.7g}, {y1:.7g}) in {crs_name(sites.crs)}, and the band has {band.source.grid}. "
        "Check both CRSs, and that x and y are not swapped."
    )


def describe_conflicts(attributes: pd.DataFrame, owners: Array, cells: gpd.GeoSeries) -> str | None:
    """Describe the cells shared by shapes whose `attributes` differ.

    `owners` gives the shape of each cell.
    """
    xy = cells.get_coordinates().reset_index(drop=True)
    shared = xy[xy.duplicated(keep=False)]
    if shared.empty:
        return None
    places, shapes = shared.groupby(["x", "y"]).ngroup().to_numpy(), owners[shared.index]
    differs = {}
    for name, values in attributes.items():
        codes = pd.Series(pd.factorize(values.astype(str))[0][shapes])
        if (rows := (codes.groupby(places).transform("nunique") > 1).to_numpy()).any():
            differs[name] = rows
    # A column in which every shape differs is more likely an identifier than a label.
    labels = [n for n in attributes if attributes[n].astype(str).duplicated().any(axis=None)]
    differs = {name: rows for name, rows in differs.items() if name in labels or not labels}
    if not differs:
        return None
    rows = np.any(list(differs.values()), axis=0)
    which = labels_of(attributes.index[np.unique(shapes[rows])])
    return (
        f"Shapes overlap ({which}), and give conflicting values of {listing(differs)} to "
        f"{count(len(set(places[rows])), 'cell')}. Such a cell has a row for each shape. Correct "
        "the shapes, or drop those rows."
    )


def _describe_coverage(shares: Array, index: pd.Index) -> str | None:
    low = np.flatnonzero((shares > 0) & (shares < _MIN_COVERAGE))
    if not len(low):
        return None
    worst = low[np.argsort(shares[low], kind="stable")][:5]
    listed = ", ".join(f"{100 * shares[at]:.2g}% at {labels_of(index[[at]])}" for at in worst)
    return (
        f"Cells with data cover less than half of {count(len(low), 'shape')} ({listed}"
        f"{', ...' * (len(low) > len(worst))}), so the values describe only that part."
    )


def _describe_gaps(
    gaps: Array, bands: Sequence[Band], owners: Array, index: pd.Index, how: str
) -> str | None:
    has_gap = gaps.any(axis=0)
    if not has_gap.any():
        return None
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
    return (
        f"NaN was given to {has_gap.sum():,} of {count(len(owners), 'row')} on nodata or outside "
        f"the rasters{which} Missing values by band: {by_band}. To drop those rows, use "
        ".dropna(subset=...)."
    )
