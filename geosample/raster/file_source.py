"""A raster that GDAL reads."""

import re
from collections import defaultdict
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
from geosample.raster.grids import Grid, Window, window_shape
from geosample.raster.sources import Reader, Source, load_rasterio, open_dataset

_TEXT_DRIVERS = ("AAIGrid", "GRASSASCIIGrid")
_SEQUENTIAL_DRIVERS = (*_TEXT_DRIVERS, "GSAG", "XYZ", "PNG", "JPEG", "GIF")
_ARCHIVES = ("/vsizip/", "/vsigzip/", "/vsi7z/")
_READ_AS_ZERO = re.compile(rb"\bNA\b|-[nN]a[nN]\b")


class FileSource(Source):
    """The file is opened anew for each run of reads, so it is never locked between them."""

    def __init__(self, address: str, dataset: Any, label: str, stem: str, grid: Grid) -> None:
        self.address, self.label, self.stem, self.grid = address, label, stem, grid
        self._options = {"driver": dataset.driver}
        self.dtypes = [np.dtype(dtype) for dtype in dataset.dtypes]
        if dataset.driver in _TEXT_DRIVERS and self.dtypes[0].kind == "i":
            # As a whole number, GDAL would read "nan" as 0.
            self._options["DATATYPE"], self.dtypes = "Float64", [np.dtype(float)]
        self.value_bytes = max(dtype.itemsize for dtype in self.dtypes)
        self._header, self._files = _header(dataset), [Path(file) for file in dataset.files]
        self.block, self.cell_bytes, self.is_sequential = _layout(dataset)
        # GDAL fills the blocks that a sparse file leaves out with its nodata value.
        has_nodata = dataset.driver == "GTiff" and dataset.nodata is not None
        self._may_be_sparse = has_nodata and not self.is_sequential
        self._is_streamable = tiff_blocks.is_streamable(dataset) and Path(address).is_file()
        self.is_map = is_map(dataset.tags())

    def paths(self) -> list[Path]:
        found: dict[Path, None] = {}
        waiting = [self.address]
        while waiting:
            with open_dataset(waiting.pop()) as dataset:
                files = [Path(file).resolve() for file in dataset.files if Path(file).exists()]
            waiting += [str(f) for f in files if f.suffix.lower() == ".vrt" and f not in found]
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

    def decoded(self, layers: Sequence[int], part: Window) -> Iterator[tuple[int, int, Array]]:
        if self._options["driver"] in _TEXT_DRIVERS and self._files[0].is_file():
            self._refuse_unknown_words()
        if self._is_streamable and self.has_large_blocks and not self.is_sequential:
            return self._streamed(layers, part)
        return super().decoded(layers, part)

    def _streamed(self, layers: Sequence[int], part: Window) -> Iterator[tuple[int, int, Array]]:
        """A part of a TIFF is one block wide, but may be several high."""
        with self._dataset() as dataset:
            height, width = dataset.block_shapes[0]
            is_interleaved = dataset.interleaving.name == "pixel"
            for top in range(part[0].start, part[0].stop, height):
                rows = slice(top, min(top + height, part[0].stop))
                places: dict[tuple[int, int], list[int]] = defaultdict(list)
                for layer in layers:
                    at = top // height, part[1].start // width
                    places[
                        tiff_blocks.block_place(dataset, layer, *at) if layer > 0 else (0, 0)
                    ].append(layer)
                for layer, row, values in super().decoded(places.pop((0, 0), []), (rows, part[1])):
                    yield layer, top - part[0].start + row, values
                for place, bands in places.items():
                    row = top - part[0].start
                    for values in tiff_blocks.block_rows(dataset, place, rows.stop - top):
                        kept = values[:, : window_shape(part)[1]]
                        yield from ((n, row, kept[..., (n - 1) * is_interleaved]) for n in bands)
                        row += len(values)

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
        with load_rasterio().open(self.address, **self._options) as dataset:
            if _header(dataset) != self._header:
                raise ValueError(f"{self.label} has changed. Open it again with gs.Rasters.")
            try:
                yield dataset
            except load_rasterio().RasterioIOError as error:
                raise OSError(
                    f"{self.label} can't be read, and may be cut short or damaged: "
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

    def _refuse_unknown_words(self) -> None:
        with self._files[0].open("rb") as file:
            lines = (line for line in file if b"NA" in line or b"-n" in line.lower())
            found = next(filter(None, map(_READ_AS_ZERO.search, lines)), None)
        if found:
            raise ValueError(
                f"{self.label} holds {found[0].decode()!r}, which GDAL would read as 0. "
                "Replace it with the grid's NODATA_value."
            )


def read_layers(dataset: Any, layers: Sequence[int], **options: Any) -> list[Array]:
    """The layer -n is the mask of band n."""
    found = {layer: dataset.read_masks(-layer, **options) for layer in layers if layer < 0}
    bands = [layer for layer in layers if layer > 0]
    for dtype in {dataset.dtypes[band - 1] for band in bands}:
        alike = [band for band in bands if dataset.dtypes[band - 1] == dtype]
        found.update(zip(alike, dataset.read(alike, **options), strict=True))
    return [found[layer] for layer in layers]


def _header(dataset: Any) -> tuple[Any, ...]:
    return (
        *(dataset.shape, dataset.transform, dataset.descriptions, dataset.scales, dataset.offsets),
        () if dataset.driver in _TEXT_DRIVERS else (dataset.dtypes, str(dataset.nodatavals)),
    )


def _layout(dataset: Any) -> tuple[tuple[int, int], int, bool]:
    """A block's shape, the bytes of one of its cells, and whether reading must be sequential."""
    if dataset.driver == "VRT":  # The blocks that count are those of the files behind it.
        for file in dataset.files:
            if file != dataset.name and not file.startswith(f"{dataset.name}."):
                with suppress(OSError, ValueError), open_dataset(file) as behind:
                    if behind.count:
                        return _layout(behind)
    sizes = [np.dtype(dtype).itemsize for dtype in dataset.dtypes]
    is_interleaved = dataset.interleaving is not None and dataset.interleaving.name == "pixel"
    block = tuple(map(min, dataset.block_shapes[0], dataset.shape))
    # GDAL shows one tall strip of bytes as many rows, though it has to decode them in order.
    is_split = (
        dataset.driver == "GTiff"
        and block[0] == 1 < dataset.height
        and dataset.get_tag_item("BLOCK_OFFSET_0_0", "TIFF", 1) is not None
        and dataset.get_tag_item("BLOCK_OFFSET_0_1", "TIFF", 1) is None
    )
    is_packed = any(file.startswith(_ARCHIVES) for file in dataset.files)
    is_sequential = is_split or is_packed or dataset.driver in _SEQUENTIAL_DRIVERS
    return block, sum(sizes) if is_interleaved else max(sizes), is_sequential
