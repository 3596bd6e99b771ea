"""Bands from open rasterio datasets, and from arrays in memory."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from geosample.core.arrays import Array
from geosample.files.geotiff import is_map
from geosample.raster.bands import Band, layers_of
from geosample.raster.class_names import as_vrt
from geosample.raster.file_source import read_layers
from geosample.raster.grids import Grid
from geosample.raster.raster_files import described_bands, file_bands, grid_of
from geosample.raster.sources import Reader, Source, open_dataset


class ArraySource(Source):
    """2-D arrays by layer number, and any `files` that they were read from."""

    def __init__(self, grid: Grid, layers: Mapping[int, Array], label: str) -> None:
        self.grid, self.layers, self.label = grid, layers, label

    @contextmanager
    def opened(self) -> Iterator[Reader]:
        yield lambda layers, window: [self.layers[layer][window] for layer in layers]


def comes_from(given: Any, package: str) -> bool:
    """Whether an object's class comes from a package, without importing that package."""
    return any(kind.__module__.split(".")[0] == package for kind in type(given).__mro__)


def dataset_bands(dataset: Any) -> list[Band]:
    """A dataset on disk is reopened when needed, so the user may close it. Others are copied."""
    if not hasattr(dataset, "read_masks"):
        raise TypeError(f"A {type(dataset).__name__} cannot be read. Open it for reading first.")
    base = getattr(dataset, "src_dataset", dataset)
    path = Path(base.name)
    if dataset.closed:
        raise ValueError(f"The dataset {path.name} is closed. Pass its path instead.")
    # A MemoryFile has a UUID as its name.
    stem = "band" if re.fullmatch(r"[0-9a-f-]{36}", path.stem) else path.stem
    is_stored = path.is_file() or "://" in base.name or base.name.startswith("/vsizip/")
    if base.mode == "r" and is_stored and not base.options:
        address = str(path.absolute()) if path.is_file() else base.name
        with open_dataset(address if base is dataset else as_vrt(dataset)) as again:
            return file_bands(again.name, again, path.name, stem)
    # A single NetCDF variable.
    if base is dataset and base.driver == "netCDF" and base.mode == "r":
        file = Path(base.files[0]).absolute()
        address = f'NETCDF:"{file}":{base.name.rpartition(":")[2]}'
        return file_bands(address, dataset, file.name, file.stem)
    source = ArraySource(
        grid_of(path.name, dataset.crs, dataset.transform, dataset.shape), {}, path.name
    )
    source.files = [Path(file).resolve() for file in base.files if Path(file).is_file()]
    source.is_map = is_map(dataset.tags())
    bands = described_bands(source, dataset, stem, dataset.dtypes)
    layers = layers_of(bands)
    source.layers = dict(zip(layers, read_layers(dataset, layers), strict=True))
    return bands
