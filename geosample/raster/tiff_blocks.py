"""Decoding a very large TIFF block a few rows at a time.

GDAL keeps a whole block in memory, both compressed and decoded. Deflate is therefore read with
zlib. For other compression methods, the block is presented to GDAL as the only strip of a tall byte
raster. GDAL decodes that row by row, and keeps only the compressed data in memory. The TIFF
predictor is reversed here.
"""

import struct
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import accumulate, pairwise
from typing import Any, BinaryIO
from xml.sax.saxutils import escape

import numpy as np

from geosample.core.arrays import Array, batches
from geosample.raster.grids import Window, window_shape
from geosample.raster.sources import LARGE_BLOCK_BYTES, Piece, load_rasterio, open_dataset

# The TIFF codes of the compression methods that do not depend on the data type.
_COMPRESSIONS = {None: 1, "LZW": 5, "DEFLATE": 8, "ZSTD": 50000}
_MIN_STREAMED_ROWS = 2_001  # GDAL decodes a shorter strip in one piece.
_NOT_STORED = (0, 0)


def is_streamable(dataset: Any) -> bool:
    is_packed = "NBITS" in dataset.tags(1, ns="IMAGE_STRUCTURE")
    compression = dataset.tags(ns="IMAGE_STRUCTURE").get("COMPRESSION")
    return dataset.driver == "GTiff" and compression in _COMPRESSIONS and not is_packed


def block_place(dataset: Any, band: int, row: int, column: int) -> tuple[int, int]:
    """The offset and the size of a block in its file, or zeros if a sparse file omits it."""
    offset, size = (
        int(dataset.get_tag_item(f"BLOCK_{item}_{column}_{row}", "TIFF", band) or 0)
        for item in ("OFFSET", "SIZE")
    )
    return offset, size


def streamed(
    dataset: Any,
    layers: Sequence[int],
    part: Window,
    read_with_gdal: Callable[[Sequence[int], Window], Iterator[Piece]],
) -> Iterator[Piece]:
    """Decode a part that is one block wide, and one or more blocks high.

    Masks, and blocks that a sparse file omits, are left to `read_with_gdal`.
    """
    for run in batches(window_shape(part)[0], dataset.block_shapes[0][0]):
        block = slice(part[0].start + run.start, part[0].start + run.stop), part[1]
        for place, group in _layers_by_place(dataset, layers, block).items():
            if place == _NOT_STORED:
                pieces = read_with_gdal(group, block)
            else:
                pieces = _band_pieces(dataset, group, place, block)
            yield from ((layer, run.start + row, values) for layer, row, values in pieces)


def _layers_by_place(
    dataset: Any, layers: Sequence[int], block: Window
) -> dict[tuple[int, int], list[int]]:
    """Group layers by where their block is stored. Pixel-interleaved bands share one place."""
    height, width = dataset.block_shapes[0]
    row, column = block[0].start // height, block[1].start // width
    groups = defaultdict(list)
    for layer in layers:
        groups[block_place(dataset, layer, row, column) if layer > 0 else _NOT_STORED].append(layer)
    return groups


def _band_pieces(
    dataset: Any, bands: list[int], place: tuple[int, int], block: Window
) -> Iterator[Piece]:
    (height, width), row = window_shape(block), 0
    is_interleaved = dataset.interleaving.name == "pixel"
    for values in _block_rows(dataset, place, height):
        for band in bands:
            yield band, row, values[:, :width, band - 1 if is_interleaved else 0]
        row += len(values)


def _block_rows(dataset: Any, place: tuple[int, int], n_rows: int) -> Iterator[Array]:
    """Yield the first `n_rows` of a block in pieces, with the axes row, column and band."""
    structure, dtype = dataset.tags(ns="IMAGE_STRUCTURE"), np.dtype(dataset.dtypes[0])
    n_bands = dataset.count if structure.get("INTERLEAVE") == "PIXEL" else 1
    row_bytes = dataset.block_shapes[0][1] * n_bands * dtype.itemsize
    runs = batches(n_rows, LARGE_BLOCK_BYTES // 4 // row_bytes)
    sizes, method = [run.stop - run.start for run in runs], structure.get("COMPRESSION")
    with open(dataset.files[0], "rb") as file:
        order = ">" if file.read(2) == b"MM" else "<"
        if method == "DEFLATE":
            pieces = _inflated(file, place[0], [size * row_bytes for size in sizes])
        else:
            pieces = _decoded_by_gdal(file.name, place, method, sizes, row_bytes)
        for size, raw in zip(sizes, pieces, strict=True):
            yield _values(raw.reshape(size, -1, n_bands), dtype, order, structure.get("PREDICTOR"))


def _inflated(file: BinaryIO, offset: int, sizes: list[int]) -> Iterator[Array]:
    file.seek(offset)
    stream = zlib.decompressobj()
    for size in sizes:
        piece = bytearray()
        with suppress(zlib.error):
            while len(piece) < size and (stored := stream.unconsumed_tail or file.read(2**20)):
                piece += stream.decompress(stored, size - len(piece))
        if len(piece) < size:
            raise OSError(f"{file.name} cannot be read, and may be truncated or damaged.")
        yield np.frombuffer(piece, np.uint8)


def _decoded_by_gdal(
    file: str, place: tuple[int, int], method: str | None, sizes: list[int], row_bytes: int
) -> Iterator[Array]:
    """`sizes` are in rows. If there are too few rows for GDAL, each is split into several."""
    fewest = -(-_MIN_STREAMED_ROWS // sum(sizes))
    cuts = next((n for n in range(fewest, row_bytes) if not row_bytes % n), row_bytes)
    shape = sum(sizes) * cuts, row_bytes // cuts
    with _joined(_header(shape, _COMPRESSIONS[method], place[1]), file, place) as plain:
        for rows in pairwise(accumulate([size * cuts for size in sizes], initial=0)):
            yield plain.read(1, window=(rows, (0, shape[1])))


def _values(raw: Array, dtype: np.dtype, order: str, predictor: str | None) -> Array:
    n_rows, _, n_bands = raw.shape
    if predictor == "3":  # Byte differences, with the most significant bytes of a row first.
        planes = raw.cumsum(axis=1, dtype=np.uint8).reshape(n_rows, dtype.itemsize, -1)
        raw, order = np.ascontiguousarray(planes.transpose(0, 2, 1)), ">"
    bits = np.dtype(f"u{dtype.itemsize}")
    values = raw.reshape(n_rows, -1).view(bits.newbyteorder(order)).reshape(n_rows, -1, n_bands)  # type: ignore[arg-type]
    whole = values.cumsum(axis=1, dtype=bits) if predictor == "2" else values.astype(bits)
    return whole.view(dtype)


def _header(shape: tuple[int, int], compression: int, size: int) -> bytes:
    """The header of a BigTIFF with one byte band, whose only strip follows immediately."""
    short, long = 3, 16
    tags = {256: (long, shape[1]), 257: (long, shape[0]), 258: (short, 8)}  # Width, height, bits.
    tags |= {259: (short, compression), 262: (short, 1)}  # Greyscale.
    tags |= {273: (long, 32 + 20 * 8), 278: (long, shape[0]), 279: (long, size)}  # The strip.
    entries = [struct.pack("<HHQQ", tag, kind, 1, value) for tag, (kind, value) in tags.items()]
    return b"".join([struct.pack("<2sHHHQQ", b"II", 43, 8, 0, 16, len(tags)), *entries, bytes(8)])


@contextmanager
def _joined(header: bytes, file: str, place: tuple[int, int]) -> Iterator[Any]:
    """Open a virtual file made of `header` and a part of `file`, without copying any data."""
    rasterio = load_rasterio()
    with rasterio.MemoryFile(header) as start:
        regions = [(start.name, 0, 0, len(header)), (file, len(header), *place)]
        text = "".join(
            f"<SubfileRegion><Filename>{escape(name)}</Filename><DestinationOffset>{to}"
            f"</DestinationOffset><SourceOffset>{offset}</SourceOffset><RegionLength>{size}"
            "</RegionLength></SubfileRegion>"
            for name, to, offset, size in regions
        )
        with (
            rasterio.MemoryFile(f"<VSISparseFile>{text}</VSISparseFile>".encode()) as plan,
            open_dataset(f"/vsisparse/{plan.name}", driver="GTiff") as dataset,
        ):
            yield dataset
