"""Resampling whole blocks: their size, the draws, and the interval that follows.

A statistic is a function from each row's block and a table of counts, with a row per resample
and a column per block, to a table with a row per resample and a column per quantity.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from scipy.spatial import KDTree

from geosample.core.arguments import fraction, whole_number
from geosample.core.arrays import Array, batches, subsample
from geosample.space.grid import Blocks, squares
from geosample.space.sites import Sites
from geosample.space.units import Distance

Statistic: TypeAlias = Callable[[Array, Array], Array]

MAX_UNDEFINED = 0.1
# Effective numbers of blocks, each with the z score between neighbours that rejects it.
_LADDER = ((40, -0.5), (14, -0.5), (6, 1.3), (3, np.inf))
_MAX_JACKKNIFE = 300
_SIZING_ROWS = 5_000
_COUNTS_AT_ONCE = 2_000_000


@dataclass(frozen=True)
class Resamples:
    """`values` has a row per resample and a column per quantity."""

    values: Array
    cellsize: float
    block_sizes: Array
    level: float

    @property
    def n_effective(self) -> float:
        return _effective(self.block_sizes)

    @property
    def _degrees_of_freedom(self) -> float:
        return max(self.n_effective - 1, 1)

    @property
    def _inflation(self) -> float:
        """Resampling k blocks understates their variance by (k - 1) / k."""
        return (1 + 1 / self._degrees_of_freedom) ** 0.5

    @property
    def undefined(self) -> Array:
        """By quantity, the share of resamples that give no number."""
        return 1 - np.isfinite(self.values).mean(axis=0)

    def spread(self) -> Array:
        """By quantity: the standard error, and the ends of the expanded percentile interval."""
        from scipy.special import ndtr, stdtrit

        tail = ndtr(self._inflation * stdtrit(self._degrees_of_freedom, (1 - self.level) / 2))
        table = np.full((self.values.shape[1], 3), np.nan)
        for column in (self.undefined <= MAX_UNDEFINED).nonzero()[0]:
            known = self.values[np.isfinite(self.values[:, column]), column]
            table[column] = self._inflation * known.std(), *np.quantile(known, [tail, 1 - tail])
        return table


def resample(
    sites: Sites,
    rows: Array,
    statistic: Statistic,
    *,
    cellsize: Distance | None,
    n_resamples: int,
    level: float,
    seed: int,
) -> Resamples:
    """The statistic on draws, with replacement, of the blocks that hold `rows`."""
    n_resamples = whole_number("n_resamples", n_resamples, 2)
    if fraction("level", level) in (0, 1):
        raise ValueError(f"level must lie between 0 and 1, such as 0.9; got {level!r}.")
    sites.check_crs()
    xy = sites.xy[rows]
    if np.ptp(xy, axis=0).max() <= sites.neighbours.rounding:
        raise ValueError("All rows lie at one place, so there are no blocks to resample.")
    if cellsize is None:
        size = _choose_size(xy, statistic)
    else:
        size = sites.unit.parse("cellsize", cellsize, positive=True)
    blocks = _grid(xy, size)
    if len(blocks) < 2:
        raise ValueError(
            f"Cells of {sites.unit.show(size)} put all rows in one block, in data whose extent is "
            f"{sites.extent()}. Use a smaller cellsize, or leave it out."
        )
    draws = _draws(len(blocks), n_resamples, np.random.default_rng(seed))
    values = np.concatenate([statistic(blocks.of_row, counts) for counts in draws])
    return Resamples(values, sites.unit.measured(size), np.bincount(blocks.of_row), level)


def repeated(block_of: Array, counts: Array) -> Iterator[Array]:
    """For each resample, the positions it holds, each as often as its block was drawn."""
    positions = np.arange(len(block_of))
    return (positions.repeat(times[block_of]) for times in counts)


def _draws(n_blocks: int, n_resamples: int, rng: np.random.Generator) -> Iterator[Array]:
    for batch in batches(n_resamples, _COUNTS_AT_ONCE // n_blocks):
        drawn = rng.integers(n_blocks, size=(batch.stop - batch.start, n_blocks))
        drawn += n_blocks * np.arange(len(drawn))[:, None]
        yield np.bincount(drawn.ravel(), minlength=drawn.size).reshape(drawn.shape)


def _grid(xy: Array, size: float) -> Blocks:
    """Squares centred on the rows' extent, so that no edge is left with a sliver."""
    low, extent = xy.min(axis=0), np.ptp(xy, axis=0)
    across = np.ceil(extent / size - 1e-9).clip(1, 1e18)
    cover = int(across[0]), int(across[1])
    return squares(xy, low - (across * size - extent) / 2, np.full(2, size), cover=cover)


def _effective(block_sizes: Array) -> float:
    """The number of equal blocks that would say as much as these."""
    return float(block_sizes.sum() ** 2 / (block_sizes**2).sum())


def _choose_size(xy: Array, statistic: Statistic) -> float:
    """The smallest size on the ladder at which neighbouring blocks don't sway it alike."""
    sizes = _ladder_sizes(xy)
    block_of = _grid(xy, sizes[0]).of_row
    left_out = statistic(block_of, 1 - np.eye(block_of.max() + 1, dtype=np.intp))
    if not np.isfinite(left_out).all():  # Too little to judge by; such quantities have no say.
        left_out = left_out[:, np.isfinite(left_out).all(axis=0)]
    n_rows = np.bincount(block_of)[:, None]
    # A row's influence: its share of the change when its block is left out.
    influence = (left_out.mean(axis=0) - left_out) * (1 / n_rows - 1 / len(xy))
    influence = (influence - (n_rows * influence).sum(axis=0) / len(xy))[block_of]
    for size, (_, limit) in zip(sizes, _LADDER, strict=True):
        blocks = _grid(xy, size)
        if all(_neighbour_z(blocks, column) <= limit for column in influence.T):
            break
    return size


def _ladder_sizes(xy: Array) -> list[float]:
    """For each rung, the largest cells that give so many blocks, or as many as there can be."""
    longest = np.ptp(xy, axis=0).max()
    sample = xy[subsample(len(xy), _SIZING_ROWS, np.random.default_rng(0))]
    sample = np.concatenate([sample, [xy.min(axis=0), xy.max(axis=0)]])  # To lay the same grid.
    sizes, n_effective = [], []
    for across in np.unique(np.geomspace(2, 1e6, 80).round()):
        block_sizes = np.bincount(_grid(sample, longest / across).of_row[:-2])
        if np.count_nonzero(block_sizes) > _MAX_JACKKNIFE:
            break
        sizes.append(longest / across)
        n_effective.append(_effective(block_sizes))
        if n_effective[-1] >= _LADDER[0][0]:
            break
    reached = np.maximum.accumulate(n_effective)
    return [sizes[reached.searchsorted(min(wanted, reached[-1]))] for wanted, _ in _LADDER]


def _neighbour_z(blocks: Blocks, influence: Array) -> float:
    """The z score of the covariance between touching blocks, which the bootstrap leaves out."""
    totals = np.bincount(blocks.of_row, influence)
    cells = np.column_stack([blocks.grid_column, blocks.grid_row])
    products = totals[KDTree(cells).query_pairs(1.5, output_type="ndarray")].prod(axis=1)
    if not products.any():
        return -np.inf
    # Totals that sum to zero have this mean product by chance.
    products += (totals**2).mean() / (len(totals) - 1)
    return float(products.sum() / (np.linalg.norm(products) or 1))
