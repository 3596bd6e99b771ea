"""The measures of a map, each for the zone whose points are marked in `zone`.

Classes are codes with -1 where the map has no value. Numbers have NaN there.
"""

import numpy as np

from geosample.core.arrays import Array
from geosample.survey.estimator import Estimator, Linearized
from geosample.survey.intervals import Estimate, positive_mean, proportion, signed_mean

MAP_ERRORS = ("bias", "rmse", "mae", "r2")


def accuracy(
    design: Estimator, observed: Array, mapped: Array, zone: Array, level: float
) -> Estimate:
    among = zone & (mapped >= 0)
    return proportion(design, observed == mapped, among, level, (among, among))


def class_share(design: Estimator, is_observed: Array, zone: Array, level: float) -> Estimate:
    """The share of the whole area that is in the zone and truly has the class."""
    hits = is_observed & zone
    everywhere = np.ones(len(hits), dtype=bool)
    return proportion(design, hits, everywhere, level, (hits, zone & ~hits), is_area=True)


def class_accuracies(
    design: Estimator, observed: Array, mapped: Array, code: int, zone: Array, level: float
) -> dict[str, Estimate]:
    has_value = zone & (mapped >= 0)
    is_mapped, is_observed = has_value & (mapped == code), has_value & (observed == code)
    omissions = has_value & ~is_mapped
    return {
        "users_accuracy": proportion(design, is_observed, is_mapped, level, (is_mapped, is_mapped)),
        "producers_accuracy": proportion(
            design, is_mapped, is_observed, level, (omissions, is_mapped)
        ),
    }


def confusion_shares(
    design: Estimator, observed: Array, mapped: Array, n_classes: int, zone: Array
) -> Array:
    """Shares of the zone's mapped area, with a row for each mapped class."""
    among = zone & (mapped >= 0)
    cells = mapped[among] * n_classes + observed[among]
    shares = np.bincount(cells, design.weights[among], n_classes**2)
    return shares.reshape(n_classes, n_classes) / (shares.sum() or np.nan)


def number_measures(
    design: Estimator, observed: Array, mapped: Array | None, zone: Array, level: float
) -> dict[str, Estimate]:
    measures = {"mean": _mean(design, observed, zone, level)}
    if mapped is None:
        return measures
    among, errors = zone & ~np.isnan(mapped), np.nan_to_num(mapped - observed)
    if not among.any():
        return measures | dict.fromkeys(MAP_ERRORS, Estimate())
    mse = design.mean(errors**2, among)
    if _hides_variance(design, errors, among):
        error, r2 = errors[among][0], _r2(design, observed, mse, among, level).estimate
        values = map(Estimate, [error, abs(error), abs(error), r2])
        return measures | dict(zip(MAP_ERRORS, values, strict=True))
    # A few large errors dominate the MSE, and a sample that misses them also looks precise.
    largest = (design.unsampled_weights * errors**2)[among].max() / (design.weights @ among)
    return measures | {
        "bias": _mean(design, errors, among, level),
        "rmse": _square_root(positive_mean(design, mse, level, tail=largest / 2)),
        "mae": positive_mean(design, design.mean(np.abs(errors), among), level),
        "r2": _r2(design, observed, mse, among, level),
    }


def _hides_variance(design: Estimator, values: Array, among: Array) -> bool:
    """One point, or equal values such as all zeros, tell nothing about the unvisited area."""
    return not np.ptp(values[among]) and design.unsampled_weights[among].max() > 1e-12


def _mean(design: Estimator, values: Array, among: Array, level: float) -> Estimate:
    if not among.any() or _hides_variance(design, values, among):
        return Estimate(*values[among][:1])
    return signed_mean(design, design.regression_mean(values, among), level)


def _square_root(square: Estimate) -> Estimate:
    root, low, high = np.sqrt([square.estimate, square.low, square.high])
    return Estimate(root, square.std_err / (2 * root) if root else 0.0, low, high)


def _r2(
    design: Estimator, observed: Array, mse: Linearized, among: Array, level: float
) -> Estimate:
    if not np.ptp(observed[among]):
        return Estimate()
    variance = design.mean((observed - design.mean(observed, among).value) ** 2, among)
    ratio = mse.value / variance.value
    influence = (mse.influence - ratio * variance.influence) / variance.value
    unexplained = positive_mean(design, Linearized(ratio, influence), level)
    return Estimate(1 - ratio, unexplained.std_err, 1 - unexplained.high, 1 - unexplained.low)
