"""Permutation importance on the held-out rows."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from geosample.core.aliases import Columns, MetricLike, Progress
from geosample.core.arguments import Seed, resolve_seed, whole_number
from geosample.core.arrays import Array, batches
from geosample.core.columns import column_names
from geosample.core.errors import FoldError
from geosample.core.parallel import run_jobs
from geosample.evaluation.evaluation import Evaluation, run_of
from geosample.evaluation.importance.result import Importance, Label
from geosample.folds.rule import Rule
from geosample.metrics.catalogue import METRICS, Metric, choose_metrics, name_metrics
from geosample.models.fitted import Fitted
from geosample.models.learner import Learner

MAX_REPEATS = 1_000
_VALUES_AT_ONCE = 4_000_000
_DONORS = 2_000


def permutation_importance(
    result: Evaluation,
    *,
    metric: MetricLike | None = None,
    groups: Mapping[Label, Columns] | None = None,
    n_repeats: int = 5,
    random_state: Seed = None,
    n_jobs: int | None = None,
    progress: Progress = "auto",
) -> Importance:
    """How much the score of each fold worsens when a feature is shuffled among its test rows.

    A higher value always means more important, also for a metric such as RMSE. If a feature is
    constant within every fold, such as the year when years are held out, its values are drawn from
    all rows instead. The models are refitted unless `evaluate` kept them.

    Parameters
    ----------
    result : Evaluation
    metric : str or callable, optional
        Any metric that `evaluate` accepts; by default the first metric of `result`.
    groups : dict, optional
        Named lists of features that are shuffled together. Use this for correlated features, which
        seem unimportant when shuffled one at a time. Features in no group are left out.
    n_repeats : int
        The number of shuffles per fold and feature.
    random_state : int or NumPy generator, optional
    n_jobs, progress
        As in `evaluate`; the result does not depend on `n_jobs`.

    Returns
    -------
    Importance

    See Also
    --------
    model_importance : Importance from the models' coefficients or own importances.
    plot_importance_ranks : Compare several rankings.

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
    run = run_of(result)
    learner = run.learner
    if metric is None or (isinstance(metric, str) and metric in run.metrics):
        chosen = run.metrics[run.metric_name(metric)]
    else:
        (chosen,) = choose_metrics(name_metrics([metric]), run.held_out.outcomes).values()
    named: Mapping[Any, Any] = {f: [f] for f in learner.features} if groups is None else groups
    if not isinstance(named, Mapping) or not named:
        raise TypeError("groups must be a dict of names to lists of features.")
    columns = [column_names(learner.X, names, "groups") for names in named.values()]
    varying = _varying_within_folds(learner.X, run.rule)
    plan = _PermutationPlan(
        learner,
        run.rule,
        run.fitted,
        chosen,
        columns,
        [varying.isdisjoint(group) for group in columns],
        whole_number("n_repeats", n_repeats, 1, MAX_REPEATS),
        resolve_seed(random_state),
    )
    held = run.held_out
    folds = [
        f
        for f in range(len(result.folds))
        if held.n_test[f] > 1 and (chosen.on_model or np.isfinite(chosen.score(held.in_fold(f))))
    ]
    if not folds:
        raise FoldError(
            f"Shuffling needs a fold with several test rows in which {chosen.label} is defined. "
            "Use fewer, larger folds, or another metric."
        )
    decreases = list(run_jobs(_score_decreases, plan, folds, n_jobs=n_jobs, progress=progress))
    by_fold = pd.DataFrame(decreases, folds, pd.Index(list(named), tupleize_cols=False))
    if chosen.rewards_more(held.outcomes):
        return Importance(by_fold, f"Decrease in {chosen.label} when shuffled", plan.seed)
    return Importance(-by_fold, f"Increase in {chosen.label} when shuffled", plan.seed)


def _varying_within_folds(X: pd.DataFrame, rule: Rule) -> set[Hashable]:
    counts = (X.take(rule.held_out(fold)[0]).nunique(dropna=False) for fold in range(len(rule)))
    return {name for n_values in counts for name in X.columns[n_values > 1]}


@dataclass(frozen=True)
class _PermutationPlan:
    learner: Learner
    rule: Rule
    models: list[Fitted] | None
    metric: Metric
    groups: list[list[Hashable]]
    from_all_rows: list[bool]
    n_repeats: int
    seed: int


def _score_decreases(plan: _PermutationPlan, fold: int) -> Array:
    """The decrease in one fold's score, by group. Many shuffled copies are predicted at once."""
    learner, metric, (train, test) = plan.learner, plan.metric, plan.rule.split(fold)
    fitted = learner.fit(train, f"fold {fold}") if plan.models is None else plan.models[fold]
    rng, n, own = np.random.default_rng([plan.seed, fold]), len(test), learner.table(test)
    groups = zip(map(own.columns.get_indexer, plan.groups), plan.from_all_rows, strict=True)
    copies: list[Any] = [([], False), *(group for group in groups for _ in range(plan.n_repeats))]
    at_once = min(max(_VALUES_AT_ONCE // own.size, 1), len(copies))
    if any(plan.from_all_rows):
        own = learner.table(np.append(test, rng.choice(learner.weighted_rows, _DONORS)))
    scores = []
    for batch in batches(len(copies), at_once):
        shuffles = [
            (group, n + rng.integers(_DONORS, size=n) if from_all else rng.permutation(n))
            for group, from_all in copies[batch]
        ]
        X = _shuffled(own, shuffles)
        with learner.naming_failure(f"to predict fold {fold}"):
            table = X if metric.on_model is None else X.copy()
            predictions = fitted.predict(table, decision=metric not in METRICS.values())
        outcomes = learner.observe(predictions, np.tile(test, len(X) // n))
        scores += [
            metric.score(outcomes[rows])
            if metric.on_model is None
            else metric.on_model(fitted.with_own_labels, X.iloc[rows], outcomes[rows])
            for rows in batches(len(X), n)
        ]
    return scores[0] - np.reshape(scores[1:], (-1, plan.n_repeats)).mean(axis=1)


def _shuffled(source: pd.DataFrame, shuffles: list[tuple[Any, Array]]) -> pd.DataFrame:
    """Concatenated copies of a table's first rows, each with some columns from other rows."""
    n = len(shuffles[0][1])
    X = source.take(np.tile(np.arange(n), len(shuffles))).reset_index(drop=True)
    for at in {at for columns, _ in shuffles for at in columns}:
        rows = np.concatenate([order if at in c else np.arange(n) for c, order in shuffles])
        X.isetitem(at, source.iloc[rows, at].reset_index(drop=True))
    return X
