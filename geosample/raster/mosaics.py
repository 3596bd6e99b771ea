"""Joining adjacent tiles with the same bands, such as Earth Engine exports, into one raster."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from geosample.core.arrays import Array
from geosample.raster.bands import Band, by_source
from geosample.raster.grids import Grid, Window, overlap, relative_to, window_shape
from geosample.raster.sources import Reader, Source

# The part of a file name that differs between tiles, tried in order: Earth Engine's row and column
# offsets, other trailing numbers, or the whole name.
_TILE_PARTS = [re.compile(part) for part in (r"-?\d{10}-\d{10}", r"([-_]\d+)+$", r".+")]
_COVERED = 0  # The layer that is 0 between the tiles.
_SAME_PLACE = 0.01  # In cells.


class Mosaic(Source):
    def __init__(
        self, tiles: dict[Source, Window], grid: Grid, dtypes: dict[int, np.dtype]
    ) -> None:
        self._tiles, self.grid, self._dtypes = tiles, grid, dtypes
        first = next(iter(tiles))
        self.label = f"{first.label} and {len(tiles) - 1} more"
        self.block = first.block
        self.value_bytes, self.cell_bytes = first.value_bytes, first.cell_bytes
        self.is_sequential = any(tile.is_sequential for tile in tiles)
        self.is_map = first.is_map

    def paths(self) -> list[Path]:
        return [path for tile in self._tiles for path in tile.paths()]

    def version(self) -> Hashable:
        return tuple(tile.version() for tile in self._tiles)

    def written(self, layers: Sequence[int], windows: list[Window]) -> list[Window]:
        return [w for w in windows if any(overlap(w, place) for place in self._tiles.values())]

    @contextmanager
    def opened(self) -> Iterator[Reader]:
        readers: dict[Source, Reader] = {}

        def read(layers: Sequence[int], window: Window) -> list[Array]:
            found = {n: np.zeros(window_shape(window), self._dtypes.get(n, "u1")) for n in layers}
            parts = {t: part for t, at in self._tiles.items() if (part := overlap(window, at))}
            # Keep only the files of the current window open.
            if not parts.keys() <= readers.keys():
                stack.close()
                readers.clear()
                readers.update({tile: stack.enter_context(tile.opened()) for tile in parts})
            own = [layer for layer in layers if layer != _COVERED]
            for tile, part in parts.items():
                stored = readers[tile](own, relative_to(part, self._tiles[tile])) if own else []
                for layer, values in {**dict(zip(own, stored, strict=True)), _COVERED: 1}.items():
                    if layer in found:
                        found[layer][relative_to(part, window)] = values
            return [found[layer] for layer in layers]

        with ExitStack() as stack:
            yield read


def with_tiles_joined(bands: Sequence[Band]) -> list[Band]:
    """Replace each set of tiles by the bands of one mosaic, at the position of its first tile."""
    for tile_part in _TILE_PARTS:
        bands = _joined(bands, tile_part)
    return list(bands)


def _joined(bands: Sequence[Band], tile_part: re.Pattern[str]) -> list[Band]:
    """Join the files that have the same bands, and whose stems differ only in `tile_part`."""
    groups: dict[tuple[Any, ...], list[list[Band]]] = defaultdict(list)
    for source, positions in by_source(bands).items():
        if source.stem is not None and not isinstance(source, Mosaic):
            own, stem = [bands[at] for at in positions], tile_part.sub("", source.stem)
            # Compared as text, so that NaN equals NaN.
            fields = (str(vars(b) | {"source": None, "name": _renamed(b, stem)}) for b in own)
            groups[stem, source.grid.crs, *fields].append(own)
    joined: dict[Band, Band | None] = {}
    for (stem, *_), tiles in groups.items():
        if len(tiles) > 1 and (mosaic := _mosaic(tiles)):
            mosaic.stem = stem = stem or str(tiles[0][0].source.stem)
            joined |= dict.fromkeys(band for tile in tiles for band in tile)
            for band in tiles[0]:
                name, masks = _renamed(band, stem), (*band.masks, _COVERED)
                joined[band] = replace(band, source=mosaic, name=name, masks=masks)
    return [found for band in bands if (found := joined.get(band, band))]


def _renamed(band: Band, stem: str) -> str:
    return (
        stem + band.name.removeprefix(band.source.stem or "") if band.has_file_name else band.name
    )


def _mosaic(tiles: list[list[Band]]) -> Mosaic | None:
    """The mosaic, or None if the tiles' cells are not aligned or any tiles overlap."""
    sources = [tile[0].source for tile in tiles]
    first = sources[0].grid
    corners = np.array([first.in_cells(source.grid.corners) for source in sources])
    starts = corners[:, 0].round().astype(int)
    sizes = np.array([source.grid.shape[::-1] for source in sources])
    expected = starts[:, None] + sizes[:, None] * [[0, 0], [1, 0], [1, 1], [0, 1]]
    boxes = shapely.box(*starts.T, *(starts + sizes - 0.5).T)
    if np.abs(corners - expected).max() > _SAME_PLACE:
        return None
    if shapely.STRtree(boxes).query(boxes).shape[1] > len(boxes):
        return None
    (left, top), t = starts.min(axis=0), first.transform
    ((x, y),) = first.place(np.array([top]), np.array([left])).tolist()
    edges = np.column_stack([starts, starts + sizes]) - [left, top, left, top]
    places = [(slice(y0, y1), slice(x0, x1)) for x0, y0, x1, y1 in edges.tolist()]
    width, height = edges[:, 2:].max(axis=0).tolist()
    grid = Grid(first.crs, type(t)(t.a, t.b, x, t.d, t.e, y), (height, width))
    dtypes = {band.number: band.dtype for band in tiles[0]}
    return Mosaic(dict(zip(sources, places, strict=True)), grid, dtypes)
