"""The hold-outs on which the process is calibrated, weighted to resemble the domain."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass

import geopandas as gpd
import numpy as np

from geosample.core.arrays import Array, subsample
from geosample.core.errors import FoldError
from geosample.core.parallel import run_jobs
from geosample.domain.base import Domain
from geosample.evaluation.importance.permutation import HeldOutImportance
from geosample.evaluation.learner import Learner
from geosample.evaluation.outcomes import Outcomes
from geosample.folds.folds import Folds, rule_of
from geosample.mapping.error.kriging import Posterior
from geosample.mapping.error.scaling import Points
from geosample.schemes import clusterers
from geosample.schemes.knndm import AT_RANDOM, spatial_knndm_cv
from geosample.space.neighbours import NeighbourIndex
from geosample.space.sites import Sites

N_FOLDS = 5
_TESTED_ROWS = 10_000
_DISTANCE_BANDS = 4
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

    Both are of the learner's rows that have weight, and positions count those alone.
    Given `importance` on those same folds, each of their fits measures it too, into `importances`.
    """

    def __init__(
        self,
        learner: Learner,
        folds: Folds | None,
        rng: np.random.Generator,
        importance: HeldOutImportance | None = None,
    ) -> None:
        self._learner, self._importance = learner, importance
        self.importances: dict[int, Array | FoldError] = {}
        rows = learner.weighted_rows
        self._matched = None if folds is None else rule_of(folds).labels[0]
        layouts = [] if self._matched is None else [self._matched]
        if folds is None or folds.settings.get("dealt") != AT_RANDOM:  # Else they serve as both.
            layouts.insert(0, (rng.permutation(len(rows)) % N_FOLDS).astype(np.int8))
        tested = subsample(len(rows), _TESTED_ROWS, rng)
        self.planned = [
            Holdout(labels, int(fold), tested[labels[tested] == fold], labels is layouts[0])
            for labels in layouts
            for fold in np.unique(labels[tested])
        ]

    @property
    def description(self) -> str:
        n_random = sum(holdout.is_random for holdout in self.planned)
        n_matched = len(self.planned) - n_random
        return f"{n_random} random{f' and {n_matched} kNNDM' * bool(n_matched)} hold-outs"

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


def matched_folds(learner: Learner, sites: Sites, domain: Domain, seed: int) -> Folds | None:
    """kNNDM folds of the centroids of the rows that have weight; None if all share one site."""
    xy = sites.xy[learner.weighted_rows]
    if (n_folds := min(N_FOLDS, clusterers.distinct_rows(xy, N_FOLDS))) == 1:
        return None
    centres = gpd.GeoSeries.from_xy(*xy.T, crs=sites.crs)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # About folds that the user never sees.
        return spatial_knndm_cv(centres, domain, n_splits=n_folds, random_state=seed)


class HeldOut:
    """The model's `outcomes` and the process's `posterior` on rows that neither saw.

    `weights` sum to one, and make the rows' distances to their training rows resemble the
    domain's distances to the data. So a row tested beside its own twin counts for next to nothing.
    """

    def __init__(
        self,
        done: list[tuple[Holdout, Outcomes]],
        posteriors: Mapping[Holdout, Posterior],
        points: Points,
        places: Points,
        rng: np.random.Generator,
    ) -> None:
        data = NeighbourIndex(points.location)
        distances = [data[h.is_training.nonzero()[0]].nearest(data[h.test])[0] for h, _ in done]
        self.posterior = Posterior.join([posteriors[holdout] for holdout, _ in done])
        self.outcomes = Outcomes.join([outcomes for _, outcomes in done])
        self.is_random = np.concatenate([np.full(len(h.test), h.is_random) for h, _ in done])
        wanted = data.nearest(NeighbourIndex(places.location))[0]
        self.weights = _matching_weights(np.concatenate(distances), wanted)
        tested, self._row = np.unique(np.hstack([h.test for h, _ in done]), return_inverse=True)
        self.n_rows = len(tested)
        self._cluster = _clusters(points.location[tested], rng)[self._row]

    def mean(self, values: Array) -> float:
        return float(self.weights @ values)

    def variance_of_mean(self, values: Array) -> float:
        """Cluster-robust, since near rows err together; but never below that of separate rows."""
        shares = self.weights * (values - self.mean(values))
        return max(float((np.bincount(g, shares) ** 2).sum()) for g in (self._cluster, self._row))


def _matching_weights(distances: Array, wanted: Array) -> Array:
    edges = np.quantile(distances, np.arange(1, _DISTANCE_BANDS) / _DISTANCE_BANDS)
    band = np.searchsorted(edges, distances)
    # Places beyond the farthest held row count towards its band.
    wanted_band = np.searchsorted(edges, wanted.clip(max=distances.max()))
    shares = np.bincount(wanted_band, minlength=_DISTANCE_BANDS) + 1.0
    weights = shares[band] / np.bincount(band)[band]
    return weights / weights.sum()


def _clusters(location: Array, rng: np.random.Generator) -> Array:
    # Rounded, since k-means can't part rows that differ only in their last digits.
    location = (location - location.mean(axis=0)).round(5)
    n_clusters = min(_CLUSTERS, clusterers.distinct_rows(location, _CLUSTERS))
    return clusterers.kmeans(location, n_clusters, rng, n_starts=1)
