"""Ordering the models and schemes of a comparison, and naming the best model."""

from collections.abc import Callable, Hashable, Mapping

from geosample.core.errors import count
from geosample.evaluation.headline import headline, headline_metric
from geosample.evaluation.run import EvaluationRun, RunKey
from geosample.metrics.catalogue import merit
from geosample.schemes.vfold import RANDOM

Runs = Mapping[RunKey, EvaluationRun]


def shared_metrics(runs: Runs) -> list[str]:
    first, *others = runs.values()
    return [name for name in first.metrics if all(name in run.metrics for run in others)]


def default_metric(
    runs: Runs, default_of: Callable[[EvaluationRun], str] = headline_metric
) -> str | None:
    """The metric to compare by; None if the models share none."""
    shared, defaults = shared_metrics(runs), set(map(default_of, runs.values()))
    # A run defaults to a later metric only if the first would be misleading.
    return next((name for name in shared[::-1] if name in defaults), next(iter(shared), None))


def ranked(runs: Runs, metric: str | None) -> dict[RunKey, EvaluationRun]:
    """The runs with random folds last, and the models from best to worst under the first scheme."""
    is_random = {scheme: run.folds.scheme == RANDOM for (_, scheme), run in runs.items()}
    schemes = sorted(is_random, key=is_random.__getitem__)
    models = _best_first(runs, schemes[0], metric)
    return {(model, scheme): runs[model, scheme] for model in models for scheme in schemes}


def best_by_scheme(runs: Runs) -> dict[RunKey, EvaluationRun]:
    """The best run under each scheme, or all runs if their scores cannot be compared."""
    ordered = ranked(runs, metric := default_metric(runs))
    if metric is None:
        return ordered
    schemes = dict.fromkeys(scheme for _, scheme in ordered)
    keys = [(_best_first(runs, scheme, metric)[0], scheme) for scheme in schemes]
    return {key: runs[key] for key in keys}


def headlines(runs: Runs) -> list[str]:
    """The headline score under each scheme, of the best model if there are several."""
    metric, n_models = default_metric(runs), len({model for model, _ in runs})
    prefix = "{model}, {scheme}:"
    if n_models > 1 and metric is not None:
        prefix = f"Best of {count(n_models, 'model')}" + " under {scheme}: {model}, with"
    return [
        f"{prefix.format(model=model, scheme=scheme)} {headline(run, metric)}"
        for (model, scheme), run in best_by_scheme(runs).items()
    ]


def _best_first(runs: Runs, scheme: Hashable, metric: str | None) -> list[Hashable]:
    """The models in the order of their scores under one scheme."""
    own = {model: run for (model, name), run in runs.items() if name == scheme}
    if metric is None or len(own) == 1:
        return list(own)
    first = next(iter(own.values()))
    goal = first.metrics[metric].goal(first.held_out.pooled())
    # A scorer that needs the model has no pooled score, so its mean over folds is used.
    scores = {m: r.pooled_scores.fillna(r.fold_scores.mean())[metric] for m, r in own.items()}
    return sorted(own, key=lambda model: -merit(scores[model], goal))
