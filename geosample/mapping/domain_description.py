"""The rasters or points of a map, as a report describes them."""

import numpy as np
from pyproj import CRS

from geosample.core.errors import in_prose
from geosample.core.result import Facets
from geosample.domain.cells import RasterDomain
from geosample.mapping.feature_domain import FeatureDomain
from geosample.raster.bands import Band, by_source
from geosample.raster.grids import Grid
from geosample.space.crs import crs_name
from geosample.space.units import Unit


def facets(domain: FeatureDomain) -> Facets:
    """The "rasters" are named by their file or, if there are several, by their folders."""
    fixed = ", ".join(f"{name} = {value}" for name, value in domain.constants.items())
    found = {"constants": fixed} if fixed else {}
    if not isinstance(places := domain.places, RasterDomain):
        return found
    labels = dict.fromkeys(source.label for source in by_source(places.bands))
    files, folders = in_prose(labels, 3), _folders(places.bands)
    if len(labels) > 1 and folders:
        return found | {"rasters": f"the rasters in {folders}", "files": files}
    return found | {"rasters": files} | ({"folder": f"in {folders}"} if folders else {})


def method(domain: FeatureDomain) -> list[str]:
    if not isinstance(places := domain.places, RasterDomain):
        return ["Each point counted equally in means and shares over the map."]
    grid, files = places.grid, []
    for source, positions in by_source(places.bands).items():
        names = [_band_name(places.bands[at]) for at in positions]
        is_named_by_band = names in ([source.stem], [source.label.strip("'")])
        details = [] if is_named_by_band else [", ".join(names)]
        if not grid.matches(source.grid):
            details.append(f"{_grid(source.grid)}, resampled at the centres of the map's cells")
        files.append(f"{source.label} ({'; '.join(details)})" if details else source.label)
    folders = _folders(places.bands)
    return [
        f"The predictors were read from {in_prose(files, len(files))}"
        f"{f' in {folders}' if folders else ''}.",
        f"The map had {_grid(grid)}.",
        "Means, shares and errors over the map were weighted by the ground area of each cell.",
    ]


def cell_size(grid: Grid) -> str:
    """Such as "30 m", or "0.5° by 0.25°"."""
    t, axis = grid.transform, grid.crs.axis_info[0]
    sides = np.hypot([t.a, t.b], [t.d, t.e]).tolist()
    if grid.crs.is_geographic:
        texts = [f"{np.degrees(side * axis.unit_conversion_factor):.4g}°" for side in sides]
    else:
        texts = list(map(Unit.sized(axis.unit_name, axis.unit_conversion_factor).show, sides))
    return " by ".join(dict.fromkeys(texts))


def _grid(grid: Grid) -> str:
    height, width = grid.shape
    return f"{height:,} rows and {width:,} columns of {cell_size(grid)} in {describe_crs(grid.crs)}"


def describe_crs(crs: CRS) -> str:
    """A projection that has no code is given with its parameters."""
    crs = crs.source_crs if crs.is_bound and crs.source_crs else crs  # Without its datum shift.
    if "id" in crs.to_json_dict() or (projection := crs.coordinate_operation) is None:
        return crs_name(crs)
    values = ", ".join(f"{p.name.lower()} {p.value:.10g}" for p in projection.params)
    return f"a {projection.method_name} projection on {crs_name(crs.geodetic_crs)} ({values})"


def _band_name(band: Band) -> str:
    if (band.scale, band.offset) == (1, 0):
        return band.name
    return f"{band.name} with scale {band.scale:g} and offset {band.offset:g}"


def _folders(bands: list[Band]) -> str:
    """Only the last part of each folder, since a report is sent to other people."""
    paths = (path for source in by_source(bands) for path in source.paths())
    names = dict.fromkeys(f"{path.parent.name}/" for path in paths)
    return in_prose(names, 3) if names else ""
