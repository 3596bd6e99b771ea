"""The hold-outs on which the process is calibrated, weighted to resemble the domain."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import geopandas as gpd
import numpy as np

from geosample.core.arrays import Array, subsample
from geosample.core.errors import FoldError
from geosample.core.parallel import run_jobs
from geosample.domain.base import Domain
from geosample.evaluation.importance.permutation import HeldOutImportance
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


@dataclass(frozen=True, eq=False)
class Holdout:
    """One fold of a layout: `labels` has each row's fold, and `test` the held rows to predict."""

    labels: Array
    fold: int
    test: Array
    is_random: bool

    @property
    def is_training(self) -> Array:
        return self.labels != self.fold


class Holdouts:
    """Random folds, and kNNDM `folds` where the rows stand at more than one site.

    Both are of the learner's rows that have weight, and positions count those alone. Rows with the
    same code in `groups` share a fold.
    Given `importance` on those same folds, each of their fits measures it too, into `importances`.
    """

    def __init__(
        self,
        learner: Learner,
        folds: Folds | None,
        groups: Array | None,
        rng: np.random.Generator,
        importance: HeldOutImportance | None = None,
    ) -> None:
        self._learner, self._importance, self.groups = learner, importance, groups
        self.importances: dict[int, Array | FoldError] = {}
        rows = learner.weighted_rows
        self._matched = None if folds is None else rule_of(folds).labels[0]
        layouts = [] if self._matched is None else [self._matched]
        if folds is None or folds.settings.get("dealt") != AT_RANDOM:  # Else they serve as both.
            units = np.arange(len(rows)) if groups is None else groups
            layouts.insert(0, (rng.permutation(units.max() + 1) % N_FOLDS).astype(np.int8)[units])
        tested = subsample(len(rows), _TESTED_ROWS, rng)
        self.planned = [
            Holdout(labels, int(fold), tested[labels[tested] == fold], labels is layouts[0])
            for labels in layouts
            for fold in np.unique(labels[tested])
        ]

    @property
    def default_weights(self) -> Array:
        """Each group counts once, since a large polygon tells little more than a small one."""
        if self.groups is None:
            return np.ones(len(self._learner.weighted_rows))
        return 1 / np.bincount(self.groups)[self.groups]

    @property
    def description(self) -> str:
        n_random = sum(holdout.is_random for holdout in self.planned)
        n_matched = len(self.planned) - n_random
        folds = f"{n_random} random{f' and {n_matched} kNNDM' * bool(n_matched)} hold-outs"
        if self.groups is not None:
            folds += f" that keep each of {self.groups.max() + 1:,} groups of rows whole"
        return folds

    def fit(self, n_jobs: int | None, progress: bool | str) -> list[tuple[Holdout, Outcomes]]:
        """Each hold-out that the model could predict."""
        n_planned = len(self.planned)
        jobs = run_jobs(Holdouts._fit, self, range(n_planned), n_jobs=n_jobs, progress=progress)
        done, failures = [], []
        for holdout, (outcomes, importance) in zip(self.planned, list(jobs), strict=True):
            if isinstance(outcomes, str):
                failures.append(outcomes)
            else:
                done.append((holdout, outcomes))
            if importance is not None:
                self.importances[holdout.fold] = importance
        if len(done) < n_planned / 2 or not any(holdout.is_random for holdout, _ in done):
            raise FoldError(
                f"Only {len(done)} of {n_planned} hold-outs could be scored. {failures[0]}"
            )
        return done

    def _fit(self, number: int) -> tuple[Outcomes | str, Array | FoldError | None]:
        learner, holdout, rows = self._learner, self.planned[number], self._learner.weighted_rows
        try:
            fitted = learner.fit(rows[holdout.is_training], f"hold-out {number}")
            outcomes = learner.test(fitted, rows[holdout.test], f"hold-out {number}")
        except FoldError as error:
            # A cluster can take a whole class or category with it, and the user can't change these
            # folds as they could their own.
            return str(error), None
        if holdout.labels is not self._matched or self._importance is None:
            return outcomes, None
        return outcomes, self._importance.in_fold(holdout.fold, fitted)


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
    domain's distances to the data. So a row tested beside its own twin counts for next to nothing.
    They include the rows' `sampling_weights`. `counts` are the weights as numbers of rows.

    `unevenness` runs from 0, for data that resembles the domain as closely as a probability sample
    does, to 1 for data that is clearly clustered or selective.
    """

    def __init__(
        self,
        done: list[tuple[Holdout, Outcomes]],
        posteriors: Mapping[Holdout, Posterior],
        points: Points,
        sampling_weights: Array,
        places: Points,
        rng: np.random.Generator,
    ) -> None:
        data = NeighbourIndex(points.location)
        distances = [data[h.is_training.nonzero()[0]].nearest(data[h.test])[0] for h, _ in done]
        self.posterior = Posterior.join([posteriors[holdout] for holdout, _ in done])
        self.outcomes = Outcomes.join([outcomes for _, outcomes in done])
        self.is_random = np.concatenate([np.full(len(h.test), h.is_random) for h, _ in done])
        wanted = data.nearest(NeighbourIndex(places.location))[0]
        rows = np.hstack([h.test for h, _ in done])
        self.weights = _matching_weights(np.concatenate(distances), wanted, sampling_weights[rows])
        tested, self._row = np.unique(rows, return_inverse=True)
        self.n_rows = len(tested)
        self.counts = self.weights / (np.bincount(self._row, self.weights) ** 2).sum()
        imbalance = _imbalance(points[tested], sampling_weights[tested], places)
        self.unevenness = float(np.interp(imbalance, _IMBALANCE_RANGE, [0, 1]))
        self._cluster = _clusters(points.location[tested], rng)[self._row]

    def mean(self, values: Array) -> float:
        return float(self.weights @ values)

    def variance_of_mean(self, values: Array) -> float:
        """Cluster-robust, since near rows err together; but never below that of separate rows."""
        shares = self.weights * (values - self.mean(values))
        return max(float((np.bincount(g, shares) ** 2).sum()) for g in (self._cluster, self._row))


def sampling_weights(learner: Learner, has_classes: bool) -> Array | None:
    """The weights of the rows that have any, unless they only balance the classes."""
    if learner.weights is None:
        return None
    weights = learner.weights[learner.weighted_rows]
    if has_classes:
        totals = np.bincount(learner.classes[0][learner.weighted_rows], weights)
        # No real domain has classes of exactly equal area.
        if np.allclose(totals[totals > 0], totals.max(), rtol=1e-6, atol=0):
            return None
    return weights


def _matching_weights(distances: Array, wanted: Array, weights: Array) -> Array:
    """Three bands of distance, each weighted by its share of the domain.

    The first has the rows that lie nearer than almost any place, as a row beside its twin does.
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
    # Rounded, since k-means can't part rows that differ only in their last digits.
    location = (location - location.mean(axis=0)).round(5)
    n_clusters = min(_CLUSTERS, clusterers.distinct_rows(location, _CLUSTERS))
    return clusterers.kmeans(location, n_clusters, rng, n_starts=1)
