"""The metrics of a map error, as the mean of a loss."""

from abc import ABC, abstractmethod

import numpy as np

from geosample.core.arrays import Array, one_hot
from geosample.models.outcomes import Outcomes, Predictions


class Loss(ABC):
    label: str

    @abstractmethod
    def actual(self, outcomes: Outcomes) -> Array: ...

    def limit(self, predictions: Predictions) -> float:
        """The largest possible loss."""
        return np.inf

    def as_error(self, loss: Array) -> Array:
        return loss

    def as_metric(self, loss: Array) -> Array:
        return self.as_error(loss)


class QuantityLoss(Loss):
    """A power of the absolute residual."""

    def __init__(self, label: str, power: int) -> None:
        self.label, self.power = label, power

    def of(self, residuals: Array) -> Array:
        return np.abs(residuals) ** self.power

    def actual(self, outcomes: Outcomes) -> Array:
        return self.of(outcomes.residuals)

    def as_error(self, loss: Array) -> Array:
        return loss ** (1 / self.power)


class ClassLoss(Loss):
    @abstractmethod
    def costs(self, predictions: Predictions) -> Array:
        """Each row's loss for each possible true class."""

    def actual(self, outcomes: Outcomes) -> Array:
        return self.costs(outcomes)[np.arange(len(outcomes)), outcomes.observed]

    def expected(self, probabilities: Array, predictions: Predictions) -> Array:
        return np.einsum("rc,rc->r", probabilities, self.costs(predictions))


class _Brier(ClassLoss):
    label = "Expected Brier score"

    def costs(self, predictions: Predictions) -> Array:
        scores = predictions.scores
        assert scores is not None
        costs = (scores**2).sum(axis=1, keepdims=True) - 2 * scores + 1
        return costs.clip(0) / (2 if scores.shape[1] == 2 else 1)

    def limit(self, predictions: Predictions) -> float:
        assert predictions.classes is not None
        return 2.0 if len(predictions.classes) > 2 else 1.0


class _Misclassification(ClassLoss):
    label = "Probability of a wrong class"

    def costs(self, predictions: Predictions) -> Array:
        assert predictions.classes is not None
        return 1 - one_hot(predictions.predicted, len(predictions.classes))

    def limit(self, predictions: Predictions) -> float:
        return 1.0

    def as_metric(self, loss: Array) -> Array:
        return 1 - loss


LOSSES: dict[str, Loss] = {
    "rmse": QuantityLoss("Expected RMSE", 2),
    "mae": QuantityLoss("Expected absolute error", 1),
    "brier": _Brier(),
    "accuracy": _Misclassification(),
}
