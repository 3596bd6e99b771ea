"""Random raster cells, without replacement and by ground area, in bounded memory."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import TYPE_CHECKING

import numpy as np

from geosample.core.arrays import Array
from geosample.core.parallel import in_threads
from geosample.raster.grids import Window, overlap, window_shape
from geosample.raster.reading import scan_threads

if TYPE_CHECKING:
    from geosample.domain.cells import RasterDomain

_FIRST_TRIES = 32
_MAX_TRIES = 2_000_000
_VALUES_AT_ONCE = 2**22


@dataclass(frozen=True)
class Preference:
    """Where to draw, and by what weight. Both functions take rows and columns."""

    window: Window | None = None
    allows: Callable[[Array, Array], Array] | None = None
    weighs: Callable[[Array, Array], Array] | None = None


def draw_cells(
    domain: "RasterDomain", n: int, rng: np.random.Generator, preference: Preference | None = None
) -> tuple[Array, Array]:
    """The sorted flat numbers of `n` cells with data, or all if fewer, and their bands' numbers."""
    preference = preference or Preference()
    drawn = None if preference.weighs else _by_rejection(domain, n, rng, preference)
    cells, numbers = drawn or _by_scan(domain, n, rng, preference)
    order = np.argsort(cells)
    return cells[order], numbers.take(order, axis=1)


def _by_rejection(
    domain: "RasterDomain", n: int, rng: np.random.Generator, preference: Preference
) -> tuple[Array, Array] | None:
    """Try random cells, which reads only their blocks. Gives up where few of them have data."""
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
        # A low guess at the share of hits, since another round would read the same blocks again.
        hits = len(cells)
        share = max(hits - 2 * np.sqrt(hits * (1 - hits / tried)), hits / 2) / tried
        tries = int(1.1 * (n - hits) / share) + _FIRST_TRIES if hits else 8 * tried
    return cells, numbers


def _by_scan(
    domain: "RasterDomain", n: int, rng: np.random.Generator, preference: Preference
) -> tuple[Array, Array]:
    """Read everything, and keep the cells whose exponential keys over their weights are least."""
    grid, seed = domain.grid, rng.integers(2**63, dtype=np.uint64)

    def least(keys: Array, cells: Array, numbers: Array) -> tuple[Array, Array, Array]:
        kept = np.argpartition(keys, n)[:n] if len(keys) > n else np.arange(len(keys))
        kept = kept[np.isfinite(keys[kept])]
        return keys[kept], cells[kept], numbers[:, kept]

    def joined(held: list[tuple[Array, Array, Array]]) -> tuple[Array, Array, Array]:
        return least(*map(np.hstack, zip(*held, strict=True)))

    def candidates(window: Window) -> tuple[Array, Array, Array]:
        pieces = domain.numbers_in(window, _VALUES_AT_ONCE // len(domain.bands))
        drawn = (in_piece(window, positions, numbers) for positions, numbers, _ in pieces)
        return reduce(lambda kept, found: joined([kept, found]), drawn)

    def in_piece(window: Window, positions: Array, numbers: Array) -> tuple[Array, Array, Array]:
        rows, columns = domain.cells(window, positions)
        cells = rows.astype(np.int64) * grid.shape[1] + columns
        keys = _exponentials(cells, seed)
        for factor in (grid.areas, preference.allows, preference.weighs):
            if factor and len(cells) and (weights := factor(rows, columns)) is not None:
                with np.errstate(divide="ignore", over="ignore"):
                    keys /= weights
        return least(keys, cells, numbers)

    parts = [overlap(part, preference.window or grid.whole) for part in domain.parts()]
    held = [(np.empty(0), np.empty(0, dtype=np.int64), np.empty((len(domain.bands), 0)))]
    written = domain.written([part for part in parts if part])
    for found in in_threads(candidates, written, scan_threads(domain.bands)):
        if len(found[0]):
            held.append(found)
            if sum(len(keys) for keys, _, _ in held) > 3 * n:
                held = [joined(held)]
    return joined(held)[1:]


def _exponentials(cells: Array, seed: np.uint64) -> Array:
    """A draw that depends on the seed and the cell alone, however the grid is cut (SplitMix64)."""
    bits = cells.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15) + seed
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits = (bits ^ (bits >> shift)) * np.uint64(factor)
    return -np.log((((bits ^ (bits >> 31)) >> 12) + 0.5) / 2**52)
