"""Bands from xarray objects.

One rule applies to each layer. If it still has the values that were stored in a file, it gets the
scale, offset and classes of its own band in that file. If it was computed, its values are used as
they are, even though xarray may have kept the file's attributes.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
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
from geosample.raster.raster_files import grid_of
from geosample.raster.xarray_source import DaskSource, XarraySource
from geosample.raster.xarray_tracing import CellSample, bands_in_file

_BAND_LISTS = ("long_name", "scales", "offsets")  # Attributes with an item per band of the file.


@dataclass(frozen=True)
class _Layer:
    """A layer of an array. `position` is that of its band in the file, if known."""

    label: str | None
    number: int  # From its band coordinate if that is an integer, otherwise counted from 1.
    position: int | None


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
    file, in_file = array.encoding.get("source"), bands_in_file(array)
    originals = in_file if len(by_source(in_file)) == 1 else []
    stem = _own_name(array) or (Path(file).stem if file else "band")
    file_crs = in_file[0].source.grid.crs if in_file else None
    grid = _grid(array, x, y, stem, CRS.from_epsg(4326) if is_lonlat else file_crs)
    variable, labels = _stacked(array, x, y, stem)
    source = (DaskSource if variable.chunks else XarraySource)(grid, variable, repr(stem))
    source.is_map = is_map(array.attrs)
    source.files = in_file[0].source.paths() if in_file else [Path(file).resolve()] if file else []

    sample = CellSample(source, len(labels))
    layers, matches = _layers(labels, sample, originals, len(originals) or _n_listed(array.attrs))
    is_traced = bool(file) and Path(file).exists() and not (originals and None in matches)
    source.has_unknown_files = not is_traced
    is_joined = len(layers) > len(originals) > 0
    is_stored = _has_stored_values(array, sample.values, stem, is_joined)

    bands = []
    for at, name in enumerate(_names(array, stem, layers, originals)):
        band, layer = _with_attributes(Band(source, at + 1, name, array.dtype), array), layers[at]
        if is_stored:
            band = _as_stored(band, array, layer.position)
        else:
            band = _as_computed(band, sample.values[at])
        if is_stored and originals and layer.position is not None and not is_joined:
            original = originals[layer.position]
            is_alpha = original.is_alpha and len(layers) > 1 and layer.label is None
            band = replace(band, classes=original.classes or band.classes, is_alpha=is_alpha)
        bands.append(band)
    is_masked = "dtype" in array.encoding  # rioxarray has already applied the file's masks.
    return bands if is_masked else _with_masks(bands, originals, matches, stem)


def _layers(
    labels: list[Any], sample: CellSample, originals: list[Band], n_in_file: int
) -> tuple[list[_Layer], list[int | None]]:
    """The layers, and the positions of the file's bands that their values match.

    A layer without a match keeps its own position if the array has all bands in their order.
    """
    numbers = [label if type(label) is int else at + 1 for at, label in enumerate(labels)]
    matches = sample.match(originals, [number - 1 for number in numbers])
    is_complete = len(labels) == n_in_file and numbers == sorted(numbers)
    layers = []
    for at, (label, match) in enumerate(zip(labels, matches, strict=True)):
        position = at if match is None and is_complete else match
        layers.append(_Layer(label if isinstance(label, str) else None, numbers[at], position))
    return layers, matches


def _grid(array: Any, x: str, y: str, stem: str, default_crs: CRS | None) -> Grid:
    rio = array.rio.set_spatial_dims(x, y, inplace=False).rio
    # The stored transform survives slicing, so use the coordinates unless the grid is rotated.
    is_upright = x in array.coords and not (rio.transform().b or rio.transform().d)
    transform = rio.transform(recalc=is_upright and min(rio.shape) > 1)
    for axis in (x, y) if is_upright else ():
        steps = np.diff(array[axis].to_numpy())
        if len(steps) and np.ptp(steps) > 0.05 * np.abs(steps).max():
            raise ValueError(f"{stem} is not evenly spaced along {axis}. Regrid it first.")
    return grid_of(repr(stem), rio.crs or default_crs, transform, rio.shape)


def _stacked(array: Any, x: str, y: str, stem: str) -> tuple[Any, list[Any]]:
    """The variable as (band, row, column), and each band's label: text, a number or None."""
    others = [dim for dim in array.dims if dim not in (x, y)]
    stacked = [dim for dim in others if array.sizes[dim] > 1] or others[:1]
    if len(stacked) > 1:
        raise ValueError(
            f"{stem} has the dimensions {array.dims}, but bands can lie along only one "
            f"dimension besides {y} and {x}. Select from the others with .sel(...)."
        )
    array = array.squeeze([dim for dim in others if dim not in stacked]).transpose(..., y, x)
    dim = stacked[0] if stacked else "band"
    if dim in array.coords:
        labels = np.atleast_1d(array[dim]).tolist()
    else:
        labels = [array.name] if isinstance(array.name, int) else [None] * array.sizes.get(dim, 1)
    if len(set(labels)) < len(labels):  # Labels repeat after `concat`.
        labels = [None] * len(labels)
    return array.variable, [v if isinstance(v, str) or dim == "band" else None for v in labels]


def _n_listed(attributes: Mapping[Any, Any]) -> int:
    """The number of bands in the file according to the attributes, or 0 if they do not say."""
    lists = (attributes.get(key) for key in _BAND_LISTS)
    return next((len(items) for items in lists if isinstance(items, tuple | list)), 0)


def _own_name(array: Any) -> str | None:
    """The array's name, unless it is one that rioxarray made up."""
    is_own = isinstance(array.name, str) and not re.fullmatch(r"band_(\d+|data)", array.name)
    return array.name if is_own else None


def _names(array: Any, stem: str, layers: list[_Layer], originals: list[Band]) -> list[str]:
    """Each layer is named by the array's name or its label, else its description, else a number."""
    if (own := _own_name(array)) and len(layers) == 1:
        return [own]
    names = []
    for layer, description in zip(layers, _descriptions(array, layers, originals), strict=True):
        if layer.label is not None:
            names.append(f"{own}_{layer.label}" if own else layer.label)
        elif description:
            names.append(description)
        elif len(layers) > 1:
            names.append(numbered(stem, layer.number - 1, len(layers)))
        elif array.name in (None, "band_data"):
            names.append(stem)
        else:  # One variable of a dataset with a variable per band.
            names.append(f"band_{array.name}" if isinstance(array.name, int) else array.name)
    return names


def _descriptions(array: Any, layers: list[_Layer], originals: list[Band]) -> list[str | None]:
    listed = array.attrs.get("long_name")
    if not isinstance(listed, tuple | list):
        return [listed if len(layers) == 1 else None] * len(layers)
    unique: dict[int | None, str] = {
        at: name for at, name in enumerate(listed) if listed.count(name) == 1
    }
    # Names that differ from the file's were set by the user, for the layers of this array.
    differs = any(name and name != band.name for name, band in zip(listed, originals, strict=False))
    is_renamed = differs and len(listed) == len(layers)
    return [unique.get(at if is_renamed else layer.position) for at, layer in enumerate(layers)]


def _has_stored_values(array: Any, values: Array, stem: str, is_joined: bool) -> bool:
    """xarray drops the encoding in a computation, and packed values are integers."""
    stored = array.encoding.get("rasterio_dtype", array.encoding.get("dtype"))
    is_integer = not (values[np.isfinite(values)] % 1).any()
    is_decoded = any(key in array.encoding for key in ("scale_factor", "scales", "add_offset"))
    scales, offsets = _scales_and_offsets(array.attrs)
    is_packed = np.any(np.not_equal(scales, 1)) or np.any(offsets)
    if stored is not None and (is_integer or is_decoded or np.dtype(stored).kind == "f"):
        if is_packed and is_joined:
            warn(
                f"The array {stem!r} joins several files, but keeps only the first one's scale and "
                "offset, which are applied to all its bands. Open each with mask_and_scale=True."
            )
        return True
    if is_packed and (stored is not None or is_integer):
        warn(
            f"The array {stem!r} has a scale or offset among its attributes, but it was computed, "
            "so its values are used as they are. If they still need scaling, open the file with "
            "mask_and_scale=True."
        )
    return False


def _scales_and_offsets(attributes: Mapping[Any, Any]) -> tuple[Any, Any]:
    """Each is either one number, or a list with a number per band of the file."""
    scales = attributes.get("scales", attributes.get("scale_factor", 1.0))
    return scales, attributes.get("offsets", attributes.get("add_offset", 0.0))


def _with_attributes(band: Band, array: Any) -> Band:
    """The band with the nodata values and classes from the array's attributes."""
    # rioxarray fails on a list of missing values.
    attributes, nodata = array.attrs, array.assign_attrs(missing_value=None).rio.nodata
    # For a multiband file, rioxarray keeps the first band's tags, whichever band is selected.
    is_alone = not _n_listed(attributes) and array.size == np.prod(band.source.grid.shape)
    classes = tagged_classes(attributes, is_map=band.source.is_map) if is_alone else None
    return replace(
        band,
        nodata=(*([] if nodata is None else [float(nodata)]), *cf.missing_values(attributes)),
        classes=classes or cf.flag_classes(attributes),
        finds_fills=nodata is None,
    )


def _as_computed(band: Band, values: Array) -> Band:
    """Drop the nodata value and the classes if the values show that they no longer apply."""
    found = set(values[np.isfinite(values)].tolist())
    if found == {0, 1}:  # The result of a comparison.
        return replace(band, nodata=(), classes=None)
    are_codes = found <= {*(band.classes or ()), *band.nodata}
    return replace(band, classes=band.classes if are_codes else None, finds_fills=True)


def _as_stored(band: Band, array: Any, position: int | None) -> Band:
    """Add the scale, offset and valid range of the file's band at `position`."""
    packing = _scales_and_offsets(array.attrs)
    if position is None and any(np.ndim(value) and np.ptp(value) for value in packing):
        raise ValueError(
            f"{band.source.label} comes from a file whose bands have different scales, and it is "
            "not known which band the array contains. Open the file with mask_and_scale=True."
        )
    scale, offset = (float(v[position or 0] if np.ndim(v) else v) for v in packing)
    return replace(band, scale=scale, offset=offset, valid_range=_valid_range(array))


def _with_masks(
    bands: list[Band], originals: list[Band], matches: list[int | None], stem: str
) -> list[Band]:
    """An array has no mask band, and may lack the alpha band. A lazy array uses the file's."""
    masked = {band.number - 1: band for band in with_alpha_as_mask(originals) if band.masks}
    if not masked or any(band.is_alpha for band in bands):
        return bands
    source = bands[0].source
    is_lazy = source.block and not isinstance(source, DaskSource)
    if is_lazy and None not in matches and source.grid.matches(originals[0].source.grid):
        pairs = zip(bands, matches, strict=True)
        return [replace(masked[at], name=band.name) for band, at in pairs if at in masked]
    warn(
        f"The file of {stem!r} hides some cells with an alpha or mask band that is not in the "
        "array, so those cells are read as data. Open the file with masked=True."
    )
    return bands


def _valid_range(array: Any) -> tuple[float, float]:
    """The valid range in the array's units, since xarray scales the values but not the range."""
    is_tiff = str(array.encoding.get("source")).lower().endswith((".tif", ".tiff"))
    stored = np.dtype(array.encoding.get("dtype", array.dtype))
    ends = np.array(cf.valid_range({} if is_tiff else array.encoding | array.attrs, stored))
    if "scale_factor" in array.encoding or "add_offset" in array.encoding:
        if stored.kind in "iu":
            ends += [-0.5, 0.5]  # Allow for rounding.
        ends = ends * array.encoding.get("scale_factor", 1) + array.encoding.get("add_offset", 0)
    return float(ends.min()), float(ends.max())
