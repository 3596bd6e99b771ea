"""The loss to expect from a prediction, given the surrogate's guess at the truth."""

from abc import ABC, abstractmethod

import numpy as np
from scipy.special import erf, log_softmax, softmax

from geosample.arrays import Array, one_hot
from geosample.evaluation.map_error.surrogate import Guess
from geosample.evaluation.outcomes import Outcomes


class Loss(ABC):
    """A metric row by row, with the surrogate's guesses tuned to the held-out rows.

    Each row is held out several times, so `n_rows` says how much evidence there really is.
    """

    label: str

    @abstractmethod
    def __init__(self, guess: Guess, held: Outcomes, n_rows: int) -> None: ...

    @abstractmethod
    def actual(self, outcomes: Outcomes) -> Array: ...

    @abstractmethod
    def expected(self, guess: Guess, outcomes: Outcomes) -> Array: ...

    @abstractmethod
    def doubt(self, guess: Guess, outcomes: Outcomes, covariance: Array) -> float:
        """The relative variance of the mean loss, from guesses that are wrong together."""

    def limit(self, outcomes: Outcomes) -> float:
        """The top of the range of the loss."""
        return np.inf

    def as_error(self, loss: Array) -> Array:
        return loss

    def as_metric(self, loss: Array) -> Array:
        return self.as_error(loss)


class _QuantityLoss(Loss):
    """Lets the variance rise or fall with the target's level, as it does for counts and stocks."""

    _SLOPE_PENALTY = 25
    # The process takes its own variances as known. This allowance for their error is empirical:
    # it brings the interval's coverage near 90%.
    _DOUBT_FACTOR = 2.5

    def __init__(self, guess: Guess, held: Outcomes, n_rows: int) -> None:
        from scipy.optimize import minimize_scalar

        self._seen = guess.mean[:, 0]
        level = self._level(guess)
        surprise = (held.observed - self._seen) ** 2 / guess.variance + 1e-12

        def factor(slope: float) -> float:
            return float(np.mean(surprise * np.exp(-slope * level)))

        def misfit(slope: float) -> float:
            """That of a gamma regression, with the best intercept for this slope."""
            return n_rows * np.log(factor(slope)) + self._SLOPE_PENALTY * slope**2 / 2

        self._slope = minimize_scalar(misfit, bounds=(-2, 2)).x
        self._factor = factor(self._slope)

    def doubt(self, guess: Guess, outcomes: Outcomes, covariance: Array) -> float:
        bias = guess.mean[:, 0] - outcomes.predicted
        variance = 4 * bias @ covariance @ bias + 2 * np.vdot(covariance, covariance)
        return float(self._DOUBT_FACTOR * variance / (bias**2 + self._variance(guess)).sum() ** 2)

    def _level(self, guess: Guess) -> Array:
        within = guess.mean[:, 0].clip(self._seen.min(), self._seen.max())
        return ((within - self._seen.mean()) / (self._seen.std() or 1.0)).clip(-5, 5)

    def _variance(self, guess: Guess) -> Array:
        return guess.variance * self._factor * np.exp(self._slope * self._level(guess))


class _Squared(_QuantityLoss):
    label = "Expected RMSE"

    def actual(self, outcomes: Outcomes) -> Array:
        return outcomes.residuals**2

    def expected(self, guess: Guess, outcomes: Outcomes) -> Array:
        return (guess.mean[:, 0] - outcomes.predicted) ** 2 + self._variance(guess)

    def as_error(self, loss: Array) -> Array:
        return np.sqrt(loss)


class _Absolute(_QuantityLoss):
    label = "Expected absolute error"

    def actual(self, outcomes: Outcomes) -> Array:
        return np.abs(outcomes.residuals)

    def expected(self, guess: Guess, outcomes: Outcomes) -> Array:
        """The mean of a folded normal distribution."""
        bias, width = guess.mean[:, 0] - outcomes.predicted, np.sqrt(2 * self._variance(guess))
        return width * np.exp(-((bias / width) ** 2)) / np.sqrt(np.pi) + bias * erf(bias / width)

    def doubt(self, guess: Guess, outcomes: Outcomes, covariance: Array) -> float:
        # It moves as the root of the squared error does.
        return super().doubt(guess, outcomes, covariance) / 4


class _ClassLoss(Loss):
    """Turns the guess and the model's own answer into class chances, by logistic regression."""

    # For the guess, the model's answer, and each class's intercept.
    _PRIOR_WEIGHTS = (1.0, 0.0, 0.0)
    _PENALTIES = (2.0, 4.0, 40.0)

    def __init__(self, guess: Guess, held: Outcomes, n_rows: int) -> None:
        from scipy.optimize import minimize

        n_classes = guess.mean.shape[1]
        prior, penalty = np.repeat([self._PRIOR_WEIGHTS, self._PENALTIES], [1, 1, n_classes], 1)
        clues, truth = self._clues(guess, held), one_hot(held.observed, n_classes)
        share = n_rows / len(held)

        def misfit(weights: Array) -> tuple[float, Array]:
            logs, shift = log_softmax(clues @ weights[:2] + weights[2:], axis=1), weights - prior
            excess = np.exp(logs) - truth
            gradient = np.append(np.einsum("rc,rcw->w", excess, clues), excess.sum(axis=0))
            value = penalty @ shift**2 / 2 - share * np.vdot(truth, logs)
            return value, penalty * shift + share * gradient

        self._weights = minimize(misfit, prior, jac=True, method="L-BFGS-B").x

    @abstractmethod
    def _costs(self, outcomes: Outcomes) -> Array:
        """Each row's loss, were it of each class."""

    def actual(self, outcomes: Outcomes) -> Array:
        return self._costs(outcomes)[np.arange(len(outcomes)), outcomes.observed]

    def expected(self, guess: Guess, outcomes: Outcomes) -> Array:
        odds = self._clues(guess, outcomes) @ self._weights[:2] + self._weights[2:]
        return (softmax(odds, axis=1) * self._costs(outcomes)).sum(axis=1)

    def doubt(self, guess: Guess, outcomes: Outcomes, covariance: Array) -> float:
        costs, total = self._costs(outcomes), self.expected(guess, outcomes).sum()
        stakes = costs - costs.mean(axis=1, keepdims=True)
        # The chances sum to one, so what one class gains the others lose.
        variance = (
            np.vdot(stakes, covariance @ stakes) * costs.shape[1] / max(costs.shape[1] - 1, 1)
        )
        return float(variance / max(total, 1e-12) ** 2)

    def limit(self, outcomes: Outcomes) -> float:
        return 1.0

    def _clues(self, guess: Guess, outcomes: Outcomes) -> Array:
        answer = outcomes.scores
        if answer is None or not outcomes.has_probabilities:
            answer = one_hot(outcomes.predicted, guess.mean.shape[1])
        return np.stack([guess.mean / np.sqrt(guess.variance)[:, None], answer], axis=-1)


class _Brier(_ClassLoss):
    label = "Expected Brier score"

    def _costs(self, outcomes: Outcomes) -> Array:
        chances = outcomes.scores
        assert chances is not None
        costs = (chances**2).sum(axis=1, keepdims=True) - 2 * chances + 1
        return costs.clip(0) / (2 if chances.shape[1] == 2 else 1)

    def limit(self, outcomes: Outcomes) -> float:
        assert outcomes.classes is not None
        return 2.0 if len(outcomes.classes) > 2 else 1.0


class _Wrong(_ClassLoss):
    label = "Chance of a wrong class"

    def _costs(self, outcomes: Outcomes) -> Array:
        assert outcomes.classes is not None
        return 1 - one_hot(outcomes.predicted, len(outcomes.classes))

    def as_metric(self, loss: Array) -> Array:
        return 1 - loss


LOSSES: dict[str, type[Loss]] = {
    "rmse": _Squared,
    "mae": _Absolute,
    "brier": _Brier,
    "accuracy": _Wrong,
}
