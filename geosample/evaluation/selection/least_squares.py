"""Least squares on any set of features, from one pass over each fold's training rows."""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np

from geosample.core.arrays import Array
from geosample.models.fitted import Fitted
from geosample.models.learner import Learner

_MAX_STORED = 10_000_000
# Cross-products square the condition number. Up to this one, ten digits are left.
_MAX_CONDITION = 1e6


@dataclass(frozen=True)
class _Line:
    coefficients: Array
    intercept: float

    def predict(self, X: Array) -> Array:
        return X @ self.coefficients + self.intercept


class LeastSquares:
    """The fits of a plain `LinearRegression` or `Ridge`, wherever they are sure to be the same."""

    def __init__(self, learner: Learner) -> None:
        self._learner = learner
        self._columns = {name: at for at, name in enumerate(learner.features)}
        self._moments: dict[str, tuple[Array, Array]] = {}

    @staticmethod
    def suits(learner: Learner, n_folds: int) -> bool:
        from sklearn.linear_model import LinearRegression, Ridge

        model = learner.model
        return (
            type(model) in (LinearRegression, Ridge)
            and model.fit_intercept is True
            and model.positive is False
            and getattr(model, "solver", "auto") in ("auto", "cholesky", "svd")
            and isinstance(alpha := getattr(model, "alpha", 0), int | float)
            and 0 <= alpha < np.inf
            and learner.y.dtype.kind in "iuf"
            and n_folds * len(learner.features) ** 2 <= _MAX_STORED
            and all(isinstance(t, np.dtype) and t.kind in "iuf" for t in learner.X.dtypes)
            and bool(np.isfinite(learner.X.to_numpy(dtype=float)).all())
        )

    def fit(self, features: list[Hashable], train: Array, where: str) -> Fitted | None:
        """None for features near collinear, where the model has its own way of coping."""
        if where not in self._moments:
            self._moments[where] = self._measure(train)
        (means, products), model = self._moments[where], self._learner.model
        at = [self._columns[name] for name in features]
        normal = products[np.ix_(at, at)] + getattr(model, "alpha", 0) * np.eye(len(at))
        scale = np.sqrt(normal.diagonal())
        if not (scale > 0).all() or not np.isfinite(normal).all():
            return None
        scaled = normal / np.outer(scale, scale)
        least, most = np.linalg.eigvalsh(scaled)[[0, -1]]
        if least * _MAX_CONDITION < most:
            return None
        if not hasattr(model, "alpha"):  # It ignores directions that are tiny in the data's units.
            cutoff = max(model.tol, len(train) * np.finfo(float).eps)
            if (least / most) ** 0.5 * scale.min() / scale.max() < 2 * cutoff:
                return None
        coefficients = np.linalg.solve(scaled, products[at, -1] / scale) / scale
        return Fitted(_Line(coefficients, means[-1] - means[at] @ coefficients))

    def _measure(self, train: Array) -> tuple[Array, Array]:
        """The means and centred cross-products of the features, with the target last."""
        learner = self._learner
        table = np.column_stack([learner.X.to_numpy(dtype=float)[train], learner.y[train]])
        weights = np.ones(len(train)) if learner.weights is None else learner.weights[train]
        with np.errstate(all="ignore"):
            means = weights @ table / weights.sum()
            centred = (table - means) * np.sqrt(weights)[:, None]
            centred[:, np.ptp(table[weights > 0], axis=0) == 0 if weights.any() else []] = 0
            return means, centred.T @ centred
