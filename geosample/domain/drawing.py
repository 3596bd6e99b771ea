"""Sampling raster cells by ground area, without replacement and in bounded memory."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import reduce
from typing import Any, Protocol

import numpy as np

from geosample.core.arrays import Array
from geosample.core.parallel import in_threads
from geosample.raster.bands import Band
from geosample.raster.grids import Grid, Window, overlap, window_shape
from geosample.raster.reading import scan_threads

_FIRST_TRIES = 32
_MAX_TRIES = 2_000_000
_VALUES_AT_ONCE = 2**22


class CellReader(Protocol):
    """The part of `RasterDomain` that sampling uses."""

    grid: Grid
    bands: list[Band]

    def parts(self) -> list[Window]: ...
    def written(self, parts: list[Window]) -> list[Window]: ...
    def cells(self, window: Window, positions: Array) -> tuple[Array, Array]: ...
    def numbers_at(self, rows: Array, columns: Array) -> Array: ...
    def numbers_in(self, window: Window, size: int) -> Iterator[tuple[Array, Array, Any]]: ...


@dataclass(frozen=True)
class Preference:
    """Which cells may be drawn, and with what weights. Both functions take rows and columns."""

    window: Window | None = None
    allows: Callable[[Array, Array], Array] | None = None
    weighs: Callable[[Array, Array], Array] | None = None


def draw_cells(
    domain: CellReader, n: int, rng: np.random.Generator, preference: Preference | None = None
) -> tuple[Array, Array]:
    """The sorted flat indices and band values of `n` valid cells, or of all if there are fewer."""
    preference = preference or Preference()
    drawn = None if preference.weighs else _by_rejection(domain, n, rng, preference)
    cells, numbers = drawn or _by_scan(domain, n, rng, preference)
    order = np.argsort(cells)
    return cells[order], numbers.take(order, axis=1)


def _by_rejection(
    domain: CellReader, n: int, rng: np.random.Generator, preference: Preference
) -> tuple[Array, Array] | None:
    """Rejection sampling, which reads few blocks. Returns None if too few cells are valid."""
    grid = domain.grid
    window = preference.window or grid.whole
    n_cells = int(np.prod(window_shape(window), dtype=np.int64))
    limit = min(n_cells // 8, _MAX_TRIES, 20_000 + 200 * n)
    cells, numbers = np.empty(0, dtype=np.int64), np.empty((len(domain.bands), 0))
    tried, tries = 0, _FIRST_TRIES
    while len(cells) < n:
        if max(tried + tries, n) > limit:
            return None
        rows, columns = domain.cells(window, rng.integers(n_cells, size=tries))
        if (areas := grid.areas(rows, columns)) is not None:
            kept = rng.random(tries) < areas
            rows, columns = rows[kept], columns[kept]
        if preference.allows:
            kept = preference.allows(rows, columns)
            rows, columns = rows[kept], columns[kept]
        found = domain.numbers_at(rows, columns)
        has_data = ~np.isnan(found).any(axis=0)
        cells = np.append(cells, (rows * grid.shape[1] + columns)[has_data])
        firsts = np.sort(np.unique(cells, return_index=True)[1])[:n]
        cells, numbers = cells[firsts], np.hstack([numbers, found[:, has_data]])[:, firsts]
        tried += tries
        # Underestimate the acceptance rate, since another round would read the same blocks again.
        hits = len(cells)
        share = max(hits - 2 * np.sqrt(hits * (1 - hits / tried)), hits / 2) / tried
        tries = int(1.1 * (n - hits) / share) + _FIRST_TRIES if hits else 8 * tried
    return cells, numbers


def _by_scan(
    domain: CellReader, n: int, rng: np.random.Generator, preference: Preference
) -> tuple[Array, Array]:
    """Read all cells, and keep those with the smallest exponential key divided by weight."""
    grid, seed = domain.grid, rng.integers(2**63, dtype=np.uint64)

    def smallest(keys: Array, cells: Array, numbers: Array) -> tuple[Array, Array, Array]:
        kept = np.argpartition(keys, n)[:n] if len(keys) > n else np.arange(len(keys))
        kept = kept[np.isfinite(keys[kept])]
        return keys[kept], cells[kept], numbers[:, kept]

    def joined(kept: tuple[Array, ...], found: tuple[Array, ...]) -> tuple[Array, Array, Array]:
        return smallest(*map(np.hstack, zip(kept, found, strict=True)))

    def candidates(window: Window) -> tuple[Array, Array, Array]:
        pieces = domain.numbers_in(window, _VALUES_AT_ONCE // len(domain.bands))
        return reduce(joined, (in_piece(window, at, numbers) for at, numbers, _ in pieces))

    def in_piece(window: Window, positions: Array, numbers: Array) -> tuple[Array, Array, Array]:
        rows, columns = domain.cells(window, positions)
        cells = rows.astype(np.int64) * grid.shape[1] + columns
        keys = exponential_keys(cells, seed)
        for factor in (grid.areas, preference.allows, preference.weighs):
            if factor and len(cells) and (weights := factor(rows, columns)) is not None:
                with np.errstate(divide="ignore", over="ignore"):
                    keys /= weights
        return smallest(keys, cells, numbers)

    parts = [overlap(part, preference.window or grid.whole) for part in domain.parts()]
    written = domain.written([part for part in parts if part])
    nothing = np.empty(0), np.empty(0, dtype=np.int64), np.empty((len(domain.bands), 0))
    return reduce(joined, in_threads(candidates, written, scan_threads(domain.bands)), nothing)[1:]


def exponential_keys(cells: Array, seed: np.uint64) -> Array:
    """Exponential variates that depend only on the seed and the cell, by the SplitMix64 hash."""
    bits = cells.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15) + seed
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits = (bits ^ (bits >> shift)) * np.uint64(factor)
    return -np.log((((bits ^ (bits >> 31)) >> 12) + 0.5) / 2**52)
