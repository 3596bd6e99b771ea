"""A raster that GDAL reads."""

import re
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from geosample.core.arrays import Array
from geosample.files.draft_folder import stamp
from geosample.files.geotiff import is_map
from geosample.raster import tiff_blocks
from geosample.raster.grids import Grid, Window
from geosample.raster.sources import Piece, Reader, Source, load_rasterio, open_dataset

_TEXT_DRIVERS = ("AAIGrid", "GRASSASCIIGrid")
_SEQUENTIAL_DRIVERS = (*_TEXT_DRIVERS, "GSAG", "XYZ", "PNG", "JPEG", "GIF")
_ARCHIVES = ("/vsizip/", "/vsigzip/", "/vsi7z/")
_READ_AS_ZERO = re.compile(rb"\bNA\b|-[nN]a[nN]\b")

# The CRS is already known. Checking it against the EPSG registry would double the time to reopen.
_QUICK_OPENING = {"GTIFF_SRS_SOURCE": "GEOKEYS"}


class FileSource(Source):
    """The file is reopened for each series of reads, so it is not locked in between."""

    def __init__(self, address: str, dataset: Any, label: str, stem: str, grid: Grid) -> None:
        self.address, self.label, self.stem, self.grid = address, label, stem, grid
        self._options = {"driver": dataset.driver}
        self.dtypes = [np.dtype(dtype) for dtype in dataset.dtypes]
        if dataset.driver in _TEXT_DRIVERS and self.dtypes[0].kind == "i":
            # As an integer, GDAL would read "nan" as 0.
            self._options["DATATYPE"], self.dtypes = "Float64", [np.dtype(float)]
        self.value_bytes = max(dtype.itemsize for dtype in self.dtypes)
        self._header, self._files = _header(dataset), [Path(file) for file in dataset.files]
        self.block, self.cell_bytes, self.is_sequential = _layout(dataset)
        # GDAL fills the blocks that a sparse file omits with the nodata value.
        has_nodata = dataset.driver == "GTiff" and dataset.nodata is not None
        self._may_be_sparse = has_nodata and not self.is_sequential
        self._is_streamable = tiff_blocks.is_streamable(dataset) and Path(address).is_file()
        self.is_map = is_map(dataset.tags())

    def paths(self) -> list[Path]:
        found: dict[Path, None] = {}
        pending = [self.address]
        while pending:
            with open_dataset(pending.pop()) as dataset:
                files = [Path(file).resolve() for file in dataset.files if Path(file).exists()]
            pending += [str(f) for f in files if f.suffix.lower() == ".vrt" and f not in found]
            found.update(dict.fromkeys(files))
        return list(found)

    def version(self) -> Hashable:
        return str([stamp(file) for file in self._files])

    @contextmanager
    def opened(self) -> Iterator[Reader]:
        with self._dataset() as dataset:
            yield lambda layers, window: read_layers(
                dataset, layers, window=tuple((side.start, side.stop) for side in window)
            )

    def decoded(self, layers: Sequence[int], part: Window) -> Iterator[Piece]:
        if self._options["driver"] in _TEXT_DRIVERS and self._files[0].is_file():
            self._check_missing_markers()
        if self._is_streamable and self.has_large_blocks and not self.is_sequential:
            with self._dataset() as dataset:
                yield from tiff_blocks.streamed(dataset, layers, part, super().decoded)
        else:
            yield from super().decoded(layers, part)

    def overview(self, layers: Sequence[int], shape: tuple[int, int]) -> Sequence[Array] | None:
        with self._dataset() as dataset:
            return read_layers(dataset, layers, out_shape=shape) if dataset.overviews(1) else None

    def written(self, layers: Sequence[int], windows: list[Window]) -> list[Window]:
        if not self._may_be_sparse:
            return windows
        with self._dataset() as dataset:
            return [window for window in windows if self._is_written(dataset, layers, window)]

    @contextmanager
    def _dataset(self) -> Iterator[Any]:
        with load_rasterio().Env.from_defaults(**_QUICK_OPENING):
            dataset = load_rasterio().open(self.address, **self._options)
        with dataset:
            if _header(dataset) != self._header:
                raise ValueError(f"{self.label} has changed. Open it again with gs.Rasters.")
            try:
                yield dataset
            except load_rasterio().RasterioIOError as error:
                raise OSError(
                    f"{self.label} cannot be read, and may be truncated or damaged: "
                    f"{error.__cause__ or error}"
                ) from error

    def _is_written(self, dataset: Any, layers: Sequence[int], window: Window) -> bool:
        spans = (
            range(side.start // size, (side.stop - 1) // size + 1)
            for side, size in zip(window, dataset.block_shapes[0], strict=True)
        )
        return any(
            tiff_blocks.block_place(dataset, layer, row, column)[0]
            for row, column in product(*spans)
            for layer in layers
            if layer > 0
        )

    def _check_missing_markers(self) -> None:
        with self._files[0].open("rb") as file:
            lines = (line for line in file if b"NA" in line or b"-n" in line.lower())
            found = next(filter(None, map(_READ_AS_ZERO.search, lines)), None)
        if found:
            raise ValueError(
                f"{self.label} contains {found[0].decode()!r}, which GDAL would read as 0. "
                "Replace it with the grid's NODATA_value."
            )


def read_layers(dataset: Any, layers: Sequence[int], **options: Any) -> list[Array]:
    """Read layers in their stored types. Layer -n is the mask of band n."""
    found = {layer: dataset.read_masks(-layer, **options) for layer in layers if layer < 0}
    bands = [layer for layer in layers if layer > 0]
    for dtype in {dataset.dtypes[band - 1] for band in bands}:
        same_type = [band for band in bands if dataset.dtypes[band - 1] == dtype]
        found.update(zip(same_type, dataset.read(same_type, **options), strict=True))
    return [found[layer] for layer in layers]


def _header(dataset: Any) -> tuple[Any, ...]:
    return (
        *(dataset.shape, dataset.transform, dataset.descriptions, dataset.scales, dataset.offsets),
        () if dataset.driver in _TEXT_DRIVERS else (dataset.dtypes, str(dataset.nodatavals)),
    )


def _layout(dataset: Any) -> tuple[tuple[int, int], int, bool]:
    """The block shape, the bytes per cell of a block, and whether reading is sequential."""
    if dataset.driver == "VRT":  # Use the layout of the first file that the VRT refers to.
        for file in dataset.files:
            if file != dataset.name and not file.startswith(f"{dataset.name}."):
                with suppress(OSError, ValueError), open_dataset(file) as referenced:
                    if referenced.count:
                        return _layout(referenced)
    sizes = [np.dtype(dtype).itemsize for dtype in dataset.dtypes]
    is_interleaved = dataset.interleaving is not None and dataset.interleaving.name == "pixel"
    block = tuple(map(min, dataset.block_shapes[0], dataset.shape))
    # GDAL presents one tall strip of bytes as many rows, but must decode them in order.
    is_split = (
        dataset.driver == "GTiff"
        and block[0] == 1 < dataset.height
        and dataset.get_tag_item("BLOCK_OFFSET_0_0", "TIFF", 1) is not None
        and dataset.get_tag_item("BLOCK_OFFSET_0_1", "TIFF", 1) is None
    )
    is_archived = any(file.startswith(_ARCHIVES) for file in dataset.files)
    is_sequential = is_split or is_archived or dataset.driver in _SEQUENTIAL_DRIVERS
    return block, sum(sizes) if is_interleaved else max(sizes), is_sequential
