"""Importance read from the fitted models themselves."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from geosample.evaluation.evaluation import Evaluation
from geosample.evaluation.importance import Importance, check_is_evaluation
from geosample.evaluation.jobs import run_jobs
from geosample.evaluation.learner import Learner
from geosample.folds.rule import Rule


def model_importance(
    result: Evaluation, *, n_jobs: int | None = None, progress: bool | str = "auto"
) -> Importance:
    """The size of each feature's standardised coefficient, or the model's own importances.

    Looks through pipelines and searches. The columns that an encoder makes of one feature count
    together, as the deviation of their joint effect. Models are fitted again unless `evaluate`
    kept them.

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
    shared = check_is_evaluation(result).learner, result.folds.rule, result.models
    folds = range(len(result.folds))
    found = list(run_jobs(_read_fold, shared, folds, n_jobs=n_jobs, progress=progress))
    # A feature that a fold's pipeline dropped had no effect there.
    return Importance(pd.DataFrame([values for values, _ in found]).fillna(0), found[0][1])


def _read_fold(
    shared: tuple[Learner, Rule, list[Any] | None], fold: int
) -> tuple[dict[Hashable, float], str]:
    learner, rule, models = shared
    train = rule.split(fold)[0]
    model = learner.fit(train, fold) if models is None else models[fold]
    model, X, names = _unwrap(model, learner.X.take(train), list(map(str, learner.features)))
    columns: dict[Hashable, list[int]] = {}
    for position, name in enumerate(names):
        columns.setdefault(_source(name, learner.features), []).append(position)
    if hasattr(model, "feature_importances_"):
        own = np.asarray(model.feature_importances_)
        return {name: own[at].sum() for name, at in columns.items()}, "The model's own importance"
    if not hasattr(model, "coef_"):
        raise ValueError(
            f"{type(model).__name__} has neither coefficients nor importances of its own. Use "
            "gs.permutation_importance(result)."
        )
    coefficients = np.atleast_2d(
        model.coef_.toarray() if sparse.issparse(model.coef_) else model.coef_
    )
    X = sparse.csc_array(X) if sparse.issparse(X) else np.asarray(X, dtype=float)
    effects = {
        name: (X[:, at] @ coefficients[:, at].T).std(axis=0).mean() for name, at in columns.items()
    }
    return effects, "Size of the standardised coefficient"


def _unwrap(model: Any, X: Any, names: list[str]) -> tuple[Any, Any, list[str]]:
    """The final estimator, the table it was fitted on, and the names of that table's columns."""
    for inner in ("best_estimator_", "regressor_"):
        if hasattr(model, inner):
            return _unwrap(getattr(model, inner), X, names)
    if not hasattr(model, "steps"):
        return model, X, names
    for _, step in model.steps[:-1]:
        if step is None or step == "passthrough":
            continue
        X = step.transform(X)
        if hasattr(step, "get_feature_names_out"):
            names = list(step.get_feature_names_out(getattr(step, "feature_names_in_", names)))
        elif isinstance(X, pd.DataFrame) or X.shape[1] != len(names):
            names = list(map(str, getattr(X, "columns", range(X.shape[1]))))
    return _unwrap(model.steps[-1][1], X, names)


def _source(name: str, features: list[Hashable]) -> Hashable:
    """The feature behind a name such as "encoder__soil_clay"; else the name, as for a PCA axis."""
    parts = name.split("__")
    for bare in ("__".join(parts[start:]) for start in reversed(range(len(parts)))):
        if found := [f for f in features if bare == str(f) or bare.startswith(f"{f}_")]:
            return max(found, key=lambda feature: len(str(feature)))
    return parts[-1]
