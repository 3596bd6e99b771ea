"""The loss to expect from a prediction, given the process's posterior."""

from abc import ABC, abstractmethod

import numpy as np
from scipy.special import erf, log_softmax, softmax

from geosample.core.arrays import Array, one_hot
from geosample.evaluation.outcomes import Outcomes, Predictions
from geosample.mapping.error.kriging import Posterior


class Loss(ABC):
    """A metric row by row, with the process's posteriors tuned to the held-out rows.

    Each row is held out several times, so `n_rows` says how much evidence there really is.
    """

    label: str

    @abstractmethod
    def __init__(self, posterior: Posterior, held: Outcomes, n_rows: int) -> None: ...

    @abstractmethod
    def actual(self, outcomes: Outcomes) -> Array: ...

    @abstractmethod
    def expected(self, posterior: Posterior, outcomes: Predictions) -> Array: ...

    @abstractmethod
    def relative_variance(
        self, posterior: Posterior, outcomes: Predictions, covariance: Array
    ) -> float:
        """The relative variance of the mean loss, from posteriors that are wrong together."""

    def limit(self, outcomes: Predictions) -> float:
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
    _VARIANCE_FACTOR = 2.5

    def __init__(self, posterior: Posterior, held: Outcomes, n_rows: int) -> None:
        from scipy.optimize import minimize_scalar

        self._seen = posterior.mean[:, 0]
        level = self._level(posterior)
        surprise = (held.observed - self._seen) ** 2 / posterior.variance + 1e-12

        def factor(slope: float) -> float:
            return float(np.mean(surprise * np.exp(-slope * level)))

        def negative_log_likelihood(slope: float) -> float:
            """That of a gamma regression, with the best intercept for this slope."""
            return n_rows * np.log(factor(slope)) + self._SLOPE_PENALTY * slope**2 / 2

        self._slope = minimize_scalar(negative_log_likelihood, bounds=(-2, 2)).x
        self._factor = factor(self._slope)

    def relative_variance(
        self, posterior: Posterior, outcomes: Predictions, covariance: Array
    ) -> float:
        bias = posterior.mean[:, 0] - outcomes.predicted
        variance = 4 * bias @ covariance @ bias + 2 * np.vdot(covariance, covariance)
        return float(
            self._VARIANCE_FACTOR * variance / (bias**2 + self._variance(posterior)).sum() ** 2
        )

    def _level(self, posterior: Posterior) -> Array:
        within = posterior.mean[:, 0].clip(self._seen.min(), self._seen.max())
        return ((within - self._seen.mean()) / (self._seen.std() or 1.0)).clip(-5, 5)

    def _variance(self, posterior: Posterior) -> Array:
        return posterior.variance * self._factor * np.exp(self._slope * self._level(posterior))


class _Squared(_QuantityLoss):
    label = "Expected RMSE"

    def actual(self, outcomes: Outcomes) -> Array:
        return outcomes.residuals**2

    def expected(self, posterior: Posterior, outcomes: Predictions) -> Array:
        return (posterior.mean[:, 0] - outcomes.predicted) ** 2 + self._variance(posterior)

    def as_error(self, loss: Array) -> Array:
        return np.sqrt(loss)


class _Absolute(_QuantityLoss):
    label = "Expected absolute error"

    def actual(self, outcomes: Outcomes) -> Array:
        return np.abs(outcomes.residuals)

    def expected(self, posterior: Posterior, outcomes: Predictions) -> Array:
        """The mean of a folded normal distribution."""
        bias, width = (
            posterior.mean[:, 0] - outcomes.predicted,
            np.sqrt(2 * self._variance(posterior)),
        )
        return width * np.exp(-((bias / width) ** 2)) / np.sqrt(np.pi) + bias * erf(bias / width)

    def relative_variance(
        self, posterior: Posterior, outcomes: Predictions, covariance: Array
    ) -> float:
        # It moves as the root of the squared error does.
        return super().relative_variance(posterior, outcomes, covariance) / 4


class _ClassLoss(Loss):
    """Class probabilities by logistic regression on the posterior and the model's own answer."""

    # For the posterior, the model's answer, and each class's intercept.
    _PRIOR_WEIGHTS = (1.0, 0.0, 0.0)
    _PENALTIES = (2.0, 4.0, 40.0)

    def __init__(self, posterior: Posterior, held: Outcomes, n_rows: int) -> None:
        from scipy.optimize import minimize

        n_classes = posterior.mean.shape[1]
        prior, penalty = np.repeat([self._PRIOR_WEIGHTS, self._PENALTIES], [1, 1, n_classes], 1)
        covariates, truth = self._covariates(posterior, held), one_hot(held.observed, n_classes)
        share = n_rows / len(held)

        def negative_log_likelihood(weights: Array) -> tuple[float, Array]:
            logs, shift = (
                log_softmax(covariates @ weights[:2] + weights[2:], axis=1),
                weights - prior,
            )
            excess = np.exp(logs) - truth
            gradient = np.append(np.einsum("rc,rcw->w", excess, covariates), excess.sum(axis=0))
            value = penalty @ shift**2 / 2 - share * np.vdot(truth, logs)
            return value, penalty * shift + share * gradient

        self._weights = minimize(negative_log_likelihood, prior, jac=True, method="L-BFGS-B").x

    @abstractmethod
    def _costs(self, outcomes: Predictions) -> Array:
        """Each row's loss, were it of each class."""

    def actual(self, outcomes: Outcomes) -> Array:
        return self._costs(outcomes)[np.arange(len(outcomes)), outcomes.observed]

    def expected(self, posterior: Posterior, outcomes: Predictions) -> Array:
        odds = self._covariates(posterior, outcomes) @ self._weights[:2] + self._weights[2:]
        return (softmax(odds, axis=1) * self._costs(outcomes)).sum(axis=1)

    def relative_variance(
        self, posterior: Posterior, outcomes: Predictions, covariance: Array
    ) -> float:
        costs, total = self._costs(outcomes), self.expected(posterior, outcomes).sum()
        stakes = costs - costs.mean(axis=1, keepdims=True)
        # The probabilities sum to one, so what one class gains the others lose.
        variance = (
            np.vdot(stakes, covariance @ stakes) * costs.shape[1] / max(costs.shape[1] - 1, 1)
        )
        return float(variance / max(total, 1e-12) ** 2)

    def limit(self, outcomes: Predictions) -> float:
        return 1.0

    def _covariates(self, posterior: Posterior, outcomes: Predictions) -> Array:
        answer = outcomes.scores
        if answer is None or not outcomes.has_probabilities:
            answer = one_hot(outcomes.predicted, posterior.mean.shape[1])
        return np.stack([posterior.mean / np.sqrt(posterior.variance)[:, None], answer], axis=-1)


class _Brier(_ClassLoss):
    label = "Expected Brier score"

    def _costs(self, outcomes: Predictions) -> Array:
        probabilities = outcomes.scores
        assert probabilities is not None
        costs = (probabilities**2).sum(axis=1, keepdims=True) - 2 * probabilities + 1
        return costs.clip(0) / (2 if probabilities.shape[1] == 2 else 1)

    def limit(self, outcomes: Predictions) -> float:
        assert outcomes.classes is not None
        return 2.0 if len(outcomes.classes) > 2 else 1.0


class _Wrong(_ClassLoss):
    label = "Probability of a wrong class"

    def _costs(self, outcomes: Predictions) -> Array:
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
