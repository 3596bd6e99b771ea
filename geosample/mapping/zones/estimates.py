"""Model-based estimates of each zone's true mean, or of its true class shares.

The error model gives the expected true value at a sample of each zone's places. Their mean
difference from the prediction corrects the zone's mapped value. The variance is that of block
kriging, which allows for errors that are correlated in space and between similar places.
"""

from dataclasses import replace

import numpy as np
import scipy

from geosample.core.aliases import Progress
from geosample.core.arrays import Array, batches, one_hot
from geosample.core.parallel import progress_bar
from geosample.domain.base import Chunk
from geosample.mapping.error.kriging import GaussianProcess
from geosample.mapping.error.model import ErrorModel
from geosample.mapping.error.scaling import Points
from geosample.mapping.feature_domain import FeatureDomain
from geosample.mapping.state import FittedState
from geosample.mapping.zones.sums import Members, ZoneSums
from geosample.models.outcomes import Predictions

_VALUES_AT_ONCE, _QUADRATURE_VALUES = 2**21, 20
# The number of places between which covariances are computed: in all zones, and in one.
_PAIRED_PLACES, _PAIRED_PER_ZONE = 12_000, (24, 1_500)
_PAIRED_AT_ONCE = 300
# Block kriging treats its fitted covariances as known, so its intervals are too narrow. These
# factors were fitted on real landscapes; the benchmark refits them with each one left out.
WIDENING = {"numbers": 1.3, "classes": 1.1}
# The correction ends this far beyond a feature's training range, as a share of that range.
_TRUSTED_EXTRAPOLATION = 0.25
_IMPUTATIONS = 20


def zone_means(
    sums: ZoneSums,
    state: FittedState,
    domain: FeatureDomain,
    errors: ErrorModel,
    progress: Progress,
) -> tuple[Array, Array]:
    """The estimated mean of each zone and its variance, with a column for each class."""
    sample = sums.sample.where(np.argsort(sums.sample.place, kind="stable"))
    n_zones, n_columns = sums.totals.shape
    weights = sample.area / np.bincount(sample.zone, sample.area)[sample.zone]
    n_paired = np.clip(_PAIRED_PLACES / n_zones, *_PAIRED_PER_ZONE)
    is_paired = sample.key <= n_paired / sums.counts[sample.zone]

    zone_sums, points, deviations = np.zeros((5, n_zones, n_columns)), [], []
    n_values = len(state.schema.names) + n_columns + _QUADRATURE_VALUES
    for rows in batches(len(weights), _VALUES_AT_ONCE // n_values):
        chunk = domain.at(sample.place[rows])
        predictions = state.predict(chunk.table.copy())
        mean, deviation = errors.true_values(chunk, predictions)
        used, unused = _corrections(chunk, mean, predictions, state, errors)
        imputed = _imputation_spread(chunk, mean, predictions, domain, errors)
        parts = used, used**2, unused, imputed, deviation**2
        for total, values in zip(zone_sums, parts, strict=True):
            np.add.at(total, sample.zone[rows], weights[rows, None] * values)
        points.append(errors.points(chunk)[is_paired[rows]])
        deviations.append(deviation[is_paired[rows]])
    correction, mean_square, disagreement, imputation, own_variance = zone_sums

    joined = Points(
        np.vstack([p.features for p in points]), np.vstack([p.location for p in points])
    )
    covariance = _mean_covariances(
        errors.process, joined, np.vstack(deviations), sample.where(is_paired), n_zones, progress
    )
    with np.errstate(invalid="ignore", divide="ignore"):
        means = sums.totals / sums.areas[:, None] + correction
        # The chance that two random parts of a zone lie in the same place.
        same_place = (sums.squared_areas / sums.areas**2)[:, None]
    kriging = same_place * own_variance + (1 - same_place) * covariance
    unsampled = (np.bincount(sample.zone, weights**2, n_zones)[:, None] - same_place).clip(0)
    sampling = unsampled * (mean_square - correction**2).clip(0)
    return means, kriging + disagreement**2 + imputation**2 + sampling


def _corrections(
    chunk: Chunk, mean: Array, predictions: Predictions, state: FittedState, errors: ErrorModel
) -> tuple[Array, Array]:
    """The expected truth, `mean`, minus the prediction, as a used and an unused part.

    Beyond the training data, kriging returns towards the mean and is no better than the model. The
    correction fades there, and the unused part widens the interval instead.
    """
    mapped = predictions.predicted
    mapped = mapped[:, None] if predictions.classes is None else one_hot(mapped, mean.shape[1])
    # On a probability sample, the held-out residuals measure any bias of the error model.
    gap = mean + (1 - errors.unevenness) * errors.mean_residual - mapped
    doubt = (state.schema.extrapolation(chunk.table) / _TRUSTED_EXTRAPOLATION).clip(0, 1)[:, None]
    return (1 - doubt) * gap, doubt * gap


def _imputation_spread(
    chunk: Chunk, mean: Array, predictions: Predictions, domain: FeatureDomain, errors: ErrorModel
) -> Array:
    """How far the expected truth moves when training rows supply the features that a place lacks.

    Neighbours often lack similar values, so this error does not average out in a zone.
    """
    spread = np.zeros_like(mean)
    if not (has_gap := errors.is_unknown(chunk)).any():
        return spread
    places = domain.subset(chunk, has_gap)
    for position in np.random.default_rng(0).random(_IMPUTATIONS):
        filled = domain.schema.imputed(places.table, errors.rarely_missing, position)
        imputed = errors.true_values(replace(places, table=filled), predictions[has_gap])[0]
        spread[has_gap] += (imputed - mean[has_gap]) ** 2 / _IMPUTATIONS
    return np.sqrt(spread)


def interval(means: Array, variances: Array, level: float, errors: ErrorModel) -> dict[str, Array]:
    """The estimates and their intervals, within the range that the target can have."""
    has_classes = means.shape[1] > 1
    if has_classes:
        means = means.clip(0) / means.clip(0).sum(axis=1, keepdims=True)
    widening = WIDENING["classes" if has_classes else "numbers"]
    margin = widening * scipy.special.ndtri(0.5 + level / 2) * np.sqrt(variances)
    ends = {"estimate": means, "low": means - margin, "high": means + margin}
    return {name: values.clip(*errors.bounds) for name, values in ends.items()}


def _mean_covariances(
    process: GaussianProcess,
    points: Points,
    deviations: Array,
    members: Members,
    n_zones: int,
    progress: Progress,
) -> Array:
    """By zone, the mean covariance of the true values at two different places."""
    zone, areas = members.zone, members.area
    order, starts = np.argsort(zone, kind="stable"), np.bincount(zone).cumsum()
    weights = areas / np.bincount(zone, areas)[zone]
    sums = np.zeros((n_zones, deviations.shape[1]))
    # Several small zones go together, because few large matrix products are faster than many.
    cuts = starts[np.flatnonzero(np.diff(starts // _PAIRED_AT_ONCE))]
    with progress_bar(progress, unit="place", total=len(zone)) as bar:
        for rows in filter(len, np.split(order, cuts)):
            covariance = process.posterior_covariance(points[rows])
            variance = covariance.diagonal().clip(0) + process.scale**2 * process.kernel.nugget
            covariance *= zone[rows, None] == zone[rows]
            np.fill_diagonal(covariance, 0)
            loadings = (weights[rows] / np.sqrt(variance))[:, None] * deviations[rows]
            np.add.at(sums, zone[rows], loadings * (covariance @ loadings))
            bar.update(len(rows))
    different = 1 - np.bincount(zone, weights**2, n_zones)
    return sums.clip(0) / different.clip(1e-9)[:, None]
