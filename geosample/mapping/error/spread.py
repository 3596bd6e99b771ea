"""How the size of the errors depends on the features and the level of the target."""

import numpy as np
import scipy

from geosample.core.arrays import Array

# The information in one absolute residual on the log of a normal standard deviation: 1 / (π/2 - 1).
_INFORMATION_PER_ROW = 1.75
_EXTREME_SHARE = 0.01


class Spread:
    """A factor for the kriging's standard deviation, whose logarithm is quadratic in each score.

    It is fitted to the absolute `residuals`, which one outlier affects less than their squares.
    `counts` are the residuals' weights as numbers of rows. `prior` is the scale of a Cauchy prior,
    which shrinks small coefficients more than large ones. The factor keeps the overall variance.
    """

    def __init__(
        self, features: Array, mean: Array, residuals: Array, counts: Array, prior: float
    ) -> None:
        scores = np.column_stack([mean, features])
        terms = np.hstack([scores, scores**2 / 4])
        terms = prior * (terms - np.average(terms, axis=0, weights=counts))
        information, sizes = _INFORMATION_PER_ROW * counts.sum(), counts * np.abs(residuals)

        def negative_log_posterior(slopes: Array) -> tuple[float, Array]:
            # The intercept is at its best value, which leaves a sum of exponentials.
            logs = -terms @ slopes
            shares = sizes * np.exp(logs - logs.max())
            value = information * (np.log(shares.sum()) + logs.max()) + np.log1p(slopes**2).sum()
            gradient = 2 * slopes / (1 + slopes**2) - information * (shares @ terms) / shares.sum()
            return value, gradient

        slopes = np.zeros(terms.shape[1])
        if sizes.any():
            slopes = scipy.optimize.minimize(
                negative_log_posterior, slopes, jac=True, method="L-BFGS-B"
            ).x
        self._linear, self._square = (prior * slopes).reshape(2, -1) / [[1], [4]]
        logs = self._logs(features, mean)
        # A trend in the variance is not extrapolated beyond the rows that show it.
        self._limits = np.quantile(logs, [_EXTREME_SHARE, 1 - _EXTREME_SHARE])
        scaled = residuals / np.exp(logs.clip(*self._limits))
        self._level = np.sqrt(counts @ scaled**2 / (counts @ residuals**2)) if sizes.any() else 1.0

    def factor(self, features: Array, mean: Array) -> Array:
        return self._level * np.exp(self._logs(features, mean).clip(*self._limits))

    def _logs(self, features: Array, mean: Array) -> Array:
        of_features = features @ self._linear[1:] + features**2 @ self._square[1:]
        return of_features + mean * (self._linear[0] + mean * self._square[0])
