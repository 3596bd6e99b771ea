"""Reading windows from a source with much larger blocks, such as wide strips or Dask chunks.

Decoding such a block for each window would take quadratic time, and keeping it in memory would take
too much space. So each block is decoded once, into a temporary file that caches the most recent
rows of blocks.
"""

import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import product
from math import prod
from threading import Lock
from weakref import WeakKeyDictionary, finalize

import numpy as np

from geosample.core.arrays import Array, batches
from geosample.raster.grids import Window, overlap, relative_to, window_shape
from geosample.raster.sources import TILE, Reader, Source, small_gdal_cache

_KEPT_ROWS = 4  # Rows of blocks. A window may span two, and threads may be one row apart.
_MAX_DECODED_RATIO = 2.5
_CHEAP_BYTES = 4 * 2**20


@contextmanager
def reader(source: Source, *, is_scan: bool) -> Iterator[Reader]:
    """A reader that uses the temporary file if that is faster.

    `is_scan` means that the caller will go on to read the rest of each block.
    """
    with ExitStack() as stack:
        opened: list[Reader] = []

        def read(layers: Sequence[int], window: Window) -> Sequence[Array]:
            if source.has_large_blocks or (is_scan and _is_wasteful(source, window)):
                return _cache_of(source).read(source, layers, window)
            if not opened:
                opened.append(stack.enter_context(source.opened()))
            return opened[0](layers, window)

        yield read


def _is_wasteful(source: Source, window: Window) -> bool:
    if source.block is None:
        return False
    decoded = prod(
        min(-(-side.stop // size) * size, n) - side.start // size * size
        for side, size, n in zip(window, source.block, source.grid.shape, strict=True)
    )
    is_cheap = decoded * source.cell_bytes <= _CHEAP_BYTES
    return not is_cheap and decoded > _MAX_DECODED_RATIO * prod(window_shape(window))


@dataclass
class _Slot:
    """The space in the file for one layer of one part, and the row of parts now stored there."""

    offset: int
    dtype: np.dtype
    row: int | None = None


class _DiskCache:
    """The temporary file. Parts are stored in strips of `TILE` columns, so windows read quickly."""

    def __init__(self, source: Source) -> None:
        self.owner = os.getpid(), source.version()
        self._edges = source.block_edges()
        self._height = int(np.diff(self._edges[0]).max())
        self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115 - closed with the cache
        finalize(self, self._file.close)
        self._slots: dict[tuple[int, int, int], _Slot] = {}
        self._size, self._lock = 0, Lock()

    def read(self, source: Source, layers: Sequence[int], window: Window) -> list[Array]:
        found: dict[int, Array] = {}
        spans = (
            range(edges.searchsorted(side.start, "right") - 1, edges.searchsorted(side.stop))
            for edges, side in zip(self._edges, window, strict=True)
        )
        with self._lock:
            for row, column in product(*spans):
                part = self._part(row, column)
                for layer, slot in self._filled_slots(source, layers, row, column).items():
                    if layer not in found:
                        found[layer] = np.empty(window_shape(window), slot.dtype)
                    self._copy_out(slot, part, window, found[layer])
        return [found[layer] for layer in layers]

    def _part(self, row: int, column: int) -> Window:
        rows, columns = self._edges
        return slice(*rows[row : row + 2].tolist()), slice(*columns[column : column + 2].tolist())

    def _filled_slots(
        self, source: Source, layers: Sequence[int], row: int, column: int
    ) -> dict[int, _Slot]:
        keys = {layer: (layer, row % _KEPT_ROWS, column) for layer in layers}
        missing = [n for n, k in keys.items() if k not in self._slots or self._slots[k].row != row]
        if missing:
            with small_gdal_cache():
                for layer, top, values in source.decoded(missing, self._part(row, column)):
                    self._store(keys[layer], top, values)
            for layer in missing:
                self._slots[keys[layer]].row = row
        return {layer: self._slots[key] for layer, key in keys.items()}

    def _store(self, key: tuple[int, int, int], top: int, values: Array) -> None:
        if key not in self._slots:
            self._slots[key] = _Slot(self._size, values.dtype)
            self._size += self._height * values.shape[1] * values.itemsize
        slot = self._slots[key]
        slot.row = None
        for strip in batches(values.shape[1], TILE):
            self._seek(slot, strip, top)
            content = memoryview(values[:, strip].tobytes())
            try:
                while content:
                    content = content[self._file.write(content) :]
            except OSError as error:
                raise OSError(
                    f"Could not unpack a raster into {tempfile.gettempdir()}: {error.strerror}. "
                    "Free some space there, or set TMPDIR to another folder."
                ) from error

    def _copy_out(self, slot: _Slot, part: Window, window: Window, out: Array) -> None:
        for strip in batches(window_shape(part)[1], TILE):
            stored = part[0], slice(part[1].start + strip.start, part[1].start + strip.stop)
            if shared := overlap(stored, window):
                rows, columns = relative_to(shared, stored)
                values = np.empty((rows.stop - rows.start, strip.stop - strip.start), slot.dtype)
                self._seek(slot, strip, rows.start)
                self._file.readinto(values.data)
                out[relative_to(shared, window)] = values[:, columns]

    def _seek(self, slot: _Slot, strip: slice, row: int) -> None:
        cells = strip.start * self._height + row * (strip.stop - strip.start)
        self._file.seek(slot.offset + cells * slot.dtype.itemsize)


_CACHES: WeakKeyDictionary[Source, _DiskCache] = WeakKeyDictionary()
_LOCK = Lock()


def _cache_of(source: Source) -> _DiskCache:
    with _LOCK:
        if source not in _CACHES or _CACHES[source].owner != (os.getpid(), source.version()):
            _CACHES[source] = _DiskCache(source)
        return _CACHES[source]
