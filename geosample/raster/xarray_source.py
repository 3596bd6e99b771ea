"""An xarray variable as a source. If it is lazy, only the requested cells are loaded."""

import os
import pickle
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import groupby
from math import isqrt, prod
from pathlib import Path
from typing import Any

import numpy as np

from geosample.core.arrays import Array, batches
from geosample.raster.grids import Grid, Window
from geosample.raster.sources import LARGE_BLOCK_BYTES, Piece, Reader, Source

# Only GeoTIFFs are at risk of being overwritten by a map.
_FILE_NAME = re.compile(r"\.tiff?$", re.I)


class XarraySource(Source):
    """The variable's dimensions are (band, row, column), or (row, column)."""

    def __init__(self, grid: Grid, variable: Any, label: str) -> None:
        self.grid, self._variable, self.label = grid, variable, label
        self.cell_bytes = variable.dtype.itemsize * prod(variable.shape[:-2])
        blocks = variable.encoding.get("preferred_chunks", {})
        if variable.dims[-2] in blocks and not getattr(variable, "_in_memory", False):
            rows, columns = (blocks.get(dim, variable.sizes[dim]) for dim in variable.dims[-2:])
            self.block = int(np.max(rows)), int(np.max(columns))

    @contextmanager
    def opened(self) -> Iterator[Reader]:
        yield self.read

    def read(self, layers: Sequence[int], window: Window) -> list[Array]:
        if self._variable.ndim == 2:
            return [self._loaded(self._variable[window])]
        bands: Any = [layer - 1 for layer in layers]
        # Dask copies the data if it is indexed with a list.
        if bands == list(range(bands[0], bands[-1] + 1)):
            bands = slice(bands[0], bands[-1] + 1)
        return list(self._loaded(self._variable[:, *window][bands]))

    def _loaded(self, part: Any) -> Array:
        return part.to_numpy()


class DaskSource(XarraySource):
    """Dask computes a whole chunk to get any of its cells, and traverses its graph on each call."""

    @property
    def has_large_blocks(self) -> bool:
        return True

    def _loaded(self, part: Any) -> Array:
        import dask

        # One chunk at a time, unless the user has a cluster, which may store the data.
        scheduler = dask.config.get("scheduler", None) or "synchronous"
        return part.compute(scheduler=scheduler).to_numpy()

    @property
    def _chunks(self) -> tuple[tuple[int, ...], ...]:
        return ((1,), *self._variable.chunks)[-3:]

    def paths(self) -> list[Path]:
        """Includes the files named in Dask's tasks, since a computation drops `encoding`."""
        import cloudpickle

        names: set[str] = set()

        class Collector(cloudpickle.Pickler):
            def persistent_id(self, item: Any) -> int | None:
                if isinstance(item, str | Path) and _FILE_NAME.search(str(item)):
                    names.add(str(item))
                return 0 if isinstance(item, np.ndarray) else None

        with suppress(TypeError, pickle.PicklingError), open(os.devnull, "wb") as nowhere:
            Collector(nowhere).dump(self._variable.data)
        return [*self.files, *(Path(name).resolve() for name in names)]

    def block_edges(self) -> tuple[Array, Array]:
        depths, heights, widths = self._chunks
        cells = LARGE_BLOCK_BYTES // (max(depths) * self._variable.dtype.itemsize)
        columns = _merged(widths, min(isqrt(cells), cells // max(heights)))
        return _merged(heights, cells // int(np.diff(columns).max())), columns

    def decoded(self, layers: Sequence[int], part: Window) -> Iterator[Piece]:
        ends = np.cumsum(self._chunks[0])
        for _, of_chunk in groupby(sorted(layers), ends.searchsorted):
            together = list(of_chunk)
            found = self.read(together, part)[::-1]
            for layer in together:
                # Yield small copies, so that a chunk is freed before the next is computed.
                values = found.pop()
                for rows in batches(len(values), LARGE_BLOCK_BYTES // 8 // values[0].nbytes):
                    yield layer, rows.start, values[rows].copy()
                del values


def _merged(sizes: Sequence[int], limit: int) -> Array:
    """The edges after merging adjacent chunks, up to a length of `limit`."""
    edges = [0, 0]
    for size in sizes:
        if edges[-1] > edges[-2] and edges[-1] + size - edges[-2] > limit:
            edges.append(edges[-1])
        edges[-1] += size
    return np.array(edges)
