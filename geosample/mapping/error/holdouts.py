"""The hold-outs on which the process is calibrated, weighted to resemble the domain."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import geopandas as gpd
import numpy as np

from geosample.core.aliases import Progress
from geosample.core.arrays import Array, dense_codes, subsample
from geosample.core.errors import FoldError
from geosample.core.parallel import run_jobs
from geosample.domain.base import Domain
from geosample.folds.folds import Folds, rule_of
from geosample.mapping.error.kriging import Posterior
from geosample.mapping.error.scaling import Points
from geosample.models.learner import Learner
from geosample.models.outcomes import Outcomes
from geosample.schemes import clusterers
from geosample.schemes.knndm import AT_RANDOM, spatial_knndm_cv
from geosample.space.neighbours import NeighbourIndex
from geosample.space.sites import Sites

N_FOLDS = 5
_TESTED_ROWS = 10_000
_NEAREST_SHARE = 0.02
# The imbalance averages 1 in probability samples, and is seldom above the second of these values.
_IMBALANCE_RANGE = (1.5, 4.0)
_CLUSTERS = 30
_LARGEST_ROUNDING = 0.1  # As a share of the weight.
_BEYOND_ANY_RANGE = 1e4  # In units of the spread of the data.


@dataclass(frozen=True, eq=False)
class Holdout:
    """One fold. Positions count only the rows that have weight.

    `test` are the held-out rows that are predicted. `outcomes` is None if the model failed.
    """

    is_training: Array
    test: Array
    is_random: bool
    outcomes: Outcomes | None = None


@dataclass(frozen=True, eq=False)
class Holdouts:
    """The model's predictions in random folds and kNNDM folds, which keep `groups` whole."""

    folds: list[Holdout]
    groups: Array | None

    @property
    def scored(self) -> list[tuple[Holdout, Outcomes]]:
        return [(fold, fold.outcomes) for fold in self.folds if fold.outcomes is not None]

    @property
    def n_failed(self) -> int:
        return len(self.folds) - len(self.scored)

    @property
    def default_weights(self) -> Array:
        """Each group counts once, since a large polygon tells little more than a small one."""
        if self.groups is None:
            return np.ones(len(self.folds[0].is_training))
        return 1 / np.bincount(self.groups)[self.groups]

    @property
    def description(self) -> str:
        n_random = sum(holdout.is_random for holdout in self.folds)
        n_matched = len(self.folds) - n_random
        folds = f"{n_random} random{f' and {n_matched} kNNDM' * bool(n_matched)} hold-outs"
        if self.groups is not None:
            folds += f" that keep each of {self.groups.max() + 1:,} groups of rows whole"
        return folds


def fit_holdouts(
    learner: Learner,
    matched: Folds | None,
    groups: Array | None,
    seed: int,
    n_jobs: int | None,
    progress: Progress,
) -> Holdouts:
    """Fit the model in random folds and in the `matched` folds."""
    rng, n_rows = np.random.default_rng(seed), len(learner.weighted_rows)
    layouts = [] if matched is None else [rule_of(matched).labels[0]]
    if matched is None or matched.settings.get("dealt") != AT_RANDOM:  # Otherwise they are both.
        layouts.insert(0, random_folds(learner, groups, rng))
    tested = subsample(n_rows, _TESTED_ROWS, rng)
    planned = [
        Holdout(labels != fold, tested[labels[tested] == fold], labels is layouts[0])
        for labels in layouts
        for fold in np.unique(labels[tested])
    ]

    folds, failures = [], []
    answers = run_jobs(_fit, learner, list(enumerate(planned)), n_jobs=n_jobs, progress=progress)
    for holdout, outcomes in zip(planned, list(answers), strict=True):
        if isinstance(outcomes, str):
            failures.append(outcomes)
        folds.append(holdout if isinstance(outcomes, str) else replace(holdout, outcomes=outcomes))
    holdouts = Holdouts(folds, _of_weighted_rows(groups, learner))
    if len(failures) > len(folds) / 2 or not any(fold.is_random for fold, _ in holdouts.scored):
        raise FoldError(
            f"Only {len(holdouts.scored)} of {len(folds)} hold-outs could be scored. {failures[0]}"
        )
    return holdouts


def random_folds(learner: Learner, groups: Array | None, rng: np.random.Generator) -> Array:
    """A fold for each row that has weight. The rows of a group share one."""
    groups = _of_weighted_rows(groups, learner)
    units = np.arange(len(learner.weighted_rows)) if groups is None else groups
    return (rng.permutation(units.max() + 1) % N_FOLDS)[units]


def _fit(learner: Learner, job: tuple[int, Holdout]) -> Outcomes | str:
    number, holdout = job
    rows, where = learner.weighted_rows, f"hold-out {number}"
    try:
        fitted = learner.fit(rows[holdout.is_training], where)
        return learner.test(fitted, rows[holdout.test], where)
    except FoldError as error:
        # A cluster can contain a whole class or category, and the user cannot change these folds.
        return str(error)


def _of_weighted_rows(groups: Array | None, learner: Learner) -> Array | None:
    return None if groups is None else dense_codes(groups[learner.weighted_rows])[1]


def fold_sizes(groups: Array | None) -> dict[str, Any]:
    """kNNDM's options for so many groups, with room in a fold for the largest."""
    if groups is None:
        return {"n_splits": N_FOLDS}
    sizes = np.bincount(groups)
    if len(sizes) == 1:
        raise FoldError("group has only one value, so no rows can be held out. Use smaller groups.")
    n_splits = min(N_FOLDS, len(sizes))
    room = sizes.max() / len(groups) + max(0.25, 1 / n_splits)
    return {"n_splits": n_splits, "max_fold": float(np.clip(room, 0.5, 1).round(2))}


def matched_folds(
    learner: Learner, sites: Sites, groups: Array | None, domain: Domain, seed: int
) -> Folds | None:
    """kNNDM folds of the centroids of the rows that have weight; None if all share one site."""
    groups = _of_weighted_rows(groups, learner)
    xy, options = sites.xy[learner.weighted_rows], fold_sizes(groups)
    options["n_splits"] = min(options["n_splits"], clusterers.distinct_rows(xy, N_FOLDS))
    if options["n_splits"] == 1:
        return None
    centres = gpd.GeoSeries.from_xy(*xy.T, crs=sites.crs)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # About folds that the user never sees.
        return spatial_knndm_cv(centres, domain, group=groups, random_state=seed, **options)


class CalibrationRows:
    """The model's `outcomes` and the process's `posterior` on rows that neither saw.

    `weights` sum to one, and make the rows' distances to their training rows resemble the
    domain's distances to the data. So a row whose place is also in the training rows has almost no
    weight. They include the `sampling_weights`. `counts` are the weights as numbers of rows.

    `unevenness` runs from 0, for data that resembles the domain as closely as a probability sample
    does, to 1 for data that is clearly clustered or selective.
    """

    # A ratio that lies this many standard errors from 1 is shrunk halfway. Fitted on landscapes.
    halfway_errors = 5.0

    def __init__(
        self,
        done: list[tuple[Holdout, Outcomes]],
        posteriors: Mapping[Holdout, Posterior],
        points: Points,
        sampling_weights: Array,
        places: Points,
        is_changed: Array,
        rng: np.random.Generator,
    ) -> None:
        data = NeighbourIndex(points.location)
        distances = [data[h.is_training.nonzero()[0]].nearest(data[h.test])[0] for h, _ in done]
        self.posterior = Posterior.join([posteriors[holdout] for holdout, _ in done])
        self.outcomes = Outcomes.join([outcomes for _, outcomes in done])
        self.is_random = np.concatenate([np.full(len(h.test), h.is_random) for h, _ in done])
        evidence = NeighbourIndex(set_apart(points.location, is_changed, is_earlier=True))
        wanted = evidence.nearest(NeighbourIndex(places.location))[0]
        rows = np.hstack([h.test for h, _ in done])
        self.weights = _matching_weights(np.concatenate(distances), wanted, sampling_weights[rows])
        tested, self._row = np.unique(rows, return_inverse=True)
        self.n_rows = len(tested)
        self.counts = self.weights / (np.bincount(self._row, self.weights) ** 2).sum()
        imbalance = _imbalance(points[tested], sampling_weights[tested], places)
        unevenness = np.interp(imbalance, _IMBALANCE_RANGE, [0, 1])
        self.unevenness = float(max(unevenness, is_changed.mean()))
        self._cluster = _clusters(points.location[tested], rng)[self._row]

    def mean(self, values: Array) -> float:
        return float(self.weights @ values)

    def variance_of_mean(self, values: Array) -> float:
        """Cluster-robust, since nearby rows have similar errors; at least that of single rows."""
        shares = self.weights * (values - self.mean(values))
        return max(float((np.bincount(g, shares) ** 2).sum()) for g in (self._cluster, self._row))

    def loss_ratio(self, actual: Array, expected: Array, shrinkage: float) -> float:
        """The ratio of the actual to the expected mean loss, shrunk towards 1 where it is noisy.

        `shrinkage` is the largest share of its logarithm that is removed.
        """
        real, modelled = self.mean(actual), self.mean(expected)
        if not real or not modelled:
            return float(real > 0)
        log_ratio = np.log(real / modelled)
        noise = self.halfway_errors**2 * self.variance_of_mean(actual / real - expected / modelled)
        return float(np.exp(log_ratio * (1 - shrinkage * noise / (noise + log_ratio**2 or 1.0))))


def set_apart(location: Array, is_changed: Array, *, is_earlier: bool) -> Array:
    """The changed locations, moved together beyond the range of any spatial correlation.

    Their earlier and their present state move in opposite directions. A changed row thus still
    informs the effect of the features, but no longer that of location.
    """
    moved = location.copy()
    moved[is_changed, 0] += _BEYOND_ANY_RANGE if is_earlier else -_BEYOND_ANY_RANGE
    return moved


def sampling_weights(learner: Learner, has_classes: bool) -> Array | None:
    """The weights of the rows that have any, unless they only balance the classes."""
    if learner.weights is None:
        return None
    weights = learner.weights[learner.weighted_rows]
    is_balancing = has_classes and _balances(weights, learner.classes[0][learner.weighted_rows])
    return None if is_balancing else weights


def _balances(weights: Array, classes: Array) -> bool:
    """Whether all classes have the same total, which their real areas hardly ever have."""
    codes = dense_codes(classes)[1]
    totals, sizes = np.bincount(codes, weights), np.bincount(codes)
    slack = 1e-6 * totals
    if np.allclose(weights, (totals / sizes)[codes], atol=0):
        slack += sizes * _rounding_error(totals / sizes)
    return bool((totals - slack).max() <= (totals + slack).min())


def _rounding_error(weights: Array) -> Array:
    """Half a unit of each weight's last decimal. A whole number counts as having one decimal."""
    errors = np.zeros(len(weights))
    for decimals in range(6, 0, -1):
        errors[np.isclose(weights, weights.round(decimals), 1e-7, 0)] = 0.5 * 10.0**-decimals
    return np.minimum(errors, _LARGEST_ROUNDING * weights)


def _matching_weights(distances: Array, wanted: Array, weights: Array) -> Array:
    """Three bands of distance, each weighted by its share of the domain.

    The first has the rows that are nearer than almost any place, such as repeated visits.
    """
    edges = np.sort([np.quantile(wanted, _NEAREST_SHARE), np.median(distances)])
    band = np.searchsorted(edges, distances)
    # Places beyond the farthest held row count towards its band.
    wanted_band = np.searchsorted(edges, wanted.clip(max=distances.max()))
    shares = np.bincount(wanted_band, minlength=3) + 1.0
    weights = weights * shares[band] / np.bincount(band, weights)[band]
    return weights / weights.sum()


def _imbalance(points: Points, weights: Array, places: Points) -> float:
    """The mean squared z-score of the gaps between the data's and the domain's means.

    Both the features and the coordinates are compared.
    """
    own, wanted = (np.hstack([part.features, part.location]) for part in (points, places))
    weights = weights / weights.sum()
    gaps = weights @ own - wanted.mean(axis=0)
    variances = wanted.var(axis=0) * (weights @ weights + 1 / len(wanted))
    return float(np.mean(gaps**2 / (variances + 1e-12)))


def _clusters(location: Array, rng: np.random.Generator) -> Array:
    # Rounded, since k-means cannot separate rows that differ only in their last digits.
    location = (location - location.mean(axis=0)).round(5)
    n_clusters = min(_CLUSTERS, clusterers.distinct_rows(location, _CLUSTERS))
    return clusterers.kmeans(location, n_clusters, rng, n_starts=1)
