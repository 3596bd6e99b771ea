"""Bands from anything that GDAL opens: a file, a folder, a zip archive or a pattern."""

import glob
import os
import re
import zipfile
from collections import Counter
from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path, PurePath
from typing import Any

import numpy as np
from pyproj import CRS

from geosample.core.aliases import FilePath
from geosample.core.errors import listing, warn
from geosample.raster import cf
from geosample.raster.alpha import may_be_alpha
from geosample.raster.bands import Band, numbered
from geosample.raster.class_names import listed_classes, tagged_classes
from geosample.raster.file_source import FileSource
from geosample.raster.grids import Grid
from geosample.raster.mosaics import with_tiles_joined
from geosample.raster.sources import Source, open_dataset
from geosample.space.crs import defined_crs

_SUFFIXES = {
    *(".tif", ".tiff", ".gtiff", ".vrt", ".img", ".asc", ".bil", ".bsq", ".bip", ".grd"),
    *(".jp2", ".nc", ".nc4", ".rst", ".sdat", ".hgt", ".flt"),
}
_MOST_MISPLACED = 0.25  # In cells: how far a NetCDF coordinate may be from GDAL's even grid.


@lru_cache(maxsize=32)
def _parsed_crs(wkt: str) -> CRS | None:
    return defined_crs(CRS.from_wkt(wkt))


def grid_of(label: str, crs: Any, transform: Any, shape: tuple[int, int]) -> Grid:
    """The grid of a raster. Its CRS may be None until `Rasters` assigns the one the user gave."""
    known: Any = _parsed_crs(crs.to_wkt(version="WKT2_2019")) if crs else None
    if transform.is_degenerate:
        raise ValueError(f"The raster {label} has cells of zero size. Correct its geotransform.")
    return Grid(known, transform, (int(shape[0]), int(shape[1])))


def path_bands(given: FilePath) -> list[Band]:
    """The bands of a file, including all its variables, or of a folder, archive or pattern."""
    text = os.fspath(given)
    path = Path(text).expanduser()
    if (files := _rasters_in(path)) is not None:
        return _bands_among(
            files,
            f"{'folder' if path.is_dir() else 'archive' if path.exists() else 'pattern'} {given}",
        )
    if path.exists():  # An absolute path also works in a worker, or after a change of directory.
        return _address_bands(str(path.absolute()), path.name, path.stem)
    file = PurePath(path.name.rpartition("!")[2])  # As in zip://archive.zip!file.tif.
    return _address_bands(path.as_posix() if text[:4] == "\\vsi" else text, file.name, file.stem)


def holds_rasters(given: FilePath) -> bool:
    """Whether a path is a raster or contains rasters, judging only by file names."""
    path = Path(given).expanduser()
    return path.suffix.lower() in _SUFFIXES or _is_esri_grid(path) or bool(_rasters_in(path))


def is_sidecar(given: FilePath) -> bool:
    return os.fspath(given).lower().endswith((".qml", ".aux.xml"))


def _is_esri_grid(path: Path) -> bool:
    return (path / "hdr.adf").exists()


def _rasters_in(path: Path) -> list[str] | None:
    """The raster files in a folder, zip archive or pattern. None if `path` is none of these."""
    if path.is_dir() and not _is_esri_grid(path):
        files = list(map(str, path.iterdir()))
    elif path.suffix.lower() == ".zip" and zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            files = [f"/vsizip/{{{path.absolute()}}}/{name}" for name in archive.namelist()]
    # Shells on Windows do not expand patterns.
    elif path.exists() or not (files := glob.glob(str(path))):
        return None
    names = {file: PurePath(file) for file in files}
    return [f for f, n in names.items() if n.suffix.lower() in _SUFFIXES and n.name[0] != "."]


def _bands_among(rasters: list[str], place: str) -> list[Band]:
    if not rasters:
        raise ValueError(f"There are no raster files, such as .tif, in the {place}.")
    bands = [band for file in sorted(rasters, key=_natural_order) for band in path_bands(file)]
    if maps := maps_among(bands):
        warn(
            f"Left out {listing(maps)} of the {place}: a map that geosample made from the same "
            "rows would leak the target. To use it, list it separately."
        )
    return combined([band for band in bands if band.source.label not in maps])


def combined(bands: Sequence[Band]) -> list[Band]:
    """Combine the bands of several files: join tiles, and add file names to duplicate names."""
    bands = with_tiles_joined(bands)
    names, sizes = (
        Counter(b.name for b in bands),
        Counter(b.source for b in bands if not b.is_alpha),
    )

    def distinct(band: Band) -> Band:
        if names[band.name] == 1 or (stem := band.source.stem) is None or band.has_file_name:
            return band
        is_alone = sizes[band.source] == 1 and not band.is_alpha
        return replace(band, name=stem if is_alone else f"{stem}_{band.name}")

    return [distinct(band) for band in bands]


def maps_among(bands: Sequence[Band]) -> list[str]:
    """The files that are maps written by geosample, unless all of the files are."""
    if all(band.source.is_map for band in bands):
        return []
    return list(dict.fromkeys(band.source.label for band in bands if band.source.is_map))


def _natural_order(file: str) -> list[Any]:
    return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", file)]


def _address_bands(address: str, label: str, stem: str) -> list[Band]:
    with open_dataset(address) as dataset:
        if dataset.count:
            return file_bands(address, dataset, label, stem)
        addresses = [name for key, name in dataset.tags(ns="SUBDATASETS").items() if "NAME" in key]
    variables, auxiliary = {}, set()
    for variable in addresses:
        with open_dataset(variable) as dataset:
            auxiliary.update(dataset.tags(1).get("coordinates", "").split())
            if not dataset.transform.is_identity:  # Variables such as time bounds have no grid.
                name = re.split("[:/]", variable)[-1]
                variables[name] = file_bands(variable, dataset, label, stem, name)
    if not variables:
        raise ValueError(
            f"{label} has no variable on an evenly spaced grid of coordinates. Regrid it first, "
            "for example with gdalwarp."
        )
    return [band for name, bands in variables.items() if name not in auxiliary for band in bands]


def file_bands(
    address: str, dataset: Any, label: str, stem: str, variable: str | None = None
) -> list[Band]:
    if any("complex" in dtype for dtype in dataset.dtypes):
        raise ValueError(f"{label} contains complex numbers. Save their amplitude instead.")
    grid = grid_of(label, dataset.crs, dataset.transform, dataset.shape)
    if dataset.driver == "netCDF":
        grid = _netcdf_grid(dataset, grid, label)
        name = dataset.tags(1).get("NETCDF_VARNAME", "")
        is_generic = re.fullmatch(r"(Band\d+|__xarray_dataarray_variable__)?", name)
        variable = variable or (None if is_generic else name)
    source = FileSource(address, dataset, label, stem, grid)
    return described_bands(source, dataset, variable or stem, source.dtypes)


def _netcdf_grid(dataset: Any, grid: Grid, label: str) -> Grid:
    """GDAL gives plain lon/lat no CRS, and swaps the axes if latitude is the last dimension."""
    tags = [key.partition("#") + (value,) for key, value in dataset.tags().items()]  # noqa: RUF005
    names = {cf.axis_of({key: value}): name for name, _, key, value in tags}
    if not {"E", "N"} <= names.keys() or (grid.crs and not grid.crs.is_geographic):
        return grid
    axes = []
    for axis in "EN":
        address = f'NETCDF:"{dataset.files[0]}":{names[axis]}'
        with suppress(OSError, ValueError), open_dataset(address) as coordinate:
            axes += [coordinate.read(1)[0]] * (coordinate.height == 1)
    if len(axes) < 2:
        return grid
    t, (height, width) = grid.transform, grid.shape
    across, down = t.c + t.a * (np.arange(width) + 0.5), t.f + t.e * (np.arange(height) + 0.5)

    def fits(values: Any, centres: Any, step: float) -> bool:
        if len(values) != len(centres):
            return False
        offsets = (np.sort(values) - np.sort(centres) + 180) % 360 - 180
        return bool(np.abs(offsets).max() <= _MOST_MISPLACED * abs(step))

    if not (fits(axes[0], across, t.a) and fits(axes[1], down, t.e)):
        if not (fits(axes[0], down, t.e) and fits(axes[1], across, t.a)):
            raise ValueError(
                f"The longitudes or latitudes of {label} are not evenly spaced. Regrid it first, "
                "for example with gdalwarp."
            )
        t = type(t)(0, t.e, t.f, t.a, 0, t.c)
    return Grid(grid.crs or CRS.from_epsg(4326), t, grid.shape)


def described_bands(source: Source, dataset: Any, stem: str, dtypes: Sequence[Any]) -> list[Band]:
    listed = listed_classes(dataset)
    descriptions, flags, nodata = dataset.descriptions, dataset.mask_flag_enums, dataset.nodatavals
    scales, offsets, repeats = dataset.scales, dataset.offsets, Counter(descriptions)
    uses = [use.name for use in dataset.colorinterp]
    is_alpha = [
        use == "alpha" and dataset.count > 1 and may_be_alpha(description)
        for use, description in zip(uses, descriptions, strict=True)
    ]
    bands = []
    for at, description in enumerate(descriptions):
        tags = dataset.tags(at + 1)
        # Other formats may have copied these tags from a NetCDF file with different values.
        attributes = tags if dataset.driver in ("netCDF", "HDF5Image") else {}
        is_distinct = description and repeats[description] == 1
        band = Band(
            source,
            at + 1,
            description if is_distinct else numbered(stem, at, is_alpha.count(False)),
            np.dtype(dtypes[at]),
            (*([] if nodata[at] is None else [nodata[at]]), *cf.missing_values(attributes)),
            scales[at],
            offsets[at],
            _classes(listed.get(at + 1), tags, is_map=source.is_map),
            _mask_layers({flag.name for flag in flags[at]}, at + 1),
            cf.valid_range(attributes, np.dtype(dtypes[at])),
            # If a NetCDF file declares no fill value, GDAL reports the format's default.
            finds_fills="_FillValue" not in tags if attributes else nodata[at] is None,
            is_alpha=is_alpha[at],
            map_tags=tags if source.is_map else {},
            colors=_color_table(dataset, at + 1) if uses[at] == "palette" else None,
        )
        bands.append(band)
    return bands


def _classes(
    listed: dict[int, Hashable] | None, tags: dict[str, str], *, is_map: bool
) -> dict[int, Hashable] | None:
    """GDAL's category names are always text. Tags that agree with them also give the type."""
    tagged = tagged_classes(tags, is_map=is_map)
    if tagged and listed == {code: tags.get(f"CLASS_{code}") for code in tagged}:
        return tagged
    return listed or tagged or cf.flag_classes(tags)


def _color_table(dataset: Any, number: int) -> dict[int, tuple[int, ...]] | None:
    try:
        return dataset.colormap(number)
    except ValueError:  # A band can be tagged as a palette without having one.
        return None


def _mask_layers(flags: set[str], number: int) -> tuple[int, ...]:
    """The layer of the file's or the band's mask, if any. Nodata and alpha are found by value."""
    if not flags:
        return (-number,)
    return (-1,) if "per_dataset" in flags and "alpha" not in flags else ()
