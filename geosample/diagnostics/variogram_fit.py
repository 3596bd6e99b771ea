"""Fitting a curve to a variogram, and checking whether its range is meaningful."""

from collections.abc import Callable

import numpy as np
import pandas as pd
import scipy

from geosample.core.arrays import Array
from geosample.diagnostics.lags import Lags
from geosample.diagnostics.moran import DEFAULT_K, standard_scores, statistics
from geosample.diagnostics.weights import nearest_neighbours

# The share of the partial sill reached at distance / range. The last two reach 95% at the range.
MODELS: dict[str, Callable[[Array], Array]] = {
    "spherical": lambda h: np.where(h < 1, 1.5 * h - 0.5 * h**3, 1.0),
    "exponential": lambda h: 1 - np.exp(-3 * h),
    "gaussian": lambda h: 1 - np.exp(-3 * h**2),
}
_MIN_LAGS = 4
_SIGNIFICANT = 0.001
_MIN_INCREASE = 0.05
_CLEAR_INCREASE = 0.15


def interpret(
    lags: Lags, table: pd.DataFrame, model: Callable[[Array], Array]
) -> tuple[float, float, float | None, str | None]:
    """The nugget, sill and range, or the reason why the data shows no range."""
    table = table[table["distance"] > 0]
    if lags.reason or len(table) < _MIN_LAGS:
        too_few = f"fewer than {_MIN_LAGS} bins have pairs; choose another max_lag, or more n_lags"
        return np.nan, np.nan, None, lags.reason or too_few
    pairs, distances, semivariance = table.to_numpy(dtype=float).T
    level = float(np.average(semivariance, weights=pairs))
    if not _is_autocorrelated(lags):
        reason = "no spatial structure; nearby rows are not more similar than distant ones"
        return level, level, None, reason
    nugget, rise, fitted_range = _fit(distances, semivariance, pairs / distances**2, model)
    within, first = lags.unit.show(lags.max_lag), lags.unit.show(distances[0])
    if fitted_range > distances[0] and _rises(model(distances / fitted_range), semivariance, pairs):
        if fitted_range <= distances[-1]:
            return nugget, nugget + rise, lags.unit.measured(fitted_range), None
        return nugget, np.nan, None, f"no sill within {within}; it is still rising, as with a trend"
    if level < lags.values.var() / 2:
        return level, np.nan, None, f"flat within {within}, far below the variance; raise max_lag"
    return np.nan, level, None, f"it is flat beyond the first bin, at {first}; lower max_lag"


def _rises(curve: Array, semivariance: Array, pairs: Array) -> bool:
    """Whether the semivariance increases with the curve, strongly or by more than its scatter.

    Any range fits a flat variogram, so the fitted range would be meaningless.
    """
    shape, weights = curve / np.ptp(curve), np.sqrt(pairs)
    (increase, _), covariance = np.polyfit(shape, semivariance, 1, w=weights, cov=True)
    low, high = _MIN_INCREASE * semivariance.mean(), _CLEAR_INCREASE * semivariance.mean()
    return bool(increase > np.clip(3 * np.sqrt(covariance[0, 0]), low, high))


def _is_autocorrelated(lags: Lags) -> bool:
    """Whether Moran's I is significant. Without this test, a curve would be fitted to noise."""
    scores = standard_scores(lags.values)
    weights = nearest_neighbours(lags.neighbours, min(DEFAULT_K, len(scores) // 2))
    test = statistics(scores, weights.lag(scores), weights)
    return test["I"] > 0 and test["p_value"] < _SIGNIFICANT


def _fit(
    distances: Array, semivariance: Array, weights: Array, model: Callable[[Array], Array]
) -> tuple[float, float, float]:
    """Weighted least squares. For each range it is linear in the nugget and the partial sill."""
    root, scale = np.sqrt(weights / weights.max()), semivariance.max() or 1.0

    def solve(fitted_range: float) -> tuple[Array, float]:
        design = np.column_stack([root, root * model(distances / fitted_range)])
        return scipy.optimize.nnls(design, root * semivariance / scale)

    low, high = distances[0] / 2, distances[-1] * 10
    for _ in range(4):
        ranges = np.geomspace(low, high, 40)
        best = int(np.argmin([solve(fitted_range)[1] for fitted_range in ranges]))
        low, high = ranges[max(best - 1, 0)], ranges[min(best + 1, 39)]
    nugget, rise = solve(ranges[best])[0] * scale
    return float(nugget), float(rise), float(ranges[best])
