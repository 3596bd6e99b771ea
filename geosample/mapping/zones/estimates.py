"""Model-based estimates of each zone's true mean, or of its true class shares.

The error model gives the expected true value at a sample of each zone's places. Their mean
difference from the prediction corrects the zone's mapped value. The variance is that of block
kriging, which allows for errors that are correlated in space and between similar places.
"""

import numpy as np
import scipy

from geosample.core.aliases import Progress
from geosample.core.arrays import Array, batches, one_hot
from geosample.core.parallel import progress_bar
from geosample.mapping.error.kriging import GaussianProcess
from geosample.mapping.error.model import ErrorModel
from geosample.mapping.error.quantities import natural_range
from geosample.mapping.error.scaling import Points
from geosample.mapping.feature_domain import FeatureDomain
from geosample.mapping.state import FittedState
from geosample.mapping.zones.sums import ZoneSums

_VALUES_AT_ONCE = 2**21
# The number of places between which covariances are computed: in all zones, and in one.
_PAIRED_PLACES, _PAIRED_PER_ZONE = 12_000, (24, 1_500)
_PAIRED_AT_ONCE = 300
# Block kriging takes its fitted covariances for the true ones, so its intervals are too narrow.
# This factor was fitted on real landscapes; the benchmark refits it with each one left out.
WIDENING = 1.25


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
    paired = np.clip(_PAIRED_PLACES / n_zones, *_PAIRED_PER_ZONE)
    is_paired = sample.key <= paired / sums.counts[sample.zone]

    correction, square, own_variance = np.zeros((3, n_zones, n_columns))
    points, loadings = [], []
    for rows in batches(
        len(weights), _VALUES_AT_ONCE // (len(state.schema.names) + n_columns + 20)
    ):
        chunk = domain.at(sample.place[rows])
        predictions = state.predict(chunk.table.copy())
        mean, deviation = errors.true_values(chunk, predictions)
        mapped = predictions.predicted
        gap = mean - (
            mapped[:, None] if predictions.classes is None else one_hot(mapped, n_columns)
        )
        for total, values in ((correction, gap), (square, gap**2), (own_variance, deviation**2)):
            np.add.at(total, sample.zone[rows], weights[rows, None] * values)
        chosen = is_paired[rows]
        points.append(errors.points(chunk)[chosen])
        loadings.append(deviation[chosen])

    joined = Points(*(np.vstack([getattr(p, n) for p in points]) for n in ("features", "location")))
    covariance = _mean_covariances(
        errors.process,
        joined,
        np.vstack(loadings),
        sample.zone[is_paired],
        sample.area[is_paired],
        n_zones,
        progress,
    )
    with np.errstate(invalid="ignore", divide="ignore"):
        means = sums.totals / sums.areas[:, None] + correction
        # The chance that two random parts of a zone lie in the same place.
        same_place = (sums.squared_areas / sums.areas**2)[:, None]
    unsampled = (np.bincount(sample.zone, weights**2, n_zones)[:, None] - same_place).clip(0)
    variances = same_place * own_variance + (1 - same_place) * covariance
    return means, variances + unsampled * (square - correction**2).clip(0)


def interval(means: Array, variances: Array, level: float, state: FittedState) -> dict[str, Array]:
    """The estimates and their intervals, within the range that the target can have."""
    if state.fitted.classes is None:
        bounds, widening = natural_range(state.learner.y.astype(float)), WIDENING
    else:
        bounds, widening = (0, 1), 1.0
        means = means.clip(0) / means.clip(0).sum(axis=1, keepdims=True)
    margin = widening * scipy.special.ndtri(0.5 + level / 2) * np.sqrt(variances)
    ends = {"estimate": means, "low": means - margin, "high": means + margin}
    return {name: values.clip(*bounds) for name, values in ends.items()}


def _mean_covariances(
    process: GaussianProcess,
    points: Points,
    deviations: Array,
    zone: Array,
    areas: Array,
    n_zones: int,
    progress: Progress,
) -> Array:
    """By zone, the mean covariance of the true values at two different places."""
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
