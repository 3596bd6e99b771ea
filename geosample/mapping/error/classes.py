"""The predictive distribution of a class: its probabilities and its expected loss."""

import numpy as np
import scipy

from geosample.core.arrays import Array, one_hot
from geosample.mapping.error.classifier import SmallSampleEstimate
from geosample.mapping.error.holdouts import CalibrationRows
from geosample.mapping.error.interval import ErrorInterval
from geosample.mapping.error.kriging import Posterior
from geosample.mapping.error.losses import ClassLoss
from geosample.models.outcomes import Predictions

_INTERCEPT_PRECISION = 2.0
# Even if the hold-outs have no mistakes, some places are less certain than others.
_SMALLEST_RATIO = 0.05
# The classifier overestimates the loss, often several times, wherever the model is the better one.
_LARGEST_CLASSIFIER_RATIO = 1.1
# The classifier also finds patterns in random labels, so it counts fully only if the hold-outs show
# that the model avoids this share of the loss of chance.
_CLEAR_SKILL = 0.3


class ClassDistribution:
    """Kriged indicators and the model's scores, combined by a multinomial logistic regression."""

    # These constants were fitted on real landscapes; the benchmarks refit them with each left out.
    # Priors (centre, scale) for the coefficients of the kriging and of the model. They are normal,
    # but with a long upper tail, since well separated classes need much larger coefficients.
    kriging_prior, model_prior = (2.7, 0.7), (0.6, 0.5)
    classifier_weight = 0.6
    error_interval = ErrorInterval(deviations=1.85, kriging_weight=0.57)

    def __init__(self, loss: ClassLoss, held: CalibrationRows) -> None:
        self._loss, n_classes = loss, held.posterior.mean.shape[1]
        self.is_blended = False
        centres, scales = np.array([self.kriging_prior, self.model_prior]).T
        # If some hold-out has no probabilities, the model's labels are used everywhere.
        self._uses_probabilities = held.outcomes.has_probabilities
        predictors = self._predictors(held.posterior, held.outcomes)
        truth = one_hot(held.outcomes.observed, n_classes)
        counts = held.counts[:, None]

        def negative_log_posterior(weights: Array) -> tuple[float, Array]:
            logs = scipy.special.log_softmax(_logits(predictors, weights), axis=1)
            shifts, intercepts = (weights[:2] - centres) / scales, weights[2:]
            above, below = shifts.clip(min=0), shifts.clip(max=0)
            penalty = np.log1p(above**2).sum() + below @ below
            penalty += _INTERCEPT_PRECISION * intercepts @ intercepts
            excess = counts * (np.exp(logs) - truth)
            gradient = np.r_[
                [np.vdot(excess, part) for part in predictors] + shifts / (1 + above**2) / scales,
                excess.sum(axis=0) + _INTERCEPT_PRECISION * intercepts,
            ]
            return penalty / 2 - np.vdot(counts * truth, logs), gradient

        self._weights = scipy.optimize.minimize(
            negative_log_posterior, np.r_[centres, np.zeros(n_classes)], jac=True, method="L-BFGS-B"
        ).x
        probabilities = self.probabilities(held.posterior, held.outcomes)
        expected = loss.expected(probabilities, held.outcomes)
        # The regression has already fitted the level, so only a clear mismatch is corrected.
        ratio = held.loss_ratio(loss.actual(held.outcomes), expected, shrinkage=1.0)
        self._ratio = max(ratio, _SMALLEST_RATIO)
        self.mean_residual = held.weights @ (truth - probabilities)

    def blend(
        self, other: SmallSampleEstimate, posterior: Posterior, predictions: Predictions
    ) -> None:
        """Scale the losses to a geometric mean of the two estimates at the same places.

        In a small sample, their errors are partly independent, so the mean is closer than either.
        """
        probabilities = self.probabilities(posterior, predictions)
        if not (own := self.loss_given(probabilities, predictions).mean()):
            return
        chance = self._loss.costs(predictions).mean(axis=0) @ probabilities.mean(axis=0)
        trust = other.relevance * np.interp(1 - own / chance, [0, _CLEAR_SKILL], [0, 1])
        if not trust:
            return
        ratio = self._loss.expected(other.probabilities, predictions).mean() / own
        self._ratio *= min(ratio, _LARGEST_CLASSIFIER_RATIO) ** (self.classifier_weight * trust)
        self.is_blended = True

    def probabilities(self, posterior: Posterior, predictions: Predictions) -> Array:
        logits = _logits(self._predictors(posterior, predictions), self._weights)
        return scipy.special.softmax(logits, axis=1)

    def expected_loss(self, posterior: Posterior, predictions: Predictions) -> Array:
        return self.loss_given(self.probabilities(posterior, predictions), predictions)

    def loss_given(self, probabilities: Array, predictions: Predictions) -> Array:
        return self._ratio * self._loss.expected(probabilities, predictions)

    def posterior_variance(
        self, posterior: Posterior, predictions: Predictions, covariance: Array
    ) -> float:
        """The relative variance of the mean loss, from the covariance of the kriging errors."""
        costs, total = self._loss.costs(predictions), self.expected_loss(posterior, predictions)
        contrasts, n_classes = costs - costs.mean(axis=1, keepdims=True), costs.shape[1]
        # The probabilities sum to one, so the errors of the classes are negatively correlated.
        variance = np.vdot(contrasts, covariance @ contrasts) * n_classes / (n_classes - 1)
        return float(variance / max(total.sum(), 1e-12) ** 2)

    def _predictors(self, posterior: Posterior, predictions: Predictions) -> tuple[Array, Array]:
        scores = predictions.scores
        if scores is None or not (self._uses_probabilities and predictions.has_probabilities):
            scores = one_hot(predictions.predicted, posterior.mean.shape[1])
        return posterior.mean.clip(0, 1), scores


def _logits(predictors: tuple[Array, Array], weights: Array) -> Array:
    return weights[0] * predictors[0] + weights[1] * predictors[1] + weights[2:]
