"""The predictive distribution of a class: its probabilities and its expected loss."""

import numpy as np
import scipy

from geosample.core.arrays import Array, one_hot
from geosample.evaluation.outcomes import Predictions
from geosample.mapping.error.holdouts import HeldOut
from geosample.mapping.error.kriging import Posterior
from geosample.mapping.error.losses import ClassLoss

# Normal priors for the weight of the kriged indicators, that of the model's own answer, and each
# class's intercept.
_PRIOR_MEANS = (1.0, 0.0, 0.0)
_PRIOR_PRECISIONS = (2.0, 4.0, 4.0)


class ClassDistribution:
    """Indicator kriging and the model's answer, calibrated by a multinomial logistic regression."""

    # As in QuantityDistribution.
    variance_weights = (0.3, 1.7)
    interval_ends = (-1.645, 1.645)

    def __init__(self, loss: ClassLoss, held: HeldOut) -> None:
        self._loss, n_classes = loss, held.posterior.mean.shape[1]
        prior, precision = np.repeat([_PRIOR_MEANS, _PRIOR_PRECISIONS], [1, 1, n_classes], axis=1)
        # If some hold-out gave no probabilities, the weight is learned for labels and used on them.
        self._uses_probabilities = held.outcomes.has_probabilities
        predictors = self._predictors(held.posterior, held.outcomes)
        truth = one_hot(held.outcomes.observed, n_classes)
        counts = held.n_rows * held.weights[:, None]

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

    def expected_loss(self, posterior: Posterior, predictions: Predictions) -> Array:
        logits = _logits(self._predictors(posterior, predictions), self._weights)
        return np.einsum(
            "rc,rc->r", scipy.special.softmax(logits, axis=1), self._loss.costs(predictions)
        )

    def bounded(self, loss: Array, predictions: Predictions) -> tuple[Array, Array]:
        return loss.clip(max=self._loss.limit(predictions)), np.zeros(len(loss), dtype=bool)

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
        return posterior.mean / np.sqrt(posterior.variance)[:, None], answer


def _logits(predictors: tuple[Array, Array], weights: Array) -> Array:
    return weights[0] * predictors[0] + weights[1] * predictors[1] + weights[2:]
