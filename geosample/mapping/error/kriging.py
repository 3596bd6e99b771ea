"""A Gaussian process of the target: kriging on features and location, with its variance."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype
from scipy.linalg import cho_solve, cholesky, solve_triangular
from scipy.spatial.distance import cdist

from geosample.core.arrays import Array, batches
from geosample.core.columns import numbers, without_dates
from geosample.space.features import FeatureSpace

_COMMONEST_LEVELS = 20
_PAIRS_AT_ONCE = 250_000
# Log-normal priors keep a small sample from settling on an extreme. In order: the variances of
# the linear, curved, spatial and noise parts, and the spatial range.
_PRIOR_MEDIANS = (0.2, 0.3, 0.3, 0.2, 0.2)
_PRIOR_SPREADS = (1.5, 1.5, 1.5, 2.0, 1.0)


@dataclass(frozen=True)
class Points:
    """Rows by their features and their location, both in units of the sample's spread."""

    features: Array
    location: Array

    def __len__(self) -> int:
        return len(self.location)

    def __getitem__(self, rows: Array | slice) -> "Points":
        return Points(self.features[rows], self.location[rows])


class Scaling:
    """Turns any features the model takes, gaps included, into `Points`."""

    def __init__(self, table: pd.DataFrame, coords: Array) -> None:
        self._spread = float(np.sqrt(coords.var(axis=0).sum())) or 1.0
        self._medians, self._levels = {}, {}
        for name, values in table.items():
            if is_numeric_dtype(without_dates(values)):
                floats = numbers(table, name, "data")
                known = floats[np.isfinite(floats)]
                self._medians[name] = np.median(known) if len(known) else 0.0
            else:
                self._levels[name] = values.astype(object).value_counts().index[:_COMMONEST_LEVELS]
        filled = self._fill(table)
        varying = [name for name, values in filled.items() if values.nunique() > 1]
        self._space = FeatureSpace(filled, varying) if varying else None

    def place(self, table: pd.DataFrame, coords: Array) -> Points:
        if self._space is None:
            return Points(np.zeros((len(table), 1)), coords / self._spread)
        return Points(self._space.place(self._fill(table)), coords / self._spread)

    def _fill(self, table: pd.DataFrame) -> pd.DataFrame:
        """Missing numbers become the median; missing and rare levels share a level."""
        columns: dict[object, object] = {}
        for name, median in self._medians.items():
            floats = numbers(table, name, "domain")
            columns[name] = np.where(np.isfinite(floats), floats, median)
        for name, levels in self._levels.items():
            columns[name] = pd.Categorical(levels.get_indexer(table[name].astype(object)))
        return pd.DataFrame(columns)


class Kernel:
    """A linear trend and a Matérn curve in the features, an exponential field in space, noise."""

    def __init__(self, logs: Array) -> None:
        self.linear, self.curved, self.spatial, self.noise, self.range = np.exp(logs[:5])
        self.relevance = np.exp(logs[5:])

    @classmethod
    def most_probable(cls, points: Points, targets: Array) -> "Kernel":
        from scipy.optimize import minimize

        width = points.features.shape[1]
        prior = np.log([*_PRIOR_MEDIANS, *[0.5 / width**0.5] * width])
        spread = np.array([*_PRIOR_SPREADS, *[1.0] * width])

        def objective(logs: Array) -> tuple[float, Array]:
            value, gradient = cls(logs).negative_log_likelihood(points, targets)
            surprise = (logs - prior) / spread
            return value + surprise @ surprise / 2, gradient + surprise / spread

        bounds = np.column_stack([prior - 7, prior + 5])
        options = {"ftol": 1e-4, "maxiter": 30}
        return cls(minimize(objective, prior, jac=True, bounds=bounds, options=options).x)

    def between(self, a: Points, b: Points) -> Array:
        """Covariances, noise aside. The 1 stands for the unknown mean."""
        linear, curved, spatial, *_ = self._parts(a, b)
        return 1 + linear + curved + spatial

    def variance(self, points: Points) -> Array:
        trend = self.linear * (points.features**2).mean(axis=1)
        return 1 + trend + self.curved + self.spatial + self.noise

    def negative_log_likelihood(self, points: Points, targets: Array) -> tuple[float, Array]:
        """The negative log likelihood of a target column on average, and its gradient."""
        linear, curved, spatial, decay, lags = self._parts(points, points)
        identity, n_columns = np.eye(len(points)), targets.shape[1]
        root = cholesky(1 + linear + curved + spatial + self.noise * identity, lower=True)
        inverse = cho_solve((root, True), identity)
        weights = inverse @ targets
        slope = (inverse - weights @ weights.T / n_columns) / 2
        pull, scaled = slope * decay, points.features * self.relevance
        gradient = [
            *(np.vdot(slope, part) for part in (linear, curved, spatial)),
            slope.trace() * self.noise,
            np.vdot(slope, spatial * lags),
            *6 * ((scaled * (pull @ scaled)).sum(axis=0) - pull.sum(axis=1) @ scaled**2),
        ]
        value = np.log(root.diagonal()).sum() + np.vdot(targets, weights) / (2 * n_columns)
        return float(value), np.array(gradient)

    def _parts(self, a: Points, b: Points) -> tuple[Array, Array, Array, Array, Array]:
        """The three covariances, then two terms that their gradients reuse."""
        linear = self.linear / a.features.shape[1] * a.features @ b.features.T
        unlike = 3**0.5 * cdist(a.features * self.relevance, b.features * self.relevance)
        decay = self.curved * np.exp(-unlike)
        lags = cdist(a.location, b.location) / self.range
        return linear, (1 + unlike) * decay, self.spatial * np.exp(-lags), decay, lags


@dataclass(frozen=True)
class Posterior:
    """`mean` has a column per class, or one for a quantity. `variance` includes the noise."""

    mean: Array
    variance: Array

    @staticmethod
    def join(parts: "list[Posterior]") -> "Posterior":
        return Posterior(np.vstack([p.mean for p in parts]), np.hstack([p.variance for p in parts]))


@dataclass(frozen=True)
class GaussianProcess:
    """The process given some rows. `targets` are centred and scaled; posteriors are not."""

    kernel: Kernel
    points: Points
    targets: Array
    centre: Array
    scale: float
    covariance: Array

    @classmethod
    def fit(cls, points: Points, values: Array) -> "GaussianProcess":
        centre, scale = values.mean(axis=0), float(np.sqrt(values.var(axis=0).mean())) or 1.0
        targets = (values - centre) / scale
        kernel = Kernel.most_probable(points, targets)
        covariance = kernel.between(points, points) + kernel.noise * np.eye(len(points))
        return cls(kernel, points, targets, centre, scale, covariance)

    def condition_on(self, rows: Array) -> "GaussianProcess":
        covariance = self.covariance[np.ix_(rows, rows)]
        return GaussianProcess(
            self.kernel, self.points[rows], self.targets[rows], self.centre, self.scale, covariance
        )

    def posterior(self, points: Points) -> Posterior:
        parts = []
        for rows in batches(len(points), _PAIRS_AT_ONCE // len(self.points)):
            links = self._links(points[rows])
            variance = self.kernel.variance(points[rows]) - np.einsum("ij,ij->j", links, links)
            mean = self.centre + self.scale * links.T @ self._whitened
            parts.append(Posterior(mean, self.scale**2 * np.maximum(variance, self.kernel.noise)))
        return Posterior.join(parts)

    def posterior_covariance(self, points: Points) -> Array:
        """The covariance of the posteriors' errors at a few points, noise aside."""
        links = self._links(points)
        return self.scale**2 * (self.kernel.between(points, points) - links.T @ links)

    @cached_property
    def _root(self) -> Array:
        return cholesky(self.covariance, lower=True)

    @cached_property
    def _whitened(self) -> Array:
        return solve_triangular(self._root, self.targets, lower=True)

    def _links(self, points: Points) -> Array:
        covariances = self.kernel.between(points, self.points).T
        return solve_triangular(self._root, covariances, lower=True, check_finite=False)
