"""What a worker does: fit some folds on some of the features."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from geosample.core.arrays import Array
from geosample.core.errors import FoldError, listing
from geosample.evaluation.fitting import FoldJob, fit_fold
from geosample.evaluation.selection.least_squares import LeastSquares
from geosample.models.estimators import parts
from geosample.models.fitted import Fitted
from geosample.models.learner import Learner

Subset = tuple[Hashable, ...]

# These parts of scikit-learn never look at a column's name, and check arrays much faster.
_TAKE_ARRAYS = tuple(
    f"sklearn.{module}"
    for module in (
        *("linear_model", "tree", "neighbors", "svm", "naive_bayes", "discriminant_analysis"),
        *("ensemble._forest", "ensemble._gb", "pipeline", "impute._base", "decomposition"),
        *("preprocessing._data", "preprocessing._polynomial"),
    )
)


@dataclass
class Study:
    """What the workers share."""

    plan: FoldJob

    @cached_property
    def has_own_metric(self) -> bool:
        """Such a metric may read the table and the fitted model."""
        return any(map(callable, (self.plan.metrics or {}).values()))

    @cached_property
    def least_squares(self) -> LeastSquares | None:
        learner = self.plan.learner
        return LeastSquares(learner) if LeastSquares.suits(learner, len(self.plan.rule)) else None


def fit_folds(study: Study, job: tuple[Subset, list[int], bool]) -> list[Any]:
    from sklearn import config_context

    subset, (first, *rest), is_pooled = job
    learner = _SubsetLearner(study, list(subset))
    plans = [replace(study.plan, learner=learner, is_pooled=is_pooled)]
    try:
        results = [fit_fold(plans, (0, first))]
        with config_context(skip_parameter_validation=learner.values is not None or None):
            return results + [fit_fold(plans, (0, fold)) for fold in rest]
    except FoldError as error:
        hint = (
            " If it needs more features, set min_features." if "n_components" in str(error) else ""
        )
        raise FoldError(f"With the features {listing(subset, 20)}: {error}{hint}") from error


class _SubsetLearner(Learner):
    """A learner with fewer features."""

    def __init__(self, study: Study, features: list[Hashable]) -> None:
        from geosample.evaluation.selection.narrowing import narrowed

        whole = study.plan.learner
        vars(self).update(vars(whole))
        self.features, self.X = features, whole.X[features]
        self.model = narrowed(whole.model, whole.features, features)
        self.values: Array | None = None
        self._least_squares: LeastSquares | None = None
        if not study.has_own_metric and _takes_arrays(self.model, self.X):
            self.values = self.X.to_numpy()
            self.X = pd.DataFrame(self.values, copy=False)
            is_plain = (self._pos_label, self.threshold, self.validation) == (None, None, None)
            # In single precision the model's own rounding is part of its score.
            if self.values.dtype != np.float32 and is_plain:
                self._least_squares = study.least_squares

    def fit(self, train: Array, where: str) -> Fitted:
        quick = self._least_squares and self._least_squares.fit(self.features, train, where)
        return quick or super().fit(train, where)

    def as_input(self, rows: pd.DataFrame) -> Any:
        return rows.copy() if self.values is None else rows.to_numpy(copy=True)

    def table(self, rows: Array) -> Any:
        if self.values is None:
            return super().table(rows)
        return self.values.T.take(rows, axis=1).T  # Column by column, as a frame holds them.


def _takes_arrays(model: Any, X: pd.DataFrame) -> bool:
    return (
        hasattr(model, "fit")
        and all(type(part).__module__.startswith(_TAKE_ARRAYS) for part in parts(model))
        and all(isinstance(kind, np.dtype) and kind.kind in "iuf" for kind in X.dtypes)
        and not np.isnan(X.to_numpy()).any()
    )
