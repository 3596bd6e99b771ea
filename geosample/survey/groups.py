"""Compact groups of candidates, from each of which one point is drawn.

Any partition gives unbiased estimates. The more alike the members of a group are, the smaller the
variance is.
"""

from dataclasses import dataclass

import numpy as np
import scipy

from geosample.core.arrays import Array, members

_COARSE_ROUNDS = 4
_COARSE_ROWS_PER_GROUP = 30
_NEAREST_CENTRES = 4
_BALANCING_STEPS, _BALANCING_RATE = 6, 0.3


@dataclass(frozen=True)
class Groups:
    """A partition of the candidates. Group g is ``order[starts[g]:starts[g + 1]]``."""

    order: Array
    starts: Array

    def totals(self, values: Array) -> Array:
        return np.add.reduceat(values[self.order], self.starts[:-1])

    def draw(self, weights: Array, rng: np.random.Generator) -> Array:
        """One candidate from each group, in proportion to its weight."""
        edges = np.append(0, weights[self.order].cumsum())
        targets = rng.uniform(edges[self.starts[:-1]], edges[self.starts[1:]])
        found = np.searchsorted(edges, targets, side="right") - 1
        return self.order[found.clip(self.starts[:-1], self.starts[1:] - 1)]


def compact_groups(
    coordinates: Array, effort: Array, by_stratum: list[Array], sizes: Array
) -> Groups:
    """Split each stratum into `sizes` groups that have about equal effort."""
    groups = []
    for rows, n_groups in zip(by_stratum, sizes.tolist(), strict=True):
        own = coordinates[rows], effort[rows]
        groups += [rows[group] for group in _rounded(*own, _bisected(*own, n_groups))]
    return Groups(np.concatenate(groups), np.cumsum([0, *map(len, groups)]))


def _bisected(coordinates: Array, effort: Array, n_groups: int) -> list[Array]:
    """Groups from cutting each part across its longest axis, again and again."""
    groups, pending = [], [(np.arange(len(effort)), n_groups)]
    while pending:
        rows, n_groups = pending.pop()
        if n_groups == 1:
            groups.append(rows)
            continue
        centred = coordinates[rows]
        centred -= centred.mean(axis=0)
        axis = np.linalg.eigh(centred.T @ centred)[1][:, -1]
        # The sign of an eigenvector depends on the linear algebra library.
        rows = rows[np.argsort(centred @ (axis * np.sign(axis[np.abs(axis).argmax()])))]
        first, totals = n_groups // 2, effort[rows].cumsum()
        cut = int(np.searchsorted(totals, totals[-1] * first / n_groups + effort[rows[0]] / 2))
        cut = min(max(cut, first), len(rows) - (n_groups - first))
        pending += [(rows[:cut], first), (rows[cut:], n_groups - first)]
    return groups


def _rounded(coordinates: Array, effort: Array, groups: list[Array]) -> list[Array]:
    """The groups made more compact by k-means, with a penalty on those that grow too large."""
    if (n_groups := len(groups)) < _NEAREST_CENTRES:
        return groups
    # The first rounds move the centres, for which a few rows of each group are enough.
    few = [group[:: max(len(group) // _COARSE_ROWS_PER_GROUP, 1)] for group in groups]
    scales = [effort[a].sum() / effort[b].sum() for a, b in zip(groups, few, strict=True)]
    coarse, labels = np.concatenate(few), np.repeat(np.arange(n_groups), list(map(len, few)))
    points, weights = coordinates[coarse], effort[coarse] * np.take(scales, labels)
    penalties = np.zeros(n_groups)
    for _ in range(_COARSE_ROUNDS):
        centres, spreads, anchors = _centres(points, weights, labels)
        labels = _assigned(points, weights, centres, spreads, penalties)
        labels[anchors] = np.arange(n_groups)  # No group may become empty.
    centres, spreads, anchors = _centres(points, weights, labels)
    labels = _assigned(coordinates, effort, centres, spreads, penalties)
    labels[coarse[anchors]] = np.arange(n_groups)
    return members(labels, n_groups)


def _centres(points: Array, weights: Array, labels: Array) -> tuple[Array, Array, Array]:
    """Each group's centre, its mean squared distance from it, and its most central row."""
    totals = np.bincount(labels, weights)
    centres = np.column_stack([np.bincount(labels, weights * axis) / totals for axis in points.T])
    squares = ((points - centres[labels]) ** 2).sum(axis=1)
    order = np.lexsort([squares, labels])
    anchors = order[np.searchsorted(labels[order], np.arange(len(totals)))]
    return centres, np.bincount(labels, weights * squares) / totals, anchors


def _assigned(
    points: Array, effort: Array, centres: Array, spreads: Array, penalties: Array
) -> Array:
    """Each point's centre, by squared distance plus the centre's penalty, which is updated."""
    distances, nearest = scipy.spatial.KDTree(centres).query(points, _NEAREST_CENTRES)
    squares, rows = distances**2, np.arange(len(points))
    for _ in range(_BALANCING_STEPS):
        labels = nearest[rows, (squares + penalties[nearest]).argmin(axis=1)]
        totals = np.bincount(labels, effort, len(centres))
        penalties += _BALANCING_RATE * spreads * (totals / totals.mean() - 1).clip(max=1)
    return labels


def nearest_in_stratum(coordinates: Array, strata: Array) -> Array:
    """The position of each point's nearest other point in its stratum, or -1 if it is alone."""
    neighbors = np.full(len(strata), -1)
    for stratum in np.unique(strata):
        rows = np.flatnonzero(strata == stratum)
        if len(rows) > 1:
            two = rows[scipy.spatial.KDTree(coordinates[rows]).query(coordinates[rows], 2)[1]]
            neighbors[rows] = np.where(two[:, 0] == rows, two[:, 1], two[:, 0])
    return neighbors
