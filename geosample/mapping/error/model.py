"""A model of the map's errors: kriged expected losses, calibrated on hold-outs."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import ndtri

from geosample.core.arrays import Array, dense_codes, one_hot, subsample
from geosample.core.errors import listing
from geosample.domain.base import Chunk, Domain
from geosample.evaluation.fitted import Fitted
from geosample.evaluation.learner import Learner
from geosample.evaluation.metrics import METRICS
from geosample.evaluation.outcomes import Outcomes, Predictions
from geosample.mapping.error.holdouts import Holdout, fit_holdouts, plan_holdouts
from geosample.mapping.error.kriging import GaussianProcess, Points, Posterior, Scaling
from geosample.mapping.error.losses import LOSSES, Loss
from geosample.space.neighbours import NeighbourIndex
from geosample.space.sites import Sites

MIN_ROWS = 30
_KRIGED_ROWS = 1_000
_TESTED_ROWS = 10_000
_COVARIANCE_POINTS = 1_000
_BANDS = 6
# A band's own correction counts for as much as the overall one once it has this many rows.
_BAND_PRIOR_ROWS = 100
_Z_90 = 1.645


@dataclass(frozen=True)
class PlaceErrors:
    """For each place: the expected `loss`, whether it `is_capped`, and any prediction interval."""

    loss: Array
    is_capped: Array
    lower: Array | None = None
    upper: Array | None = None


class ErrorModel:
    """Fitted once, and then asked about any chunk of the domain.

    `loss` is the metric's `Loss`, `random_cv` the metric under random folds, and `n_failed` the
    hold-outs that the model failed on. `coverage` is the share of held-out rows inside their
    prediction interval, if there are intervals.
    """

    @classmethod
    def fit(
        cls,
        learner: Learner,
        sites: Sites,
        fitted: Fitted,
        domain: Domain,
        *,
        metric: str,
        level: float | None,
        rng: np.random.Generator,
        n_jobs: int | None,
        progress: bool | str,
    ) -> "ErrorModel":
        """`fitted` is the model on all rows. With `level`, a regressor gets intervals."""
        _check_metric(metric, learner.test(fitted, np.arange(1), "the data"))
        return cls(learner, sites, fitted, domain, metric, level, rng, n_jobs, progress)

    def __init__(
        self,
        learner: Learner,
        sites: Sites,
        fitted: Fitted,
        domain: Domain,
        metric: str,
        level: float | None,
        rng: np.random.Generator,
        n_jobs: int | None,
        progress: bool | str,
    ) -> None:
        self.metric, self._level, self._sampled = metric, level, sites.neighbours.centres
        self._scaling = Scaling(learner.X, self._sampled.coords)
        points = self._scaling.place(learner.X, self._sampled.coords)
        tested = subsample(len(sites), _TESTED_ROWS, rng)
        holdouts = plan_holdouts(points, tested, rng)
        done = fit_holdouts(learner, holdouts, n_jobs, progress)
        known = subsample(len(sites), _KRIGED_ROWS, rng)
        targets = _target_columns(learner.y[known], fitted.classes)
        self._process = GaussianProcess.fit(points[known], targets)
        self._calibration = _Calibration(
            done, self._process, known, points, self._sampled, LOSSES[metric]
        )
        self.loss, self._n_tested = self._calibration.loss, len(tested)
        self.random_cv = float(self.loss.as_metric(self._calibration.random_losses.mean()))
        self.n_failed = len(holdouts) - len(done)
        self.coverage: float | None = None
        if fitted.classes is None:
            y = learner.y.astype(float)
            self._credible = y.min() - np.ptp(y), y.max() + np.ptp(y)
        sample = domain.sample(_COVARIANCE_POINTS, rng)
        with learner.blamed("to predict the domain"):
            predictions = fitted.predict(sample.table.copy())
        here = self._scaling.place(sample.table, self._sampled.metric.place(sample.xy))
        covariance, self._limit = (
            self._process.posterior_covariance(here),
            self.loss.limit(predictions),
        )
        self._variance = self.loss.relative_variance(
            self._process.posterior(here), predictions, covariance
        )

    def predict(self, chunk: Chunk, predictions: Predictions) -> PlaceErrors:
        """The errors to expect of the model's `predictions` for a chunk."""
        places = NeighbourIndex(chunk.xy, self._sampled.metric)
        posterior = self._process.posterior(self._scaling.place(chunk.table, places.coords))
        expected = self.loss.expected(posterior, predictions)
        expected = self._calibration.correct(expected, self._sampled.nearest(places)[0])
        # Far outside the data a trend grows without limit, and no hold-out vouches for that.
        worst = self._calibration.worst_loss
        is_capped, expected = (
            (expected > worst) & (predictions.classes is None),
            expected.clip(max=worst),
        )
        if predictions.classes is not None:
            return PlaceErrors(expected, is_capped)
        # A prediction far beyond anything observed, as from a nodata value, is wrong by the excess.
        predicted = predictions.predicted
        excess = self.loss.actual(
            Outcomes(predicted=predicted, observed=predicted.clip(*self._credible))
        )
        errors = PlaceErrors(np.maximum(expected, excess), is_capped)
        if self._level is None:
            return errors
        half_width = ndtri(0.5 + self._level / 2) * self.loss.as_error(errors.loss)
        return replace(errors, lower=predicted - half_width, upper=predicted + half_width)

    def estimate(self, mean_loss: float, n_places: int) -> tuple[float, tuple[float, float]]:
        """The metric and its 90% interval, from the mean expected loss over the whole domain."""
        # Half the sampling variance: the process holds some, and each row is tested many times.
        sampling = _relative_variance(self._calibration.random_losses)
        variance = self._variance + sampling * (0.5 / self._n_tested + 1 / n_places)
        ends = mean_loss * np.exp(np.array([-_Z_90, _Z_90]) * np.sqrt(np.clip(variance, 0, 1)))
        if self.metric == "accuracy":
            ends[1] = max(ends[1], 3 / self._n_tested)  # No mistakes in n rows still allows 3 in n.
        low, high = np.sort(self.loss.as_metric(ends.clip(0, self._limit)))
        return float(self.loss.as_metric(np.asarray(mean_loss))), (float(low), float(high))


def check_sites(sites: Sites) -> None:
    sites.check_crs()
    if len(sites) < MIN_ROWS:
        raise ValueError(
            f"A map error needs at least {MIN_ROWS} rows of data; got {len(sites)}. For fewer, "
            "use gs.evaluate with gs.spatial_nndm_cv."
        )


def _check_metric(metric: str, predictions: Predictions) -> None:
    if needed := METRICS[metric].unmet_need(predictions):
        fitting = [name for name in LOSSES if not METRICS[name].unmet_need(predictions)]
        raise ValueError(
            f"The metric {metric!r} needs {needed}, which this model is not. Set metric to one "
            f"that fits it: {listing(fitting)}."
        )


class _Calibration:
    """The process's expectations put to the test on the hold-outs, blind to the same rows."""

    def __init__(
        self,
        done: list[tuple[Holdout, Outcomes]],
        process: GaussianProcess,
        known: Array,
        points: Points,
        sampled: NeighbourIndex,
        loss_type: type[Loss],
    ) -> None:
        posteriors, distances = [], []
        for holdout, _ in done:
            is_training, test = holdout.is_training, holdout.test
            blind = process.condition_on(is_training[known].nonzero()[0])
            posteriors.append(blind.posterior(points[test]))
            distances.append(sampled[is_training.nonzero()[0]].nearest(sampled[test])[0])
        posterior, held = (
            Posterior.join(posteriors),
            Outcomes.join([outcomes for _, outcomes in done]),
        )
        self._n_rows = min(len(points), _TESTED_ROWS)
        self.loss = loss_type(posterior, held, self._n_rows)
        self._distances = np.concatenate(distances)
        self._actual, self._expected = self.loss.actual(held), self.loss.expected(posterior, held)
        self.worst_loss = self._actual.max()
        self.random_losses = np.concatenate([self.loss.actual(o) for h, o in done if h.is_random])

    def correct(self, expected: Array, distances: Array) -> Array:
        """Scale by the ratio of real to expected loss, at that distance from the training rows."""
        if not self._expected.any():
            return expected
        edges = np.quantile(self._distances, np.arange(1, _BANDS) / _BANDS)
        band = dense_codes(np.searchsorted(edges, self._distances))[1]
        middles = np.bincount(band, self._distances) / np.bincount(band)
        real, foreseen = (
            np.bincount(band, losses) + losses.sum() * _BAND_PRIOR_ROWS / self._n_rows
            for losses in (self._actual, self._expected)
        )
        return expected * np.interp(distances, middles, real / foreseen)


def _target_columns(values: Array, classes: pd.Index | None) -> Array:
    if classes is None:
        return values.astype(float)[:, None]
    return one_hot(classes.get_indexer(pd.Index(values, dtype=values.dtype)), len(classes))


def _relative_variance(losses: Array) -> float:
    return float((losses / losses.mean()).var()) if losses.any() else 0.0
