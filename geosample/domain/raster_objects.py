"""Bands from objects in memory: open rasterio datasets, and rioxarray's arrays."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from geosample.core.arrays import Array
from geosample.domain.bands import Band, Reader, Source, window_shape
from geosample.domain.grids import Grid, Window
from geosample.domain.raster_files import (
    FileSource,
    as_vrt,
    described_bands,
    grid_of,
    has_mask_band,
    load_rasterio,
    numbered,
    tagged_classes,
)


class ArraySource(Source):
    """2-D arrays, which may be lazy: only the windows asked for are loaded."""

    def __init__(
        self,
        grid: Grid,
        layers: Sequence[Any],
        label: str,
        hidden: Array | None = None,
        file: str | None = None,
    ) -> None:
        self.grid, self.label = grid, label
        self._layers, self._hidden, self._file = layers, hidden, file

    def paths(self) -> list[Path]:
        return [Path(self._file).resolve()] if self._file else []

    @contextmanager
    def reader(self, bands: Sequence[Band]) -> Iterator[Reader]:
        def read(window: Window, shape: tuple[int, int] | None = None) -> Any:
            if shape:
                rows, columns = (
                    side.start + ((np.arange(n) + 0.5) * (size / n)).astype(int)
                    for side, size, n in zip(window, window_shape(window), shape, strict=True)
                )

            def cut(layer: Any) -> Array:
                return np.asarray(layer[rows][:, columns] if shape else layer[window])

            stored = [cut(self._layers[band.number - 1]) for band in bands]
            return stored, None if self._hidden is None else cut(self._hidden)

        yield read


def comes_from(given: Any, package: str) -> bool:
    """Whether an object's class is a package's, without importing that package."""
    return any(kind.__module__.split(".")[0] == package for kind in type(given).__mro__)


def dataset_bands(dataset: Any) -> list[Band]:
    """A dataset on disk is read from there later, so it may be closed. Any other is copied."""
    if not hasattr(dataset, "read_masks"):
        raise TypeError(f"A {type(dataset).__name__} can't be read. Open it for reading first.")
    base = getattr(dataset, "src_dataset", dataset)
    path = Path(base.name)
    if dataset.closed:
        raise ValueError(f"The dataset {path.name} is closed. Pass its path instead.")
    source: Source
    if base.mode == "r" and (path.is_file() or "://" in base.name) and not base.options:
        address = str(path.absolute()) if path.is_file() else base.name
        with load_rasterio().open(address if base is dataset else as_vrt(dataset)) as again:
            source = FileSource(again.name, again, path.name)
    else:
        grid = grid_of(path.name, dataset.crs, dataset.transform, dataset.shape)
        hidden = dataset.read_masks(1) == 0 if has_mask_band(dataset) else None
        layers = [dataset.read(number) for number in dataset.indexes]
        source = ArraySource(grid, layers, path.name, hidden, base.name if path.is_file() else None)
    is_unnamed = re.fullmatch(r"[0-9a-f-]{36}", path.stem)  # A MemoryFile's random name.
    return described_bands(source, dataset, "band" if is_unnamed else path.stem)


def xarray_bands(given: Any) -> list[Band]:
    try:
        import rioxarray  # noqa: F401 - adds the .rio accessor
    except ImportError as error:
        raise ImportError("Reading xarray objects needs: pip install rioxarray") from error
    if not hasattr(given, "data_vars"):
        return _array_bands(given, given.rio.x_dim, given.rio.y_dim)
    x, y = given.rio.x_dim, given.rio.y_dim
    arrays = [array for array in given.data_vars.values() if {x, y} <= set(array.dims)]
    return [band for array in arrays for band in _array_bands(array, x, y)]


def _array_bands(array: Any, x: str, y: str) -> list[Band]:
    file = array.encoding.get("source")
    is_named = array.name is not None and not re.fullmatch(r"band_(\d+|data)", str(array.name))
    stem = str(array.name) if is_named else Path(file).stem if file else str(array.name or "band")
    rio = array.rio.set_spatial_dims(x, y, inplace=False).rio
    # The stored transform outlives slicing, so the coordinates decide, unless the grid is rotated.
    is_upright = x in array.coords and not (rio.transform().b or rio.transform().d)
    transform = rio.transform(recalc=is_upright and min(rio.shape) > 1)
    for axis in (x, y) if is_upright else ():
        steps = np.diff(array[axis].to_numpy())
        if len(steps) and np.ptp(steps) > 0.05 * np.abs(steps).max():
            raise ValueError(f"{stem} is not evenly spaced along {axis}. Regrid it first.")
    grid = grid_of(repr(stem), rio.crs, transform, rio.shape)
    others = [dim for dim in array.dims if dim not in (x, y)]
    stacked = [dim for dim in others if array.sizes[dim] > 1] or others[:1]
    if len(stacked) > 1:
        raise ValueError(
            f"{stem} has the dimensions {array.dims}, but bands can lie along only one beside "
            f"{y} and {x}. Choose from the others with .sel(...)."
        )
    array = array.squeeze([dim for dim in others if dim not in stacked]).transpose(..., y, x)
    layers = list(array) if stacked else [array]
    source = ArraySource(grid, [layer.variable for layer in layers], repr(stem), file=file)
    nodata = () if rio.nodata is None else (float(rio.nodata),)
    # Of a file with several bands, rioxarray keeps the first one's tags, whichever is selected.
    is_alone = len(layers) == 1 and not isinstance(array.attrs.get("long_name"), tuple | list)
    classes = tagged_classes(array.attrs) if is_alone else None
    bands = []
    for at, layer in enumerate(layers):
        label = layer.coords.get(stacked[0] if stacked else "band")
        label = None if label is None else label.item()
        # Attributes list the bands of the file, whichever of them have been selected since.
        in_file = label - 1 if isinstance(label, int) and "band" in layer.coords else at
        name = _attribute(array, "long_name", in_file)
        is_shared = isinstance(array.attrs.get("long_name"), str) and (is_named or len(layers) > 1)
        if isinstance(label, str) and not (is_named and len(layers) == 1):
            name = f"{stem}_{label}" if is_named else label
        elif not name or is_shared or (is_named and len(layers) == 1):
            name = numbered(stem, in_file, len(layers))
        scale = _attribute(array, "scales", in_file) or array.attrs.get("scale_factor", 1)
        offset = _attribute(array, "offsets" if "offsets" in array.attrs else "add_offset", in_file)
        bands.append(Band(source, at + 1, name, array.dtype, nodata, scale, offset or 0, classes))
    return bands


def _attribute(array: Any, key: str, position: int) -> Any:
    value = array.attrs.get(key)
    if isinstance(value, tuple | list):
        return value[position] if 0 <= position < len(value) else None
    return value
