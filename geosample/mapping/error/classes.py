"""The predictive distribution of a class: its probabilities and its expected loss."""

import numpy as np
import scipy

from geosample.core.arrays import Array, one_hot
from geosample.mapping.error.holdouts import CalibrationRows
from geosample.mapping.error.interval import ErrorInterval
from geosample.mapping.error.kriging import Posterior
from geosample.mapping.error.losses import ClassLoss
from geosample.models.outcomes import Predictions

# Added to a probability before its logarithm is taken, since no source is ever quite certain.
_DOUBT = 0.05
_INTERCEPT_PRECISION = 2.0
# Hold-outs without a mistake do not make every place equally safe.
_LEAST_RATIO = 0.05


class ClassDistribution:
    """Indicator kriging and the model's answer, calibrated by a multinomial logistic regression."""

    # Fitted as in QuantityDistribution. The first two are normal priors, as a mean and a precision,
    # for the weight of the kriged indicators and that of the model's own answer.
    kriging_prior, model_prior = (1.0, 10.0), (0.2, 30.0)
    error_interval = ErrorInterval(kriging_weight=0.65, below=1.75, above=1.75)

    def __init__(self, loss: ClassLoss, held: CalibrationRows) -> None:
        self._loss, n_classes = loss, held.posterior.mean.shape[1]
        intercepts = [(0.0, _INTERCEPT_PRECISION)] * n_classes
        prior, precision = np.array([self.kriging_prior, self.model_prior, *intercepts]).T
        # If some hold-out gave no probabilities, the weight is learned for labels and used on them.
        self._uses_probabilities = held.outcomes.has_probabilities
        predictors = self._predictors(held.posterior, held.outcomes)
        truth = one_hot(held.outcomes.observed, n_classes)
        counts = held.counts[:, None]

        def negative_log_posterior(weights: Array) -> tuple[float, Array]:
            logs, shift = (
                scipy.special.log_softmax(_logits(predictors, weights), axis=1),
                weights - prior,
            )
            excess = counts * (np.exp(logs) - truth)
            gradient = np.r_[[np.vdot(excess, part) for part in predictors], excess.sum(axis=0)]
            value = precision @ shift**2 / 2 - np.vdot(counts * truth, logs)
            return value, precision * shift + gradient

        self._weights = scipy.optimize.minimize(
            negative_log_posterior, prior, jac=True, method="L-BFGS-B"
        ).x
        expected = loss.expected(self.probabilities(held.posterior, held.outcomes), held.outcomes)
        ratio = max(held.mean(loss.actual(held.outcomes)) / held.mean(expected), _LEAST_RATIO)
        # On a probability sample the ratio is right on average, whatever the priors get wrong.
        self._ratio = ratio ** (1 - held.unevenness)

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
        """The relative variance of the mean loss, from indicators that are wrong together."""
        costs, total = self._loss.costs(predictions), self.expected_loss(posterior, predictions)
        stakes, n_classes = costs - costs.mean(axis=1, keepdims=True), costs.shape[1]
        # The probabilities sum to one, so what one class gains the others lose.
        variance = np.vdot(stakes, covariance @ stakes) * n_classes / (n_classes - 1)
        return float(variance / max(total.sum(), 1e-12) ** 2)

    def _predictors(self, posterior: Posterior, predictions: Predictions) -> tuple[Array, Array]:
        answer = predictions.scores
        if answer is None or not (self._uses_probabilities and predictions.has_probabilities):
            answer = one_hot(predictions.predicted, posterior.mean.shape[1])
        return np.log(posterior.mean.clip(0) + _DOUBT), np.log(answer + _DOUBT)


def _logits(predictors: tuple[Array, Array], weights: Array) -> Array:
    return weights[0] * predictors[0] + weights[1] * predictors[1] + weights[2:]
