"""A Gaussian process classifier, whose probabilities need no calibration on hold-outs."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import scipy

from geosample.core.arrays import Array
from geosample.core.parallel import in_threads, thread_count, thread_limit
from geosample.mapping.error.kriging import GaussianProcess, Kernel, KernelPrior, joint
from geosample.mapping.error.scaling import Points

# The variances are in units of the probit link's noise, which takes the place of the nugget.
_PRIORS = {
    "linear": (2.0, 1.3),
    "curved": (3.0, 1.3),
    "long sill": (2.0, 1.0),
    "short sill": (0.7, 1.3),
    "nugget": (0.01, 0.3),
    "long range": (1.0, 0.7),
    "short range": (0.05, 1.5),
}
_ROUNDS, _KERNEL_STEPS, _SWEEPS = 2, 4, 3
_DAMPING = 0.3
_LEAST_PRECISION = 1e-4
_CLASSIFIED_ROWS = 300
# Between these numbers of rows or groups, the hold-outs become precise enough by themselves.
_SMALL_TO_LARGE = (300, 1_000)


@dataclass(frozen=True)
class SmallSampleEstimate:
    """The classes at some `places`. The `weights` of the rows in each group sum to one."""

    points: Points
    indicators: Array
    weights: Array
    places: Points
    seed: int

    @property
    def relevance(self) -> float:
        """From 1 for a small sample to 0 for a large one."""
        return float(np.interp(self.weights.sum(), _SMALL_TO_LARGE, [1, 0]))

    @cached_property
    def probabilities(self) -> Array:
        rng, n_rows = np.random.default_rng(self.seed), len(self.weights)
        size, chances = min(n_rows, _CLASSIFIED_ROWS), self.weights / self.weights.sum()
        rows = np.sort(rng.choice(n_rows, size, replace=False, p=chances))
        given, n_threads = (self.points[rows], self.indicators[rows], self.places), thread_count()
        with thread_limit(1):  # The threads of BLAS would compete with those of the classes.
            return class_probabilities(*given, n_threads)


@dataclass(frozen=True)
class _Evidence:
    """Normal observations of the latent field that stand in for the labels of one class.

    `signs` are 1 in the class and -1 outside it.
    """

    signs: Array
    values: Array
    noise: Array

    def refined(self, covariance: Array) -> "_Evidence":
        """After some sweeps of expectation propagation (Minka 2001), for all rows in parallel."""
        values, noise = self.values, self.noise
        for _ in range(_SWEEPS):
            root = np.linalg.cholesky(covariance + np.diag(noise)).T
            inverse_root = scipy.linalg.lapack.dtrtri(root, overwrite_c=True)[0]
            precision = np.einsum("ij,ij->i", inverse_root, inverse_root)
            # Each row's latent value, given the other rows.
            mean = values - inverse_root @ (values @ inverse_root) / precision
            variance = (1 / precision - noise).clip(0)
            # The slope and the negative curvature of its label's log likelihood in that mean.
            deviation = np.sqrt(1 + variance)
            z = self.signs * mean / deviation
            hazard = np.sqrt(2 / np.pi) / scipy.special.erfcx(-z / np.sqrt(2))
            slope, curvature = self.signs * hazard / deviation, hazard * (z + hazard) / deviation**2
            step = (1 - _DAMPING) / (1 - curvature * variance)
            weighted = step * (slope + curvature * mean) + _DAMPING * values / noise
            noise = 1 / np.maximum(step * curvature + _DAMPING / noise, _LEAST_PRECISION)
            values = weighted * noise
        return _Evidence(self.signs, values, noise)


def class_probabilities(points: Points, indicators: Array, places: Points, n_threads: int) -> Array:
    """The probability of each class at the places, from a probit model against the other classes.

    The kernel and the approximation of the posterior are improved in turn.
    """
    is_binary = indicators.shape[1] == 2  # Then one latent field serves both classes.
    signs = 2.0 * indicators.T[int(is_binary) :] - 1
    # These are the values for rows that have no neighbours.
    evidence = [_Evidence(each, 1.5 * each, np.full(len(each), 2.5)) for each in signs]

    def negative_log_likelihood(kernel: Kernel) -> tuple[float, Array]:
        def of_class(own: _Evidence) -> tuple[float, Array]:
            return kernel.negative_log_likelihood(points, own.values[:, None], own.noise)

        # The classes share their rows, so together they count as about one field.
        return joint(in_threads(of_class, evidence, n_threads), 1 / max(len(evidence) - 1, 1))

    prior = KernelPrior(_PRIORS, points.features.shape[1])
    kernel = prior.median
    for done in range(_ROUNDS + 1):
        covariance = kernel.among(points)
        refine = partial(_Evidence.refined, covariance=covariance)
        evidence = list(in_threads(refine, evidence, n_threads))
        if done < _ROUNDS:
            kernel = prior.most_probable(negative_log_likelihood, kernel, _KERNEL_STEPS)

    def probability(own: _Evidence) -> Array:
        noisy = covariance + np.diag(own.noise)
        process = GaussianProcess(kernel, points, own.values[:, None], np.zeros(1), 1.0, noisy)
        latent = process.posterior(places)
        return scipy.special.ndtr(latent.mean[:, 0] / np.sqrt(1 + latent.variance))

    columns = list(in_threads(probability, evidence, n_threads))
    probabilities = np.column_stack([1 - columns[0], *columns] if is_binary else columns)
    return probabilities / probabilities.sum(axis=1, keepdims=True)
