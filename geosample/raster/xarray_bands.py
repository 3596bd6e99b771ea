"""Bands from xarray objects.

Attributes outlast selection and arithmetic, so they may describe other bands than the array's, or
stored numbers that it no longer holds. A few of its cells are read to find out.
"""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from pyproj import CRS

from geosample.core.arrays import Array
from geosample.core.errors import warn
from geosample.files.geotiff import is_map
from geosample.raster import cf
from geosample.raster.alpha import with_alpha_as_mask
from geosample.raster.bands import Band, by_source, numbered
from geosample.raster.class_names import tagged_classes
from geosample.raster.grids import Grid
from geosample.raster.raster_files import grid_of, path_bands
from geosample.raster.reading import stored_at
from geosample.raster.sources import small_gdal_cache
from geosample.raster.xarray_source import DaskSource, XarraySource

_PROBE_SIDE = 8
_BAND_LISTS = ("long_name", "scales", "offsets")  # Attributes with an item per band of the file.
_PACKING = (("scales", "scale_factor", 1.0), ("offsets", "add_offset", 0.0))


def xarray_bands(given: Any) -> list[Band]:
    try:
        import rioxarray  # noqa: F401 - adds the .rio accessor
    except ImportError as error:
        raise ImportError("Reading xarray objects needs: pip install rioxarray") from error
    axes = {cf.axis_of(given[dim].attrs): dim for dim in given.dims}
    is_lonlat = {"E", "N"} <= axes.keys()
    x, y = (axes["E"], axes["N"]) if is_lonlat else (given.rio.x_dim, given.rio.y_dim)
    if not hasattr(given, "data_vars"):
        return _array_bands(given, x, y, is_lonlat)
    mappings = {array.attrs.get("grid_mapping") for array in given.data_vars.values()}
    given = given.set_coords(list(mappings & set(given.data_vars)))
    arrays = [array for array in given.data_vars.values() if {x, y} <= set(array.dims)]
    is_split = "scale_factor" in given.attrs or any(key in given.attrs for key in _BAND_LISTS)
    if is_split:  # `to_dataset("band")` moves the bands' attributes to the dataset.
        arrays = [array.assign_attrs(given.attrs | array.attrs) for array in arrays]
    return [band for array in arrays for band in _array_bands(array, x, y, is_lonlat)]


def _array_bands(array: Any, x: str, y: str, is_lonlat: bool) -> list[Band]:
    file = array.encoding.get("source")
    is_named = isinstance(array.name, str) and not re.fullmatch(r"band_(\d+|data)", array.name)
    stem = array.name if is_named else Path(file).stem if file else "band"
    in_file = _file_bands(array)
    originals = in_file if len(by_source(in_file)) == 1 else []
    usual_crs = (
        CRS.from_epsg(4326) if is_lonlat else in_file[0].source.grid.crs if in_file else None
    )
    grid, (variable, labels) = _grid(array, x, y, stem, usual_crs), _stacked(array, x, y, stem)
    source = (DaskSource if variable.chunks else XarraySource)(grid, variable, repr(stem))
    source.is_map = is_map(array.attrs)
    with small_gdal_cache():
        probe = _Probe(source, len(labels))
    matches = probe.matching(originals, labels)
    positions = _positions(matches, labels, len(originals) or _n_listed(array.attrs))
    source.files = in_file[0].source.paths() if in_file else [Path(file).resolve()] if file else []
    is_traced = bool(file) and Path(file).exists() and not (originals and None in matches)
    source.has_unknown_files = not is_traced
    is_stored = _holds_stored_numbers(array, probe.values, stem, len(labels) > len(originals) > 0)
    # Names other than the file's were set by the user, for this array.
    listed = array.attrs.get("long_name")
    is_renamed = (
        isinstance(listed, tuple | list)
        and len(listed) == len(labels)
        and any(name and name != band.name for name, band in zip(listed, originals, strict=False))
    )
    bands = []
    for at, (label, position) in enumerate(zip(labels, positions, strict=True)):
        name = _name(array, stem, is_named, label, len(labels), at if is_renamed else position, at)
        band = _described(Band(source, at + 1, name, array.dtype), array, position, is_stored)
        if not is_stored:
            band = _as_computed(band, probe.values[at])
        elif originals and position is not None and len(labels) <= len(originals):
            original = originals[position]
            is_alpha = original.is_alpha and len(labels) > 1 and not isinstance(label, str)
            band = replace(band, classes=original.classes or band.classes, is_alpha=is_alpha)
        bands.append(band)
    if "dtype" in array.encoding:  # rioxarray has masked it.
        return bands
    return _with_masks(bands, originals, matches, stem)


def _with_masks(
    bands: list[Band], originals: list[Band], matches: list[int | None], stem: str
) -> list[Band]:
    """An array holds no mask band, and may lack its alpha. A lazy one uses the file's."""
    masked = {band.number - 1: band for band in with_alpha_as_mask(originals) if band.masks}
    if not masked or any(band.is_alpha for band in bands):
        return bands
    source = bands[0].source
    is_lazy = source.block and not isinstance(source, DaskSource)
    if is_lazy and None not in matches and source.grid.matches(originals[0].source.grid):
        pairs = zip(bands, matches, strict=True)
        return [replace(masked[at], name=band.name) for band, at in pairs if at in masked]
    warn(
        f"The file behind {stem!r} hides some cells with an alpha or mask band, which the array "
        "does not hold, so those cells are read as data. Open the file with masked=True."
    )
    return bands


def _as_computed(band: Band, values: Array) -> Band:
    """Without the nodata value and the classes that its values show to be another array's."""
    found = set(values[np.isfinite(values)].tolist())
    if found == {0, 1}:  # The result of a comparison.
        return replace(band, nodata=(), classes=None)
    are_codes = found <= {*(band.classes or ()), *band.nodata}
    return replace(band, classes=band.classes if are_codes else None, finds_fills=True)


def _grid(array: Any, x: str, y: str, stem: str, usual_crs: CRS | None) -> Grid:
    rio = array.rio.set_spatial_dims(x, y, inplace=False).rio
    # The stored transform outlives slicing, so the coordinates decide, unless the grid is rotated.
    is_upright = x in array.coords and not (rio.transform().b or rio.transform().d)
    transform = rio.transform(recalc=is_upright and min(rio.shape) > 1)
    for axis in (x, y) if is_upright else ():
        steps = np.diff(array[axis].to_numpy())
        if len(steps) and np.ptp(steps) > 0.05 * np.abs(steps).max():
            raise ValueError(f"{stem} is not evenly spaced along {axis}. Regrid it first.")
    return grid_of(repr(stem), rio.crs or usual_crs, transform, rio.shape)


def _stacked(array: Any, x: str, y: str, stem: str) -> tuple[Any, list[Any]]:
    """A variable of bands, rows and columns; and each band's text label or number in its file."""
    others = [dim for dim in array.dims if dim not in (x, y)]
    stacked = [dim for dim in others if array.sizes[dim] > 1] or others[:1]
    if len(stacked) > 1:
        raise ValueError(
            f"{stem} has the dimensions {array.dims}, but bands can lie along only one beside "
            f"{y} and {x}. Choose from the others with .sel(...)."
        )
    array = array.squeeze([dim for dim in others if dim not in stacked]).transpose(..., y, x)
    dim = stacked[0] if stacked else "band"
    if dim in array.coords:
        labels = np.atleast_1d(array[dim]).tolist()
    else:
        labels = [array.name] if isinstance(array.name, int) else [None] * array.sizes.get(dim, 1)
    if len(set(labels)) < len(labels):  # As after `concat`.
        labels = [None] * len(labels)
    return array.variable, [v if isinstance(v, str) or dim == "band" else None for v in labels]


def _file_bands(array: Any) -> list[Band]:
    """The bands of the file that rioxarray opened, if it can still be read."""
    address = array.encoding.get("source", "")
    is_local = Path(address).is_file() or address.lower().startswith("netcdf:")
    if "rasterio_dtype" in array.encoding and is_local:
        with suppress(OSError, ValueError):
            return path_bands(address)
    return []


def _n_listed(attributes: Mapping[Any, Any]) -> int:
    lists = (attributes.get(key) for key in _BAND_LISTS)
    return next((len(items) for items in lists if isinstance(items, tuple | list)), 0)


def _positions(matches: list[int | None], labels: Sequence[Any], n_bands: int) -> list[int | None]:
    """Where each layer is among the file's bands. Labels may have been changed, so prove little."""
    is_reordered = all(type(label) is int for label in labels) and list(labels) != sorted(labels)
    is_whole = len(labels) == n_bands and not is_reordered
    return [at if match is None and is_whole else match for at, match in enumerate(matches)]


class _Probe:
    """A few cells of each layer, from three places."""

    def __init__(self, source: XarraySource, n_layers: int) -> None:
        self._grid, layers, cells, values = source.grid, range(1, n_layers + 1), [], []
        for share in (0.25, 0.5, 0.75):
            starts = [max(int(share * n) - _PROBE_SIDE // 2, 0) for n in source.grid.shape]
            rows, columns = (
                slice(start, min(start + _PROBE_SIDE, n))
                for start, n in zip(starts, source.grid.shape, strict=True)
            )
            cells.append(np.mgrid[rows, columns].reshape(2, -1))
            values.append(np.reshape(source.read(layers, (rows, columns)), (n_layers, -1)))
        self._cells, self.values = np.hstack(cells), np.hstack(values).astype(float)

    def matching(self, originals: Sequence[Band], labels: Sequence[Any]) -> list[int | None]:
        """The position of the band whose values each layer has, if there is just one."""
        grid = originals[0].source.grid if originals else None
        if grid is None or (grid.crs and grid.crs != self._grid.crs):
            return [None] * len(labels)
        inside, rows, columns = grid.cells_holding(
            grid.in_cells(self._grid.place(*self._cells + 0.5))
        )
        if not inside.all():
            return [None] * len(labels)
        stored = stored_at(originals, rows, columns)
        forms = np.array([[stored[b.number], b.numbers(stored[b.number])] for b in originals])
        found = []
        for at, (values, label) in enumerate(zip(self.values, labels, strict=True)):
            guess = label - 1 if type(label) is int else at
            is_same = np.isclose(forms, values, atol=0) | np.isnan(values)
            fitting = np.flatnonzero(is_same.all(axis=2).any(axis=1)).tolist()
            found.append(guess if guess in fitting else fitting[0] if len(fitting) == 1 else None)
        return found


def _holds_stored_numbers(array: Any, values: Array, stem: str, is_joined: bool) -> bool:
    """xarray drops the encoding when it computes, and packed numbers are whole."""
    stored = array.encoding.get("rasterio_dtype", array.encoding.get("dtype"))
    is_whole = not (values[np.isfinite(values)] % 1).any()
    is_decoded = any(key in array.encoding for key in ("scale_factor", "scales", "add_offset"))
    scales, offsets = (_packing(array.attrs, *keys) for keys in _PACKING)
    is_packed = np.any(np.not_equal(scales, 1)) or np.any(offsets)
    if stored is not None and (is_whole or is_decoded or np.dtype(stored).kind == "f"):
        if is_packed and is_joined:
            warn(
                f"The array {stem!r} joins several files, but keeps only the first one's scale and "
                "offset, which are applied to all its bands. Open each with mask_and_scale=True."
            )
        return True
    if is_packed and (stored is not None or is_whole):
        warn(
            f"The array {stem!r} has a scale or offset among its attributes, but it was computed, "
            "so its values are used as they are. If they are still the stored numbers, open the "
            "file with mask_and_scale=True."
        )
    return False


def _packing(attributes: Mapping[Any, Any], by_band: str, for_all: str, default: float) -> Any:
    return attributes.get(by_band, attributes.get(for_all, default))


def _name(
    array: Any, stem: str, is_named: bool, label: Any, n_layers: int, position: int | None, at: int
) -> str:
    if is_named and n_layers == 1:
        return stem
    if isinstance(label, str):
        return f"{stem}_{label}" if is_named else label
    described = array.attrs.get("long_name")
    if isinstance(described, tuple | list):
        name = None if position is None else dict(enumerate(described)).get(position)
        if name and described.count(name) == 1:
            return name
    elif described and n_layers == 1:
        return described
    if n_layers == 1 and array.name not in (None, "band_data"):  # One of a dataset's variables.
        return f"band_{array.name}" if isinstance(array.name, int) else array.name
    return (
        stem if n_layers == 1 else numbered(stem, label - 1 if type(label) is int else at, n_layers)
    )


def _described(band: Band, array: Any, position: int | None, is_stored: bool) -> Band:
    """The band with the gaps, scale and classes that the array's attributes give."""
    # rioxarray fails on a list of missing values.
    attributes, nodata = array.attrs, array.assign_attrs(missing_value=None).rio.nodata
    # Of a file with several bands, rioxarray keeps the first one's tags, whichever is selected.
    is_alone = not _n_listed(attributes) and array.size == np.prod(band.source.grid.shape)
    classes = tagged_classes(attributes, is_map=band.source.is_map) if is_alone else None
    band = replace(
        band,
        nodata=(
            *([] if nodata is None else [float(nodata)]),
            *cf.missing_values(attributes),
        ),
        classes=classes or cf.flag_classes(attributes),
        finds_fills=nodata is None,
    )
    if not is_stored:
        return band
    packing = [_packing(attributes, *keys) for keys in _PACKING]
    if position is None and any(np.ndim(value) and np.ptp(value) for value in packing):
        raise ValueError(
            f"The bands of the file behind {band.source.label} have different scales, and it is "
            "not known which of them the array holds. Open the file with mask_and_scale=True."
        )
    scale, offset = (float(v[position or 0] if np.ndim(v) else v) for v in packing)
    return replace(band, scale=scale, offset=offset, valid_range=_valid_range(array))


def _valid_range(array: Any) -> tuple[float, float]:
    """In the array's own numbers, since xarray applies a scale but not a valid range."""
    is_tiff = str(array.encoding.get("source")).lower().endswith((".tif", ".tiff"))
    stored = np.dtype(array.encoding.get("dtype", array.dtype))
    ends = np.array(cf.valid_range({} if is_tiff else array.encoding | array.attrs, stored))
    if "scale_factor" in array.encoding or "add_offset" in array.encoding:
        if stored.kind in "iu":
            ends += [-0.5, 0.5]  # Room for rounding.
        ends = ends * array.encoding.get("scale_factor", 1) + array.encoding.get("add_offset", 0)
    return float(ends.min()), float(ends.max())
