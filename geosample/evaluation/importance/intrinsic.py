"""Feature importance from the coefficients or importances of the fitted models."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd
import scipy

from geosample.core.aliases import Progress
from geosample.core.arrays import Array, subsample
from geosample.core.parallel import run_jobs
from geosample.evaluation.evaluation import Evaluation, run_of
from geosample.evaluation.importance.result import Importance
from geosample.folds.rule import Rule
from geosample.models.fitted import Fitted
from geosample.models.learner import Learner

_TRACED_ROWS = 5_000


def model_importance(
    result: Evaluation, *, n_jobs: int | None = None, progress: Progress = "auto"
) -> Importance:
    """The size of each feature's standardised coefficient, or the model's own importances.

    This also works inside pipelines and searches. The columns that an encoder derives from one
    feature are combined, as the standard deviation of their joint effect. A column derived from
    several features, such as an interaction, is listed under its own name. The models are refitted
    unless `evaluate` was called with ``keep_models=True``.

    Parameters
    ----------
    result : Evaluation
    n_jobs, progress
        As in `evaluate`.

    Returns
    -------
    Importance

    See Also
    --------
    permutation_importance : Works for any model, and uses the test rows.

    Examples
    --------
    >>> from sklearn.linear_model import Ridge
    >>> plots = gs.datasets.make_landscape().sample(300)
    >>> folds = gs.spatial_block_cv(plots, n_splits=5, random_state=0)
    >>> features = ["noise", "rainfall"]
    >>> result = gs.evaluate(Ridge(), plots, folds, target="biomass", features=features)
    >>> list(gs.model_importance(result).table.index)
    ['rainfall', 'noise']
    """
    run = run_of(result)
    shared = run.learner, run.rule, run.fitted
    folds = range(len(result.folds))
    found = list(run_jobs(_read_fold, shared, folds, n_jobs=n_jobs, progress=progress))
    # A feature that a fold's pipeline dropped had no effect there.
    return Importance(pd.DataFrame([values for values, _ in found]).fillna(0), found[0][1])


def _read_fold(
    shared: tuple[Learner, Rule, list[Fitted] | None], fold: int
) -> tuple[dict[Hashable, float], str]:
    learner, rule, models = shared
    train = rule.split(fold)[0]
    fitted = learner.fit(train, f"fold {fold}") if models is None else models[fold]
    steps, model = _unwrap(fitted.estimator)
    coefficients = getattr(model, "coef_", None)
    if coefficients is None and not hasattr(model, "feature_importances_"):
        raise _unsupported(f"{type(model).__name__} has neither coef_ nor feature_importances_")
    columns = _columns_by_source(steps, learner, train)
    if coefficients is None:
        own = np.asarray(model.feature_importances_)
        return {name: own[at].sum() for name, at in columns.items()}, "The model's own importance"
    coefficients = np.atleast_2d(
        coefficients.toarray() if scipy.sparse.issparse(coefficients) else coefficients
    )
    if getattr(model, "booster", None) == "gblinear":
        # XGBoost stores them feature by feature, but shapes them as if class by class.
        coefficients = coefficients.reshape(-1, len(coefficients)).T
    X = _transform(steps, learner.table(train))
    effects = {
        name: (X[:, at] @ coefficients[:, at].T).std(axis=0).mean() for name, at in columns.items()
    }
    return effects, "Size of the standardised coefficient"


def _unsupported(reason: str) -> ValueError:
    return ValueError(f"{reason}. Use gs.permutation_importance(result).")


def _unwrap(model: Any) -> tuple[list[Any], Any]:
    """The steps that transform the features, and the final estimator."""
    for inner in ("best_estimator_", "regressor_"):
        if hasattr(model, inner):
            return _unwrap(getattr(model, inner))
    if not hasattr(model, "steps"):
        return [], model
    later, final = _unwrap(model.steps[-1][1])
    # Samplers have no transform: they change the rows of the fit, never the columns.
    return [step for _, step in model.steps[:-1] if hasattr(step, "transform")] + later, final


def _transform(steps: list[Any], X: Any) -> Any:
    for step in steps:
        X = step.transform(X)
    if scipy.sparse.issparse(X):
        return scipy.sparse.csc_array(X)
    table = pd.DataFrame(X, copy=False)
    for name in table.select_dtypes("category"):  # Boosters accept categorical columns.
        table[name] = table[name].cat.codes
    return table.to_numpy(dtype=float, na_value=np.nan)


def _columns_by_source(
    steps: list[Any], learner: Learner, train: Array
) -> dict[Hashable, list[int]]:
    """The input columns of the final estimator, by the feature that they are derived from.

    Column names are unreliable, so each feature is shifted by a row to see which columns change.
    """
    features = learner.features
    if not steps:
        return {name: [at] for at, name in enumerate(features)}
    rows = train[subsample(len(train), _TRACED_ROWS, np.random.default_rng(0))]
    moved, before = learner.table(np.roll(rows, 1)), _transform(steps, learner.table(rows))

    def changes(position: int) -> Array:
        X = learner.table(rows)
        X.isetitem(position, moved.iloc[:, position].set_axis(X.index))
        after = _transform(steps, X)
        if scipy.sparse.issparse(after):
            return np.ravel((after != before).sum(axis=0)) > 0
        return ~np.isclose(after, before, rtol=1e-9, atol=0, equal_nan=True).all(axis=0)

    depends = np.array([changes(position) for position in range(len(features))])
    is_mixed, source = depends.sum(axis=0) > 1, depends.argmax(axis=0)
    names = _output_names(steps, features) if is_mixed.any() else []
    columns: dict[Hashable, list[int]] = {}
    for at in np.flatnonzero(depends.any(axis=0)).tolist():
        columns.setdefault(names[at] if is_mixed[at] else features[source[at]], []).append(at)
    return columns


def _output_names(steps: list[Any], features: list[Hashable]) -> list[Hashable]:
    """Names for columns derived from several features, such as principal components."""
    names: Any = list(map(str, features))
    for step in steps:
        try:
            names = step.get_feature_names_out(getattr(step, "feature_names_in_", names))
        except AttributeError:
            raise _unsupported(
                f"{type(step).__name__} combines features, but does not name its output columns"
            ) from None
    return [str(name).rpartition("__")[2] for name in names]
