"""Permutation importance on the held-out rows."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from geosample.arguments import Seed, resolve_seed, whole_number
from geosample.arrays import Array, batches
from geosample.errors import FoldError
from geosample.evaluation.evaluation import Evaluation
from geosample.evaluation.importance import Importance, check_is_evaluation
from geosample.evaluation.jobs import run_jobs
from geosample.evaluation.learner import Learner
from geosample.evaluation.metrics import Metric, choose_metrics, name_metrics
from geosample.folds.rule import Rule
from geosample.space.columns import column_names

MAX_REPEATS = 1_000
_VALUES_AT_ONCE = 2_000_000


def permutation_importance(
    result: Evaluation,
    *,
    metric: Any = None,
    groups: Mapping[Any, Any] | None = None,
    n_repeats: int = 5,
    random_state: Seed = None,
    n_jobs: int | None = None,
    progress: bool | str = "auto",
) -> Importance:
    """How much worse each fold scores when a feature is shuffled among its test rows.

    Models are fitted again unless `evaluate` kept them. Higher is always more important, also for
    a metric such as RMSE.

    Parameters
    ----------
    metric : optional
        Any that `evaluate` takes; by default the first of `result`.
    groups : dict, optional
        Lists of features by name, each shuffled as one. Correlated features cover for each other
        when shuffled alone. Features in no group are left out.
    n_repeats : int
        Shuffles per fold and feature.
    random_state, n_jobs, progress
        As elsewhere; the result does not depend on `n_jobs`.

    Examples
    --------
    >>> from sklearn.linear_model import Ridge
    >>> plots = gs.datasets.make_landscape().sample(300)
    >>> folds = gs.spatial_block_cv(plots, n_splits=5, random_state=0)
    >>> features = ["noise", "rainfall"]
    >>> result = gs.evaluate(Ridge(), plots, folds, target="biomass", features=features)
    >>> list(gs.permutation_importance(result, random_state=0).table.index)
    ['rainfall', 'noise']
    """
    learner = check_is_evaluation(result).learner
    if metric is None or (isinstance(metric, str) and metric in result.metrics):
        chosen = result.metrics[result.metric_name(metric)]
    else:
        (chosen,) = choose_metrics(name_metrics([metric]), result.held_out.outcomes).values()
    if groups is None:
        groups = {name: [name] for name in learner.features}
    elif not isinstance(groups, Mapping) or not groups:
        raise TypeError("groups must be a dict of names to lists of features.")
    plan = _Plan(
        learner,
        result.folds.rule,
        result.models,
        chosen,
        [column_names(learner.X, names, "groups") for names in groups.values()],
        whole_number("n_repeats", n_repeats, 1, MAX_REPEATS),
        resolve_seed(random_state),
    )
    held = result.held_out
    folds = [
        f
        for f in range(len(result.folds))
        if held.n_test[f] > 1 and np.isfinite(chosen.score(held.in_fold(f)))
    ]
    if not folds:
        raise FoldError(
            f"No fold has several test rows to shuffle and a defined {chosen.label}. Use fewer, "
            "larger folds, or another metric."
        )
    falls = list(run_jobs(_falls, plan, folds, n_jobs=n_jobs, progress=progress))
    by_fold = pd.DataFrame(falls, folds, pd.Index(list(groups), tupleize_cols=False))
    if chosen.rewards_more(held.outcomes):
        return Importance(by_fold, f"{chosen.label} lost by shuffling")
    return Importance(-by_fold, f"{chosen.label} added by shuffling")


@dataclass(frozen=True)
class _Plan:
    learner: Learner
    rule: Rule
    models: list[Any] | None
    metric: Metric
    groups: list[list[Hashable]]
    n_repeats: int
    seed: int


def _falls(plan: _Plan, fold: int) -> Array:
    """How far one fold's score falls, by group. Each call predicts many shuffled copies."""
    learner, (train, test) = plan.learner, plan.rule.split(fold)
    model = learner.fit(train, fold) if plan.models is None else plan.models[fold]
    rng, n = np.random.default_rng([plan.seed, fold]), len(test)
    copies = [[], *(group for group in plan.groups for _ in range(plan.n_repeats))]
    scores = []
    for batch in batches(len(copies), _VALUES_AT_ONCE // (n * len(learner.features))):
        shuffles = [(group, rng.permutation(test)) for group in copies[batch]]
        columns = {
            name: values.array.take(np.concatenate([r if name in g else test for g, r in shuffles]))
            for name, values in learner.X.items()
        }
        X = pd.DataFrame(columns, copy=False).astype(learner.X.dtypes)
        outcomes = learner.predict(model, np.tile(test, len(shuffles)), fold, X)
        scores += [plan.metric.score(outcomes[rows]) for rows in batches(len(outcomes), n)]
    return scores[0] - np.reshape(scores[1:], (-1, plan.n_repeats)).mean(axis=1)
