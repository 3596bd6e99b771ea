"""The hold-outs on which the process is calibrated, weighted to resemble the domain."""

import warnings
from dataclasses import dataclass

import geopandas as gpd
import numpy as np

from geosample.core.arrays import Array, subsample
from geosample.core.errors import FoldError
from geosample.core.parallel import run_jobs
from geosample.evaluation.learner import Learner
from geosample.evaluation.outcomes import Outcomes
from geosample.mapping.error.kriging import GaussianProcess, Posterior
from geosample.mapping.error.scaling import Points
from geosample.schemes import clusterers
from geosample.schemes.knndm import spatial_knndm_cv
from geosample.space.neighbours import NeighbourIndex
from geosample.space.sites import Sites

_FOLDS = 5
_TESTED_ROWS = 10_000
_DISTANCE_BANDS = 4
_CLUSTERS = 30


@dataclass(frozen=True)
class Holdout:
    """One fold of a layout: `labels` has each row's fold, and `test` the held rows to predict."""

    labels: Array
    fold: int
    test: Array
    is_random: bool

    @property
    def is_training(self) -> Array:
        return self.labels != self.fold


def plan_holdouts(sites: Sites, domain_xy: Array, rng: np.random.Generator) -> list[Holdout]:
    """Random folds, and kNNDM folds where the rows stand at more than one site."""
    layouts = [(rng.permutation(len(sites)) % _FOLDS).astype(np.int8)]
    if (n_folds := min(_FOLDS, clusterers.distinct_rows(sites.xy, _FOLDS))) > 1:
        rows, places = (
            gpd.GeoDataFrame(geometry=gpd.points_from_xy(*xy.T), crs=sites.crs)
            for xy in (sites.xy, domain_xy)
        )
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)  # About folds that the user never sees.
            folds = spatial_knndm_cv(rows, places, n_splits=n_folds, random_state=rng)
        layouts.append(np.empty_like(layouts[0]))
        for fold, (_, test) in enumerate(folds.split()):
            layouts[1][test] = fold
    tested = subsample(len(sites), _TESTED_ROWS, rng)
    return [
        Holdout(labels, fold, tested[labels[tested] == fold], labels is layouts[0])
        for labels in layouts
        for fold in np.unique(labels[tested])
    ]


def fit_holdouts(
    learner: Learner, holdouts: list[Holdout], n_jobs: int | None, progress: bool | str
) -> list[tuple[Holdout, Outcomes]]:
    """Each hold-out that the model could predict."""
    shared, items = (learner, holdouts), range(len(holdouts))
    results = list(run_jobs(_fit, shared, items, n_jobs=n_jobs, progress=progress))
    done = [(h, r) for h, r in zip(holdouts, results, strict=True) if isinstance(r, Outcomes)]
    if len(done) < len(holdouts) / 2 or not any(holdout.is_random for holdout, _ in done):
        raise FoldError(
            f"Only {len(done)} of {len(holdouts)} hold-outs could be scored. "
            + next(result for result in results if isinstance(result, str))
        )
    return done


def _fit(shared: tuple[Learner, list[Holdout]], number: int) -> Outcomes | str:
    learner, holdout = shared[0], shared[1][number]
    try:
        fitted = learner.fit(holdout.is_training.nonzero()[0], f"hold-out {number}")
        return learner.test(fitted, holdout.test, f"hold-out {number}")
    except FoldError as error:
        # A cluster can take a whole class or category with it, and the user can't change these
        # folds as they could their own.
        return str(error)


class HeldOut:
    """The model's `outcomes` and the process's `posterior` on rows that neither saw.

    `weights` sum to one, and make the rows' distances to their training rows resemble the
    domain's distances to the data. So a row tested beside its own twin counts for next to nothing.
    `kriged` are the rows that the process was fitted to.
    """

    def __init__(
        self,
        done: list[tuple[Holdout, Outcomes]],
        process: GaussianProcess,
        kriged: Array,
        points: Points,
        places: Points,
        rng: np.random.Generator,
    ) -> None:
        data, posteriors, distances = NeighbourIndex(points.location), [], []
        for holdout, _ in done:
            is_training, test = holdout.is_training, holdout.test
            blind = process.condition_on(is_training[kriged].nonzero()[0])
            posteriors.append(blind.posterior(points[test]))
            distances.append(data[is_training.nonzero()[0]].nearest(data[test])[0])
        self.posterior = Posterior.join(posteriors)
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
