"""A model of the map's errors: kriged expected losses, calibrated on hold-outs."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from geosample.core.arrays import Array, one_hot, subsample
from geosample.core.errors import listing
from geosample.core.parallel import thread_count, thread_limit
from geosample.domain.base import Chunk
from geosample.mapping.error.classes import ClassDistribution
from geosample.mapping.error.classifier import SmallSampleEstimate
from geosample.mapping.error.fitted_process import FittedProcess
from geosample.mapping.error.holdouts import CalibrationRows, Holdouts, sampling_weights, set_apart
from geosample.mapping.error.interval import Uncertainty, unsampled_tail
from geosample.mapping.error.kriging import Posterior
from geosample.mapping.error.losses import LOSSES, ClassLoss, QuantityLoss
from geosample.mapping.error.quantities import QuantityDistribution, natural_range
from geosample.mapping.error.scaling import Anamorphosis, Points, Scaling
from geosample.mapping.feature_domain import FeatureDomain
from geosample.mapping.schema import EXTRAPOLATION_LIMIT
from geosample.metrics.catalogue import METRICS
from geosample.models.learner import Learner
from geosample.models.outcomes import Predictions
from geosample.space.neighbours import NeighbourIndex
from geosample.space.sites import Sites

MIN_ROWS = 30
_EXACT_PLACES = 15_000
_SAMPLED_PLACES = 5_000
_TARGET_LINEARITY = 0.5
_LEAST_GAP_FACTOR = 1e-4  # Not 0, since a band of distance may have no other rows.


@dataclass(frozen=True)
class PlaceErrors:
    """For each place: the expected `loss` and whether it `is_capped`.

    A classifier also has calibrated `probabilities`, and a regressor may have an interval.
    """

    loss: Array
    is_capped: Array
    lower: Array | None = None
    upper: Array | None = None
    probabilities: Array | None = None


class ErrorModel:
    """The errors in one domain, estimated from stored hold-outs without fitting the user's model.

    `loss` is the metric's `Loss`, and `random_cv` the metric under random folds. `coverage` is the
    share of held-out rows inside their prediction interval, if there are intervals.
    `has_sampling_weights` is whether the rows' weights were read as sampling weights. The error is
    unknown at places that lack one of the `rarely_missing` features.

    `process` is the exact Gaussian process, and `unevenness` that of `CalibrationRows`.
    `mean_residual` is the held-out mean of the observed value minus the mean of `true_values`.
    These lie within `bounds`.
    """

    def __init__(
        self,
        learner: Learner,
        sites: Sites,
        holdouts: Holdouts,
        domain: FeatureDomain,
        predict: Callable[[pd.DataFrame], Predictions],
        is_changed: Array,
        *,
        metric: str,
        level: float | None,
        rng: np.random.Generator,
    ) -> None:
        """`predict` applies the model on all rows. With `level`, a regressor gets intervals.

        `is_changed` marks the rows at whose place the domain has other feature values.
        """
        self.metric, self.loss, self._distance = metric, LOSSES[metric], sites.metric
        self.holdouts, is_changed = holdouts, is_changed[learner.weighted_rows]
        self.changed_share = float(is_changed.mean())
        # Twice the limit, since a sample leaves out places of a class that the data lacks.
        drawn = domain.sample(2 * _EXACT_PLACES, rng)
        self.rarely_missing = domain.schema.rarely_missing(drawn.table)
        drawn = _without_gaps(domain, drawn, self.rarely_missing)
        chosen = subsample(len(drawn), _SAMPLED_PLACES, rng)
        table, xy = drawn.table.take(chosen), drawn.xy[chosen]
        predictions = predict(table.copy())
        rows = learner.weighted_rows
        known, coords = learner.X.take(rows), sites.neighbours.coords[rows]
        self._schema, self._scaling = domain.schema, Scaling(known, coords, table)
        points = self._scaling.place(known, coords)
        self._rows, self._is_changed = NeighbourIndex(points.location), is_changed
        places = Points(self._scaling.features(table), self._locate(xy))
        unmoved = Points(places.features, self._scaling.location(self._distance.place(xy)))

        if isinstance(self.loss, ClassLoss):
            values = one_hot(learner.classes[0][rows], len(learner.classes[1]))
        else:
            self._observed = learner.y[rows].astype(float)
            self._anamorphosis = Anamorphosis(self._observed, _TARGET_LINEARITY)
            values = self._anamorphosis.transform(self._observed)[:, None]
        weights = sampling_weights(learner, isinstance(self.loss, ClassLoss))
        self.has_sampling_weights = weights is not None
        self._class_factors = None
        if weights is None:
            weights = holdouts.default_weights
            if isinstance(self.loss, ClassLoss) and holdouts.groups is not None:
                # A class's cells say more about its share than the number of its polygons does.
                self._class_factors = values.sum(axis=0) / (weights @ values).clip(1e-9)
        calibrating = weights * _gap_factors(known, table)
        low_rank_xy = xy if len(drawn) > _EXACT_PLACES else None
        given = points, values, is_changed, holdouts.folds, places, low_rank_xy, self._locate, rng
        n_threads = thread_count()
        with thread_limit(1):  # The threads of BLAS would compete with those of the kriging.
            kriging = FittedProcess(*given, n_threads)
            held = CalibrationRows(
                holdouts.scored, kriging.held_out, points, calibrating, unmoved, is_changed, rng
            )
        # The classifier has no weights, so it cannot represent a stratified sample.
        is_stratified = self.has_sampling_weights and np.ptp(weights) > 0
        self._small_sample = None
        if isinstance(self.loss, ClassLoss) and not is_stratified:
            labelled = kriging.points, values, holdouts.default_weights
            seed = int(rng.integers(2**32))
            self._small_sample = SmallSampleEstimate(*labelled, places[kriging.few], seed)
        self.process, self._low_rank = kriging.process, kriging.low_rank
        self.unevenness, self._n_tested = held.unevenness, held.n_rows
        self._calibrate(held, kriging, weights, predictions, level)
        self._correction = 1.0
        if kriging.low_rank:  # Scaled to the exact form's mean loss on the sample.
            wanted, got = (
                self._distribution.expected_loss(posterior, predictions).mean()
                for posterior in (kriging.exact, kriging.low_rank.posterior(places.features, xy))
            )
            self._correction = wanted / got if got else 1.0

    @property
    def uses_classifier(self) -> bool:
        """Whether a second estimate for small samples of classes contributes to the loss."""
        return isinstance(self._distribution, ClassDistribution) and self._distribution.is_blended

    def is_unknown(self, chunk: Chunk) -> Array:
        """The places with a kind of gap that the hold-outs do not represent."""
        return chunk.table[self.rarely_missing].isna().any(axis=1).to_numpy()

    def predict(self, chunk: Chunk, predictions: Predictions) -> PlaceErrors:
        """The errors to expect of the model's `predictions` for a chunk."""
        posterior = self._posterior(chunk)
        if isinstance(self._distribution, ClassDistribution):
            probabilities = self._distribution.probabilities(posterior, predictions)
            loss = self._correction * self._distribution.loss_given(probabilities, predictions)
            return PlaceErrors(
                loss.clip(max=self._limit),
                is_capped=np.zeros(len(loss), dtype=bool),
                probabilities=self._with_class_factors(probabilities),
            )
        expected = self._correction * self._distribution.expected_loss(posterior, predictions)
        loss, is_capped = self._distribution.bounded(expected, predictions)
        # Scores level off far from the data, and so does the expected loss.
        is_capped |= self._schema.extrapolation(chunk.table) > EXTRAPOLATION_LIMIT
        if self._deviations is None:
            return PlaceErrors(loss, is_capped)
        lower, upper = self._distribution.interval(posterior, predictions, self._deviations)
        return PlaceErrors(loss, is_capped, lower, upper)

    def true_values(self, chunk: Chunk, predictions: Predictions) -> tuple[Array, Array]:
        """The mean and the standard deviation of the true value at each place.

        Each has one column for a quantity, or a column for the indicator of each class.
        """
        posterior = self._posterior(chunk)
        if isinstance(self._distribution, QuantityDistribution):
            mean, deviation = self._distribution.moments(posterior, predictions)
            return mean[:, None], deviation[:, None]
        mean = self._with_class_factors(self._distribution.probabilities(posterior, predictions))
        return mean, np.sqrt(mean * (1 - mean))

    def points(self, chunk: Chunk) -> Points:
        """The chunk's features and locations, scaled as those of the `process`."""
        return Points(self._scaling.features(chunk.table), self._locate(chunk.xy))

    def estimate(self, mean_loss: float, n_places: int) -> tuple[float, tuple[float, float]]:
        """The metric and its 90% interval, from the mean expected loss over the whole domain."""
        ends = mean_loss * self._distribution.error_interval.factors(self.uncertainty(n_places))
        if isinstance(self.loss, ClassLoss):
            ends[1] = max(ends[1], 3 / self._n_tested)  # No mistakes in n rows still allows 3 in n.
        low, high = np.sort(self.loss.as_metric(ends.clip(0, self._limit)))
        return float(self.loss.as_metric(np.asarray(mean_loss))), (float(low), float(high))

    def uncertainty(self, n_places: int) -> Uncertainty:
        """That of the mean loss over a domain of so many places."""
        sampling = self._sampling_variance + self._loss_variance / n_places
        return Uncertainty(sampling, self._kriging_variance, self.unevenness, self._tail)

    def _calibrate(
        self,
        held: CalibrationRows,
        kriging: FittedProcess,
        weights: Array,
        predictions: Predictions,
        level: float | None,
    ) -> None:
        """Fit the predictive distribution to the hold-outs, and measure its uncertainty."""
        self._distribution: ClassDistribution | QuantityDistribution
        self.coverage: float | None = None
        self.bounds = 0.0, 1.0
        self._deviations: float | None = None
        self._limit, self._tail = self.loss.limit(predictions), 0.0
        if isinstance(self.loss, ClassLoss):
            self._distribution = ClassDistribution(self.loss, held)
            if self._small_sample:
                self._distribution.blend(
                    self._small_sample, kriging.at_few, predictions[kriging.few]
                )
        else:
            assert isinstance(self.loss, QuantityLoss)
            observed = self._observed
            self.bounds = natural_range(observed, predictions.predicted)
            self._distribution = QuantityDistribution(
                self.loss, self._anamorphosis, self.bounds, held
            )
            if self.metric == "rmse":  # A few extreme values hardly change the absolute error.
                self._tail = unsampled_tail(observed, weights)
            if level is not None:
                self._deviations = self._distribution.conformal_deviations(held, level)
                self.coverage = self._distribution.coverage(held, self._deviations)
        self.mean_residual = self._distribution.mean_residual
        self._kriging_variance = self._distribution.posterior_variance(
            kriging.at_few, predictions[kriging.few], kriging.covariance
        )
        actual = self.loss.actual(held.outcomes)
        expected = self._distribution.expected_loss(held.posterior, held.outcomes)
        at_random = np.average(actual, weights=held.outcomes.row_weights * held.is_random)
        self.random_cv = float(self.loss.as_metric(at_random))
        # The relative variances of the mean unexpected loss, and of one row's loss.
        actual, expected = (losses / (held.mean(losses) or 1.0) for losses in (actual, expected))
        self._sampling_variance = held.variance_of_mean(actual - expected)
        self._loss_variance = held.mean((actual - held.mean(actual)) ** 2)

    def _with_class_factors(self, probabilities: Array) -> Array:
        if self._class_factors is None:
            return probabilities
        weighted = probabilities * self._class_factors
        return weighted / weighted.sum(axis=1, keepdims=True)

    def _posterior(self, chunk: Chunk) -> Posterior:
        if self._low_rank is None:
            return self.process.posterior(self.points(chunk))
        return self._low_rank.posterior(self._scaling.features(chunk.table), chunk.xy)

    def _locate(self, xy: Array) -> Array:
        """Locations in the process. A place counts as changed if its nearest row has changed."""
        location = self._scaling.location(self._distance.place(xy))
        if not self._is_changed.any():
            return location
        nearest = self._rows.nearest(NeighbourIndex(location))[1]
        return set_apart(location, self._is_changed[nearest], is_earlier=False)


def _without_gaps(domain: FeatureDomain, drawn: Chunk, features: pd.Index) -> Chunk:
    gaps = drawn.table[features].isna()
    is_complete = ~gaps.any(axis=1).to_numpy()
    if not is_complete.any():
        raise ValueError(
            f"The map's error is unknown, because the domain lacks values of "
            f"{listing(gaps.columns[gaps.any()])} that the training rows have. Fill them, leave "
            "these features out, or ask only for layers such as 'prediction'."
        )
    return drawn if is_complete.all() else domain.subset(drawn, is_complete)


def _gap_factors(rows: pd.DataFrame, places: pd.DataFrame) -> Array:
    """Factors that make rows with gaps, whose errors are larger, as common as among the places."""
    has_gap, wanted = rows.isna().any(axis=1).to_numpy(), places.isna().any(axis=1).mean()
    if not has_gap.any() or (~has_gap).sum() < MIN_ROWS:
        return np.ones(len(rows))
    factors = np.where(has_gap, wanted / has_gap.mean(), (1 - wanted) / (~has_gap).mean())
    return factors.clip(_LEAST_GAP_FACTOR)


def check_sites(sites: Sites, n_rows: int) -> None:
    """`n_rows` of the sites have weight."""
    sites.check_crs()
    if n_rows < MIN_ROWS:
        raise ValueError(
            f"A map error needs at least {MIN_ROWS} rows of data; got {n_rows}. For fewer, "
            "use gs.evaluate with gs.spatial_nndm_cv."
        )


def check_metric(metric: str, predictions: Predictions) -> None:
    if needed := METRICS[metric].unmet_need(predictions):
        fitting = [name for name in LOSSES if not METRICS[name].unmet_need(predictions)]
        raise ValueError(
            f"The metric {metric!r} needs {needed}, which this model is not. Set metric to one "
            f"that fits it: {listing(fitting)}."
        )
