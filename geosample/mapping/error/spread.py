"""How the size of the errors follows the features and the level of the target."""

import numpy as np
import scipy

from geosample.core.arrays import Array

# What one absolute residual tells about the log of a normal standard deviation: 1 / (π/2 - 1).
_INFORMATION_PER_ROW = 1.75
_EXTREME_SHARE = 0.02


class Spread:
    """A factor for the kriging's standard deviation, whose logarithm is quadratic in each score.

    It is a ridge regression of the absolute `residuals`, which one outlier sways less than their
    squares. `counts` are the rows that each residual stands for, and `prior` is the standard
    deviation of the coefficients. The factor moves variance between places and keeps its level.
    """

    def __init__(
        self, features: Array, mean: Array, residuals: Array, counts: Array, prior: float
    ) -> None:
        scores = np.column_stack([mean, features])
        terms = np.hstack([scores, scores**2 / 2])
        terms = prior * (terms - np.average(terms, axis=0, weights=counts))
        information, sizes = _INFORMATION_PER_ROW * counts.sum(), counts * np.abs(residuals)

        def negative_log_posterior(slopes: Array) -> tuple[float, Array]:
            # The intercept is at its best value, which leaves a sum of exponentials.
            logs = -terms @ slopes
            shares = sizes * np.exp(logs - logs.max())
            value = information * (np.log(shares.sum()) + logs.max()) + slopes @ slopes / 2
            return value, slopes - information * (shares @ terms) / shares.sum()

        slopes = np.zeros(terms.shape[1])
        if sizes.any():
            slopes = scipy.optimize.minimize(
                negative_log_posterior, slopes, jac=True, method="L-BFGS-B"
            ).x
        self._linear, self._square = (prior * slopes).reshape(2, -1) / [[1], [2]]
        logs = self._logs(features, mean)
        # A trend in the variance is not carried beyond the rows that show it.
        self._limits = np.quantile(logs, [_EXTREME_SHARE, 1 - _EXTREME_SHARE])
        scaled = residuals / np.exp(logs.clip(*self._limits))
        self._level = np.sqrt(counts @ scaled**2 / (counts @ residuals**2)) if sizes.any() else 1.0

    def factor(self, features: Array, mean: Array) -> Array:
        return self._level * np.exp(self._logs(features, mean).clip(*self._limits))

    def _logs(self, features: Array, mean: Array) -> Array:
        of_features = features @ self._linear[1:] + features**2 @ self._square[1:]
        return of_features + mean * (self._linear[0] + mean * self._square[0])
