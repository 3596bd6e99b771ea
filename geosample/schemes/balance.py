"""Assigning whole units to folds so that rows and classes come out even."""

import numpy as np
import scipy

from geosample.core.arrays import Array, subsample

_CANDIDATES = 160
_RESTARTS = 8
_MAX_STEPS = 400
_MAX_COVER_STEPS = 12_000
# An integer programme's node limit doesn't bound its work at the root, so only small ones are set.
_MAX_PLACEMENTS = 5_000
_MAX_COVERINGS = 100
_MAX_PROGRAMME = 40_000
# No gain in evenness is worth a class missing from a fold, nor any class worth an empty fold.
_MISSING_CLASS = 1e4
_EMPTY_FOLD = 1e8


def deal(order: Array, shares: Array, rng: np.random.Generator) -> Array:
    """Each unit's fold, when units are dealt like cards in `order`, by the folds' shares."""
    pace = shares.sum() / shares
    turns = np.ceil(len(order) / pace).astype(int) + 1
    folds = np.repeat(np.arange(len(shares)), turns)
    rounds = np.arange(len(folds)) - np.repeat(turns.cumsum() - turns, turns)
    seat = rng.random(len(shares))[folds]
    # Every fold is served once before any is served twice, so none stays empty.
    when = np.where(rounds == 0, seat - 1, (rounds + seat) * pace[folds])
    fold_of = np.empty(len(order), dtype=np.intp)
    fold_of[order] = folds[np.argsort(when, kind="stable")[: len(order)]]
    return fold_of


def balance(counts: Array, shares: Array, rng: np.random.Generator) -> Array:
    """Each unit's fold, given the units' row counts by class.

    Minimises the squared gaps between each fold's share of each class and its due, so a rare
    class counts as much as a common one. First of all, it puts every class in as many folds as
    it can: a search that is bounded by counts of steps, never by the clock.
    """
    search = _Search(counts, shares, rng)
    restarts = _RESTARTS if len(counts) <= _CANDIDATES else 2
    best = min((search.descend(search.start()) for _ in range(restarts)), key=search.cost)
    if search.gaps(best) > np.maximum(len(shares) - (counts > 0).sum(axis=0), 0).sum():
        covering = search.descend(_cover(counts > 0, best, len(shares)))
        best = min(best, covering, key=search.cost)
    return best


class _Search:
    """Steepest descent over swaps of two units and moves of one."""

    def __init__(self, counts: Array, shares: Array, rng: np.random.Generator) -> None:
        # The row count rides along as one more class, to keep folds alike in size and never empty.
        self.counts = np.column_stack([counts, counts.sum(axis=1)])
        self.parts = self.counts / self.counts.sum(axis=0).clip(min=1)
        self.present = (self.counts > 0).astype(float)
        self.penalties = np.append(np.full(counts.shape[1], _MISSING_CLASS), _EMPTY_FOLD)
        self.shares = shares / shares.sum()
        self.rng = rng

    def start(self) -> Array:
        """Like units dealt one after another, roughly from the largest down."""
        blurred = self.parts.max(axis=1) * self.rng.uniform(0.5, 1, len(self.parts))
        if len(self.shares) == 2 and len(self.parts) <= _CANDIDATES:
            # Between two folds swaps do all the work, and a sorted start would limit the variety.
            return deal(self.rng.permutation(len(blurred)), self.shares, self.rng)
        order = np.lexsort((-blurred, self.parts[:, :-1].argmax(axis=1)))
        return deal(order, self.shares, self.rng)

    def totals(self, values: Array, fold_of: Array) -> Array:
        return np.column_stack([np.bincount(fold_of, v, len(self.shares)) for v in values.T])

    def gaps(self, fold_of: Array) -> int:
        return int((self.totals(self.present, fold_of) == 0).sum())

    def cost(self, fold_of: Array) -> tuple[float, float]:
        lacking = (self.totals(self.present, fold_of) == 0) @ self.penalties
        excess = self.totals(self.parts, fold_of) - self.shares[:, None]
        return float(lacking.sum()), float((excess**2).sum())

    def descend(self, fold_of: Array) -> Array:
        excess = self.totals(self.parts, fold_of) - self.shares[:, None]
        holders = self.totals(self.present, fold_of)
        half_row = 0.5 / self.counts.sum(axis=0).clip(min=1)
        patience = 1 if len(fold_of) <= _CANDIDATES else 6
        for _ in range(_MAX_STEPS):
            if not patience or ((np.abs(excess) <= half_row).all() and holders.all()):
                break
            moves = self._best_moves(fold_of, excess, holders)
            patience -= not moves
            for unit, fold in moves:
                for totals, values in ((excess, self.parts), (holders, self.present)):
                    totals[fold_of[unit]] -= values[unit]
                    totals[fold] += values[unit]
                fold_of[unit] = fold
        return fold_of

    def _best_moves(self, fold_of: Array, excess: Array, holders: Array) -> list[tuple[int, int]]:
        """The best improving swap for as many separate pairs of folds as have one."""
        units = subsample(len(fold_of), _CANDIDATES, self.rng)
        # A blank in each fold turns a move into a swap.
        blanks = subsample(len(self.shares), _CANDIDATES // 4, self.rng)
        folds = np.append(fold_of[units], blanks)
        padding = ((0, len(blanks)), (0, 0))
        parts, present = np.pad(self.parts[units], padding), np.pad(self.present[units], padding)
        # change[i, j] is what the fold of i gains in cost by giving i away for j.
        own, held = excess[folds], holders[folds]
        squares = (parts**2).sum(axis=1)
        change = (
            2 * (own - parts) @ parts.T + squares + (squares - 2 * (own * parts).sum(1))[:, None]
        )
        sole = (held == 1) * present * self.penalties
        lost = sole.sum(axis=1)[:, None] - (sole + (held == 0) * self.penalties) @ present.T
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


def _fill_gaps(present: Array, fold_of: Array, n_folds: int) -> Array:
    """Move units into the folds that lack their classes. A gap weighs more each time it resists."""
    rng = np.random.default_rng(0)  # The start is random already.
    fold_of, best = fold_of.copy(), fold_of.copy()
    carriers = [column.nonzero()[0] for column in present.T]
    holders = np.array([present[fold_of == fold].sum(axis=0) for fold in range(n_folds)])
    sizes, weights = np.bincount(fold_of, minlength=n_folds), np.ones_like(holders)
    fewest = (holders == 0).sum()
    for _ in range(min(_MAX_COVER_STEPS, 10**8 // holders.size)):
        fillable = np.flatnonzero((holders == 0) & (holders.max(axis=0) > 1))
        if not len(fillable):
            break
        fold, lacking = divmod(fillable[rng.integers(len(fillable))], present.shape[1])
        units = carriers[lacking][subsample(len(carriers[lacking]), _CANDIDATES // 4, rng)]
        homes = fold_of[units]
        worth = weights[fold] * (holders[fold] == 0) - weights[homes] * (holders[homes] == 1)
        gains = np.where(sizes[homes] > 1, (worth * present[units]).sum(axis=1), -1)
        if gains.max() <= 0:
            weights[fold, lacking] += 1
        if gains.max() < 0:
            continue
        unit = units[gains.argmax()]
        for place, change in ((fold_of[unit], -1), (fold, 1)):
            holders[place] += change * present[unit]
            sizes[place] += change
        fold_of[unit] = fold
        if (n_gaps := (holders == 0).sum()) < fewest:
            fewest, best = n_gaps, fold_of.copy()
    return best


def _cover(present: Array, fold_of: Array, n_folds: int) -> Array:
    """An assignment that leaves few classes out of folds: by integer programming, if that is small.

    Units that hold the same classes are alike here, which keeps the programme small.
    """
    kinds, kind_of, supply = np.unique(present, axis=0, return_inverse=True, return_counts=True)
    n_placed, n_covered = len(kinds) * n_folds, present.shape[1] * n_folds
    if (
        n_placed > _MAX_PLACEMENTS
        or n_covered > _MAX_COVERINGS
        or n_placed * n_covered > _MAX_PROGRAMME
    ):
        return _fill_gaps(present, fold_of, n_folds)
    each_fold = scipy.sparse.eye_array(n_folds)
    # Variables: whether a fold gets a unit of each kind, then whether it holds each class.
    matrix = scipy.sparse.block_array(
        [
            [scipy.sparse.kron(scipy.sparse.eye_array(len(kinds)), np.ones((1, n_folds))), None],
            [
                -scipy.sparse.kron(kinds.T.astype(float), each_fold),
                scipy.sparse.eye_array(n_covered),
            ],
            [-scipy.sparse.kron(np.ones((1, len(kinds))), each_fold), None],
        ]
    )
    limits = np.concatenate([supply, np.zeros(n_covered), -np.ones(n_folds)])
    solution = scipy.optimize.milp(
        np.append(np.zeros(n_placed), -np.ones(n_covered)),
        constraints=scipy.optimize.LinearConstraint(matrix, ub=limits),
        integrality=np.ones(n_placed + n_covered),
        bounds=scipy.optimize.Bounds(0, 1),
        options={"node_limit": 200},
    )
    fold_of = fold_of.copy()
    if solution.x is not None:
        for kind, placed in enumerate(solution.x[:n_placed].reshape(-1, n_folds) > 0.5):
            fold_of[(kind_of.ravel() == kind).nonzero()[0][: placed.sum()]] = placed.nonzero()[0]
    return fold_of
