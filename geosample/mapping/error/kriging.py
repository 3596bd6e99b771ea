"""A Gaussian process of the target: kriging on features and location, with its variance."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import starmap

import numpy as np
import scipy

from geosample.core.arrays import Array, batches
from geosample.mapping.error.scaling import Points

CACHED_PAIRS = 25_000
_PAIRS_AT_ONCE = 500_000
_KERNEL_STEPS, _MANY_ROWS = 25, 600
_PRIORS = {
    "linear": (0.1, 1.0),
    "curved": (0.2, 1.0),
    "long sill": (0.5, 0.7),
    "short sill": (0.1, 1.0),
    "nugget": (0.15, 2.0),
    "long range": (1.0, 0.7),
    "short range": (0.05, 1.5),
}


class Kernel:
    """A linear trend and a Matérn curve in the features, two nested fields in space, a nugget.

    The short field models what repeated visits, or the pixels of one polygon, have in common.
    Without it, their agreement would be mistaken for an absence of noise.
    """

    def __init__(self, logs: Array) -> None:
        self.logs, values = logs, np.exp(logs)
        self.linear, self.curved, self.nugget = values[[0, 1, 4]]
        self.sills, self.ranges, self.relevance = values[2:4], values[5:7], values[7:]

    def between(self, a: Points, b: Points) -> Array:
        """Covariances without the nugget. The 1 is the variance of the unknown mean."""
        covariance = np.empty((len(a), len(b)))
        for rows in batches(len(a), CACHED_PAIRS // len(b)):
            linear, curved, _ = self._in_features(a.features[rows], b.features)
            long, short = self.in_space(scipy.spatial.distance.cdist(a.location[rows], b.location))
            covariance[rows] = 1 + linear + curved + long + short
        return covariance

    def among(self, points: Points) -> Array:
        """The covariances of the rows' own values, which include the nugget."""
        covariance = self.between(points, points)
        covariance[np.diag_indices(len(points))] += self.nugget
        return covariance

    def in_space(self, lags: Array) -> list[Array]:
        """The exponential covariances of the long field and the short one."""
        return [_decay(lags, *field) for field in zip(self.sills, self.ranges, strict=True)]

    def variance(self, points: Points) -> Array:
        trend = self.linear * (points.features**2).mean(axis=1)
        return 1 + trend + self.curved + self.sills.sum() + self.nugget

    def negative_log_likelihood(
        self, points: Points, targets: Array, noise: Array | float = 0.0
    ) -> tuple[float, Array]:
        """The mean over the target's columns, and its gradient. `noise` adds to the nugget.

        Every matrix is symmetric, so only strips that cover its lower triangle are computed.
        """
        n_rows, n_columns = targets.shape
        covariance, strips = np.zeros((n_rows, n_rows)), []
        for rows in batches(n_rows, CACHED_PAIRS // n_rows):
            own, earlier = points[rows], points[: rows.stop]
            linear, curved, decay = self._in_features(own.features, earlier.features)
            lags = scipy.spatial.distance.cdist(own.location, earlier.location)
            parts = [linear, curved, *self.in_space(lags)]
            covariance[rows, : rows.stop] = sum(parts, 1.0)
            strips.append((rows, parts, decay, lags))
        covariance[np.diag_indices(n_rows)] += self.nugget + noise
        root = scipy.linalg.cholesky(covariance.T, overwrite_a=True, check_finite=False)
        value, weights = (
            np.log(root.diagonal()).sum(),
            scipy.linalg.cho_solve((root, False), targets),
        )
        inverse = scipy.linalg.lapack.dpotri(root, overwrite_c=True)[0].T
        gradient, scaled = np.zeros(7 + len(self.relevance)), points.features * self.relevance
        for rows, parts, decay, lags in strips:
            # Twice the likelihood's slope, since each entry also represents its mirror image.
            outer = weights[rows] @ weights[: rows.stop].T / n_columns
            slope = inverse[rows, : rows.stop] - outer
            square = slope[:, rows]
            square *= np.tri(len(slope)) - np.eye(len(slope)) / 2
            pull, by_lag = slope * decay, slope * lags
            a, b = scaled[rows], scaled[: rows.stop]
            stretch = pull.sum(axis=1) @ a**2 + pull.sum(axis=0) @ b**2
            gradient += [
                *(np.vdot(slope, part) for part in parts),
                square.trace() * self.nugget,
                *np.array([np.vdot(by_lag, field) for field in parts[2:]]) / self.ranges,
                *3 * (2 * (a * (pull @ b)).sum(axis=0) - stretch),
            ]
        return float(value + np.vdot(targets, weights) / (2 * n_columns)), gradient

    def _in_features(self, a: Array, b: Array) -> tuple[Array, Array, Array]:
        """The linear and Matérn 3/2 covariances, and a term that the gradient reuses."""
        distances = scipy.spatial.distance.cdist(
            a * (3**0.5 * self.relevance), b * (3**0.5 * self.relevance)
        )
        decay = _decay(distances, self.curved, 1.0)
        return self.linear / a.shape[1] * a @ b.T, (1 + distances) * decay, decay


class KernelPrior:
    """Log-normal priors, which prevent extreme values in a small sample.

    Each of `priors` has a median, and the standard deviation of the logarithm.
    """

    def __init__(self, priors: dict[str, tuple[float, float]], n_features: int) -> None:
        of_relevance = [(0.5 / n_features**0.5, 1.0)] * n_features
        medians, self._spread = np.array([*priors.values(), *of_relevance]).T
        self.median = Kernel(np.log(medians))

    def most_probable(
        self,
        negative_log_likelihood: Callable[[Kernel], tuple[float, Array]],
        start: Kernel,
        max_steps: int,
    ) -> Kernel:
        centre = self.median.logs

        def objective(logs: Array) -> tuple[float, Array]:
            value, gradient = negative_log_likelihood(Kernel(logs))
            deviation = (logs - centre) / self._spread
            return value + deviation @ deviation / 2, gradient + deviation / self._spread

        bounds = np.column_stack([centre - 7, centre + 5])
        options = {"ftol": 2e-4, "maxiter": max_steps}
        found = scipy.optimize.minimize(
            objective, start.logs, jac=True, bounds=bounds, options=options
        )
        return Kernel(found.x)


def joint(parts: Iterable[tuple[float, Array]], weight: float = 1.0) -> tuple[float, Array]:
    """The weighted sum of some negative log likelihoods, and of their gradients."""
    values, gradients = zip(*parts, strict=True)
    return weight * sum(values), weight * np.sum(gradients, axis=0)


def _halves(points: Points, rows: Array) -> list[Array]:
    """Many rows in two halves of the area, which gives nearly the same kernel in half the time."""
    if len(rows) <= _MANY_ROWS:
        return [rows]
    location = points.location[rows]
    along = location[:, location.var(axis=0).argmax()]
    return np.array_split(rows[along.argsort(kind="stable")], 2)


def _decay(lags: Array, sill: float, length: float) -> Array:
    exponents = lags * (-1 / float(length))
    # Without a floor, the products of tiny numbers are subnormal, and many times slower.
    np.maximum(exponents, -50, out=exponents)
    return np.multiply(np.exp(exponents, out=exponents), float(sill), out=exponents)


@dataclass(frozen=True)
class Posterior:
    """`mean` has a column per class, or one for a quantity. `variance` includes the nugget.

    `features` are the scores of the places' own features.
    """

    mean: Array
    variance: Array
    features: Array

    @staticmethod
    def join(parts: "list[Posterior]") -> "Posterior":
        fields = zip(*(vars(part).values() for part in parts), strict=True)
        return Posterior(*map(np.concatenate, fields))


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
    def fit(cls, points: Points, values: Array, tuning: Array) -> "GaussianProcess":
        """The kernel is fitted to the `tuning` rows, and conditioned on all."""
        centre, scale = values.mean(axis=0), float(np.sqrt(values.var(axis=0).mean())) or 1.0
        targets = (values - centre) / scale
        parts = [(points[rows], targets[rows]) for rows in _halves(points, tuning)]
        prior = KernelPrior(_PRIORS, points.features.shape[1])
        kernel = prior.most_probable(
            lambda trial: joint(starmap(trial.negative_log_likelihood, parts)),
            prior.median,
            _KERNEL_STEPS,
        )
        return cls(kernel, points, targets, centre, scale, kernel.among(points))

    def condition_on(self, rows: Array) -> "GaussianProcess":
        covariance = self.covariance[np.ix_(rows, rows)]
        return GaussianProcess(
            self.kernel, self.points[rows], self.targets[rows], self.centre, self.scale, covariance
        )

    def posterior(self, points: Points) -> Posterior:
        parts = []
        for rows in batches(len(points), _PAIRS_AT_ONCE // len(self.points)):
            covariances = self.kernel.between(points[rows], self.points)
            explained = (self.whiten(covariances) ** 2).sum(axis=0)
            variance = np.maximum(
                self.kernel.variance(points[rows]) - explained, self.kernel.nugget
            )
            mean = self.centre + covariances @ self.dual_weights
            parts.append(Posterior(mean, self.scale**2 * variance, points.features[rows]))
        return Posterior.join(parts)

    def posterior_covariance(self, points: Points) -> Array:
        """The covariance of the kriging errors at a few points, without the nugget."""
        whitened = self.whiten(self.kernel.between(points, self.points))
        return self.scale**2 * (self.kernel.between(points, points) - whitened.T @ whitened)

    @cached_property
    def dual_weights(self) -> Array:
        """The weights that turn a point's covariances with the rows into its mean."""
        return self.scale * scipy.linalg.cho_solve((self._root.T, False), self.targets)

    @cached_property
    def _root(self) -> Array:
        return np.linalg.cholesky(self.covariance)

    def whiten(self, covariances: Array) -> Array:
        """Covariances with the rows, times the inverse Cholesky factor; a column for each point."""
        return scipy.linalg.solve_triangular(
            self._root, covariances.T, lower=True, check_finite=False
        )
