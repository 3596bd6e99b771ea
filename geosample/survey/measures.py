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
    return proportion(design, hits, np.ones(len(hits), dtype=bool), level, (hits, zone & ~hits))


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
    if among.sum() < 2:
        error = errors[among][0] if among.any() else np.nan
        values = map(Estimate, [error, abs(error), abs(error), np.nan])
        return measures | dict(zip(MAP_ERRORS, values, strict=True))
    mse = design.mean(errors**2, among)
    return measures | {
        "bias": _mean(design, errors, among, level),
        "rmse": _square_root(positive_mean(design, mse, level)),
        "mae": positive_mean(design, design.mean(np.abs(errors), among), level),
        "r2": _r2(design, observed, mse, among, level),
    }


def _mean(design: Estimator, values: Array, among: Array, level: float) -> Estimate:
    if among.sum() < 2:  # One point says nothing about the variance.
        return Estimate(*values[among])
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
