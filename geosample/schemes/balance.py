"""Assigning whole units to folds so that rows and classes are evenly distributed."""

from typing import NamedTuple

import numpy as np
import scipy

from geosample.core.arrays import Array, subsample

_CANDIDATES = 160
_MAX_COVER_STEPS = 12_000
_MANY_CLASSES = 50
# Penalties: an empty fold is worse than a missing class, which is worse than any imbalance.
_MISSING_CLASS = 1e4
_EMPTY_FOLD = 1e8


class _Effort(NamedTuple):
    restarts: int
    steps: int  # Per descent.
    cover_patience: int  # The steps without progress after which `cover_classes` stops.


_FULL_EFFORT = _Effort(8, 400, 1_000)
# With many classes each step costs more, and a longer search fills few more gaps.
_REDUCED_EFFORT = _Effort(2, 120, 100)


def assign_in_turn(order: Array, shares: Array, rng: np.random.Generator) -> Array:
    """The fold of each unit, when folds take turns to receive the units in `order`."""
    interval = shares.sum() / shares
    turns = np.ceil(len(order) / interval).astype(int) + 1
    folds = np.repeat(np.arange(len(shares)), turns)
    rounds = np.arange(len(folds)) - np.repeat(turns.cumsum() - turns, turns)
    offset = rng.random(len(shares))[folds]
    # Every fold gets one unit before any gets a second, so that none stays empty.
    when = np.where(rounds == 0, offset - 1, (rounds + offset) * interval[folds])
    fold_of = np.empty(len(order), dtype=np.intp)
    fold_of[order] = folds[np.argsort(when, kind="stable")[: len(order)]]
    return fold_of


def balance(counts: Array, shares: Array, rng: np.random.Generator) -> Array:
    """Each unit's fold, given the units' row counts by class.

    The first goal is to have every class in as many folds as possible. The second is to minimise
    the squared differences between each fold's share of each class and its target share, so a rare
    class counts as much as a common one. The search is limited by a number of steps, not by time,
    so it is reproducible.
    """
    effort = _REDUCED_EFFORT if counts.shape[1] > _MANY_CLASSES else _FULL_EFFORT
    search = _Search(counts, shares, rng, effort.steps)
    restarts = effort.restarts if len(counts) <= _CANDIDATES else max(effort.restarts // 4, 1)
    best = min((search.descend(search.start()) for _ in range(restarts)), key=search.cost)
    n_missing = (search.totals(search.present, best) == 0).sum()
    if n_missing > np.maximum(len(shares) - (counts > 0).sum(axis=0), 0).sum():
        covering = cover_classes(counts > 0, best, len(shares), effort.cover_patience)
        best = min(best, search.descend(covering), key=search.cost)
    return best


class _Search:
    """Steepest descent over swaps of two units and moves of one."""

    def __init__(self, counts: Array, shares: Array, rng: np.random.Generator, steps: int) -> None:
        # The row count is treated as one more class, which keeps folds similar in size.
        self.counts = np.column_stack([counts, counts.sum(axis=1)])
        self.parts = self.counts / self.counts.sum(axis=0).clip(min=1)
        self.present = (self.counts > 0).astype(float)
        self.penalties = np.append(np.full(counts.shape[1], _MISSING_CLASS), _EMPTY_FOLD)
        self.shares = shares / shares.sum()
        self.rng, self.steps = rng, steps

    def start(self) -> Array:
        """An initial assignment that spreads similar units over the folds, large ones first."""
        noisy_sizes = self.parts.max(axis=1) * self.rng.uniform(0.5, 1, len(self.parts))
        if len(self.shares) == 2 and len(self.parts) <= _CANDIDATES:
            # Swaps are enough for two folds, and a sorted start would make the results less varied.
            return assign_in_turn(self.rng.permutation(len(noisy_sizes)), self.shares, self.rng)
        order = np.lexsort((-noisy_sizes, self.parts[:, :-1].argmax(axis=1)))
        return assign_in_turn(order, self.shares, self.rng)

    def totals(self, values: Array, fold_of: Array) -> Array:
        units, shape = np.arange(len(fold_of)), (len(self.shares), len(fold_of))
        return scipy.sparse.csr_array((np.ones(len(units)), (fold_of, units)), shape) @ values

    def cost(self, fold_of: Array) -> tuple[float, float]:
        lacking = (self.totals(self.present, fold_of) == 0) @ self.penalties
        excess = self.totals(self.parts, fold_of) - self.shares[:, None]
        return float(lacking.sum()), float((excess**2).sum())

    def descend(self, fold_of: Array) -> Array:
        excess = self.totals(self.parts, fold_of) - self.shares[:, None]
        unit_counts = self.totals(self.present, fold_of)
        half_row = 0.5 / self.counts.sum(axis=0).clip(min=1)
        patience = 1 if len(fold_of) <= _CANDIDATES else 6
        for _ in range(self.steps):
            if not patience or ((np.abs(excess) <= half_row).all() and unit_counts.all()):
                break
            moves = self._best_moves(fold_of, excess, unit_counts)
            patience -= not moves
            for unit, fold in moves:
                for totals, values in ((excess, self.parts), (unit_counts, self.present)):
                    totals[fold_of[unit]] -= values[unit]
                    totals[fold] += values[unit]
                fold_of[unit] = fold
        return fold_of

    def _best_moves(
        self, fold_of: Array, excess: Array, unit_counts: Array
    ) -> list[tuple[int, int]]:
        """The best improving swap for as many separate pairs of folds as have one."""
        units = subsample(len(fold_of), _CANDIDATES, self.rng)
        # An empty placeholder unit in each fold turns a move into a swap.
        placeholders = subsample(len(self.shares), _CANDIDATES // 4, self.rng)
        folds = np.append(fold_of[units], placeholders)
        empty = np.zeros((len(placeholders), self.parts.shape[1]))
        parts = np.vstack([self.parts[units], empty])
        # change[i, j] is the change in the cost of the fold of i, if i is replaced by j.
        own, squares = excess[folds], (parts**2).sum(axis=1)
        change = 2 * (own - parts) @ parts.T + squares
        change += (squares - 2 * (own * parts).sum(axis=1))[:, None]
        # Only a class with at most one unit in some fold can become missing, or stop being so.
        rare = (unit_counts <= 1).any(axis=0)
        present, held, penalties = (
            parts[:, rare] > 0,
            unit_counts[:, rare][folds],
            self.penalties[rare],
        )
        sole = (held == 1) * present * penalties
        lost = sole.sum(axis=1)[:, None] - (sole + (held == 0) * penalties) @ present.T
        change = (change + change.T) + (lost + lost.T)
        change[folds[:, None] == folds] = 0
        partner, gain = change.argmin(axis=1), change.min(axis=1)
        moves = []
        busy: set[int] = set()
        for i in np.argsort(gain)[: (gain < -1e-15).sum()].tolist():
            j = partner[i]
            if busy.isdisjoint((folds[i], folds[j])):
                busy.update((folds[i], folds[j]))
                moves += [(units[a], folds[b]) for a, b in ((i, j), (j, i)) if a < len(units)]
        return moves


def cover_classes(present: Array, fold_of: Array, n_folds: int, patience: int) -> Array:
    """Move units into the folds that lack their classes. A failure raises that class's weight."""
    rng = np.random.default_rng(0)  # The start is random already.
    fold_of, best = fold_of.copy(), fold_of.copy()
    units_with = [column.nonzero()[0] for column in present.T]
    unit_counts = np.array([present[fold_of == fold].sum(axis=0) for fold in range(n_folds)])
    sizes, weights = np.bincount(fold_of, minlength=n_folds), np.ones_like(unit_counts)
    fewest, last_progress = (unit_counts == 0).sum(), 0
    for step in range(min(_MAX_COVER_STEPS, 10**8 // unit_counts.size)):
        fillable = np.flatnonzero((unit_counts == 0) & (unit_counts.max(axis=0) > 1))
        if not len(fillable) or step - last_progress > patience:
            break
        fold, lacking = divmod(fillable[rng.integers(len(fillable))], present.shape[1])
        units = units_with[lacking][subsample(len(units_with[lacking]), _CANDIDATES // 4, rng)]
        current_folds = fold_of[units]
        lost = weights[current_folds] * (unit_counts[current_folds] == 1)
        benefit = weights[fold] * (unit_counts[fold] == 0) - lost
        gains = np.where(sizes[current_folds] > 1, (benefit * present[units]).sum(axis=1), -1)
        if gains.max() <= 0:
            weights[fold, lacking] += 1
        if gains.max() < 0:
            continue
        unit = units[gains.argmax()]
        for place, change in ((fold_of[unit], -1), (fold, 1)):
            unit_counts[place] += change * present[unit]
            sizes[place] += change
        fold_of[unit] = fold
        if (n_gaps := (unit_counts == 0).sum()) < fewest:
            fewest, best, last_progress = n_gaps, fold_of.copy(), step
    return best
