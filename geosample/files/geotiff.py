"""Write a tiled, compressed GeoTIFF with overviews, atomically."""

import math
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

from geosample.core.arrays import Array
from geosample.core.errors import needs_extra
from geosample.core.parallel import thread_count
from geosample.files import qgis
from geosample.files.atomic import check_replaceable, writing
from geosample.files.styles import Categories, Style, rgba
from geosample.files.xml_templates import render

_SIGNATURE = {"TIFFTAG_SOFTWARE": "geosample"}
_OVERVIEW_CELLS = 256
GDAL_CACHE_BYTES = 64 * 2**20
# These describe the replaced file, but GDAL would read them with the new one.
_SIDECARS = (".aux.xml", ".ovr", ".msk")
_CLASS_TYPES = {"uint8": 2**8 - 1, "uint16": 2**16 - 1, "int32": -(2**31)}  # With their nodata.


def is_map(tags: Mapping[Any, Any]) -> bool:
    """Whether these are the tags of a file that `write` made."""
    return all(str(tags.get(key)) == value for key, value in _SIGNATURE.items())


def check_path(path: Path, overwrite: bool) -> None:
    if path.suffix.lower() not in (".tif", ".tiff"):
        raise ValueError(f"{path.name} must be a GeoTIFF, with a name ending in .tif.")
    check_replaceable(path, overwrite)
    for sidecar in [*_sidecars(path), *filter(qgis.is_replaceable, _style_paths(path))]:
        check_replaceable(sidecar, overwrite=True)


def write(
    path: Path,
    grid: Any,
    bands: Mapping[str, Mapping[str, str]],
    windows: Iterable[tuple[tuple[slice, slice], Array]],
    overwrite: bool,
    *,
    tile: int,
    dtype: np.dtype,
    classes: Mapping[str, Categories],
) -> None:
    """Write windows of floats with NaN for nodata. `bands` has the tags of each band, by name.

    `grid` has a `crs`, `transform` and `shape`. Windows start on multiples of `tile`. `classes`
    describes the bands of class codes. If the only band is one of them, it is stored as integers.
    """
    with needs_extra("raster", "Writing a GeoTIFF"):
        import rasterio
        from rasterio._err import CPLE_BaseError
        from rasterio.errors import RasterioError
        from rasterio.windows import Window

    nodata, numbered = np.nan, {list(bands).index(name) + 1: c for name, c in classes.items()}
    if len(bands) == 1 and classes:
        dtype, nodata = _class_type(numbered[1].values) or (dtype, nodata)
    profile = {
        "driver": "GTiff",
        "height": grid.shape[0],
        "width": grid.shape[1],
        "count": len(bands),
        "crs": grid.crs.to_wkt(),
        "transform": grid.transform,
        "dtype": dtype,
        "nodata": nodata,
        "tiled": True,
        "blockxsize": tile,
        "blockysize": tile,
        "interleave": "band",
        "compress": "deflate",
        "zlevel": 1,
        "num_threads": thread_count(),
        "sparse_ok": True,
        "bigtiff": "if_safer",
    }
    n_levels = max(math.ceil(math.log2(max(grid.shape) / _OVERVIEW_CELLS)), 1)
    factors = [2**level for level in range(1, n_levels + 1)]
    nearest = rasterio.enums.Resampling.nearest  # Other methods would mix class codes.
    filled: list[tuple[int, int, int]] = []
    with _replacing(path, overwrite) as draft, rasterio.Env(GDAL_CACHEMAX=GDAL_CACHE_BYTES):
        try:
            with rasterio.open(draft, "w", **profile) as file:
                file.update_tags(**_SIGNATURE)
                for number, (name, tags) in enumerate(bands.items(), 1):
                    file.set_band_description(number, name)
                    file.update_tags(number, **tags)
                if dtype.kind == "u":  # Only these types can have a colour table.
                    table = zip(numbered[1].values, map(rgba, numbered[1].colors), strict=True)
                    file.write_colormap(1, dict(table))
                for window, values in windows:
                    filled += _filled_tiles(window, values, tile)
                    if dtype.kind != "f":
                        values = np.nan_to_num(values, nan=nodata).astype(dtype)
                    file.write(values, window=Window.from_slices(*window))
                file.build_overviews(factors, nearest)
            if _count_absent_overviews(draft, filled):
                # An overview tile is absent if it sampled only nodata, or if a thread failed to
                # write it. GDAL reports such a failure only when it uses one thread.
                with rasterio.open(draft, "r+", num_threads=1) as file:
                    file.build_overviews(factors, nearest)
                _count_absent_overviews(draft, filled)
        except (RasterioError, CPLE_BaseError) as error:
            raise OSError(
                f"Could not write {path}, so nothing was changed: {error.__cause__ or error}. Is "
                "the disk full?"
            ) from error
        # True and False get no names, because they must be read back as 1 and 0.
        if named := {
            n: c
            for n, c in numbered.items()
            if bands[c.field].get("CLASS_TYPE") in ("text", "number")
        }:
            _write_class_names(Path(f"{draft}.aux.xml"), named)


def write_style(path: Path, style: Style, band: int) -> bool:
    """Write a QGIS style that shows one band. Return False if a user's style is kept instead."""
    paths = list(filter(qgis.is_replaceable, _style_paths(path)))
    with writing() as outputs:
        for style_path in paths:
            draft = outputs.draft(style_path, overwrite=True)
            draft.write_text(qgis.raster_style(style, band), "utf-8")
    return paths == _style_paths(path)


def _style_paths(path: Path) -> list[Path]:
    return [path.with_suffix(".qml"), path.resolve().with_suffix(".qml")]


def _class_type(codes: Sequence[Any]) -> tuple[np.dtype, float] | None:
    """The smallest integer type for the codes and a nodata value, if GIS programs read one."""
    for name, nodata in _CLASS_TYPES.items():
        limits = np.iinfo(name)
        if limits.min <= min(codes) and max(codes) <= limits.max and nodata not in codes:
            return np.dtype(name), nodata
    return None


def _write_class_names(sidecar: Path, bands: dict[int, Categories]) -> None:
    """rasterio cannot write category names or attribute tables, so they go in GDAL's sidecar."""
    root = ElementTree.fromstring(render("class_names.xml", bands=bands))
    if sidecar.exists():  # GDAL stores a CRS there if GeoTIFF's keys cannot describe it.
        root.extend(ElementTree.parse(sidecar).getroot())
    sidecar.write_text(ElementTree.tostring(root, "unicode"), "utf-8")


def copy(source: Path, path: Path, overwrite: bool) -> None:
    with _replacing(path, overwrite) as draft:
        for ending in ("", ".aux.xml"):
            if Path(f"{source}{ending}").exists():
                shutil.copyfile(f"{source}{ending}", f"{draft}{ending}")


@contextmanager
def _replacing(path: Path, overwrite: bool) -> Iterator[Path]:
    """Like `replacing`, but also replace or remove the sidecar files."""
    with writing() as outputs:
        yield (draft := outputs.draft(path, overwrite))
        for sidecar, ending in _sidecars(path).items():
            written, wanted = Path(f"{draft}{ending}"), outputs.draft(sidecar, overwrite=True)
            if written.exists() and written != wanted:  # `path` is a link.
                shutil.copyfile(written, wanted)


def _sidecars(path: Path) -> dict[Path, str]:
    return {Path(f"{name}{end}"): end for name in (path, path.resolve()) for end in _SIDECARS}


def _filled_tiles(
    window: tuple[slice, slice], values: Array, tile: int
) -> Iterator[tuple[int, int, int]]:
    for row, column in np.ndindex(*(-(-size // tile) for size in values.shape[1:])):
        tiles = values[:, row * tile : (row + 1) * tile, column * tile : (column + 1) * tile]
        for band in np.flatnonzero(~np.isnan(tiles).all(axis=(1, 2))):
            yield int(band) + 1, window[0].start // tile + row, window[1].start // tile + column


def _count_absent_overviews(path: Path, filled: list[tuple[int, int, int]]) -> int:
    """Count the absent overviews of the `filled` tiles. Raise if a tile is lost or truncated.

    GDAL writes its cache when it closes a file, and does not report a failure there.
    """
    import rasterio
    from rasterio.errors import RasterioIOError

    size = path.stat().st_size
    with rasterio.open(path) as file:

        def end(band: int, row: int, column: int, level: int | None = None) -> int:
            names = (f"BLOCK_{part}_{column}_{row}" for part in ("OFFSET", "SIZE"))
            return sum(int(file.get_tag_item(n, "TIFF", band, level) or 0) for n in names)

        levels = list(enumerate(file.overviews(1)))
        reduced = {(b, r // f, c // f, level) for b, r, c in filled for level, f in levels}
        ends = [end(*tile) for tile in reduced]
        if not (
            levels
            and max(ends, default=0) <= size
            and all(0 < end(*tile) <= size for tile in filled)
        ):
            raise RasterioIOError("some tiles were not written")
    return ends.count(0)
