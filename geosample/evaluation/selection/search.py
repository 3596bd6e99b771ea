"""Forward, backward and exhaustive feature selection."""

from collections.abc import Hashable
from itertools import combinations
from math import comb
from typing import Literal

import geopandas as gpd

from geosample.core.aliases import ColumnOrValues, Columns, MetricLike, Model, Progress
from geosample.core.arguments import one_of, whole_number
from geosample.core.errors import listing
from geosample.core.parallel import progress_bar
from geosample.evaluation.fitting import FoldJob, make_learner
from geosample.evaluation.selection.result import Selection
from geosample.evaluation.selection.trials import SubsetRanking, Trial
from geosample.folds.fold_warnings import warn_together
from geosample.folds.folds import Folds, rule_of
from geosample.metrics.catalogue import name_metrics
from geosample.models.default_features import warn_of_left_out
from geosample.models.early_stopping import Validation
from geosample.models.selected_rows import SelectedRows
from geosample.models.thresholds import Threshold

_MAX_SETS = 2**12 - 1


def select_features(
    model: Model,
    data: gpd.GeoDataFrame,
    folds: Folds,
    *,
    target: ColumnOrValues,
    features: Columns | None = None,
    metric: MetricLike | None = None,
    method: Literal["forward", "backward", "exhaustive"] = "forward",
    min_features: int | None = None,
    pos_label: Hashable = None,
    sample_weight: ColumnOrValues = None,
    threshold: Threshold | None = None,
    validation: Validation | None = None,
    n_jobs: int | None = None,
    progress: Progress = "auto",
) -> Selection:
    """Find the features with which a model scores best on the folds.

    The score of a set is its mean over the folds in which the metric is defined. The pooled score
    is used instead for leave-one-out folds, if the metric is undefined in every fold, and for
    "boyce" and "matched_auc". The best score is optimistic, because the same folds selected it.
    The example shows how to get an unbiased score.

    Parameters
    ----------
    model : estimator or function
        As in `evaluate`, written for all the features. Column transformers, and parameters that
        list categorical or monotonic features, are adapted to each set.
    data, folds, target
        As in `evaluate`.
    features : list of column names, optional
        The candidates. By default as in `evaluate`, which leaves out coordinates.
    metric : str or function, optional
        One metric that `evaluate` accepts. Whether higher is better is detected. The default is
        "rmse" for a regressor, and "roc_auc" for a classifier, or "accuracy" if it has no scores.
    method : "forward", "backward" or "exhaustive"
        "forward" starts from the best pair, and adds the best feature while the score improves.
        "backward" starts with all features, and drops one at a time unless the score worsens.
        "exhaustive" tries every set, up to a limit of 4,095 sets, which is 12 features.
    min_features : int, optional
        The size of the smallest sets to try: by default 2 for "forward", and otherwise 1.
    pos_label, sample_weight, threshold, validation, progress
        As in `evaluate`. The resulting `model` does not store them, so pass them again with it.
    n_jobs : int, optional
        The number of sets to evaluate in parallel with joblib; -1 uses all cores.

    Returns
    -------
    Selection
        The chosen `features`, a `table` of all sets tried, and an unfitted `model` that uses them.

    See Also
    --------
    evaluate : Gives an unbiased score, if the selection runs inside each fold.
    permutation_importance : How much one model relies on each feature.

    References
    ----------
    Meyer, Reudenbach, Hengl, Katurji and Nauss (2018). Improving performance of spatio-temporal
    machine learning models using forward feature selection and target-oriented validation.
    Environmental Modelling & Software 101, 1-9.

    Examples
    --------
    >>> from sklearn.linear_model import Ridge
    >>> plots = gs.datasets.make_landscape().sample(300, random_state=0)
    >>> study = {"target": "biomass", "features": ["noise", "rainfall", "temperature", "slope"]}
    >>> def blocks(rows):
    ...     return gs.spatial_block_cv(rows, n_splits=4, random_state=0)
    >>> def selected(train):
    ...     return gs.select_features(Ridge(), train, blocks(train), **study).model
    >>> "rainfall" in gs.select_features(Ridge(), plots, blocks(plots), **study).features
    True
    >>> unbiased = gs.evaluate(selected, plots, blocks(plots), **study)
    """
    from geosample.evaluation.selection import narrowing

    one_of("method", method, list(_SEARCHES))
    named = name_metrics(metric)
    if named and len(named) > 1:
        raise ValueError(f"metric must be exactly one metric; got {listing(named)}.")
    if named and "null_auc" in named.values():
        raise ValueError('null_auc is the same for any features. Use "matched_auc" instead.')
    learner = make_learner(
        model,
        data,
        [folds],
        named or {"roc_auc": "roc_auc"},  # The default metrics need no threshold.
        target=target,
        features=features,
        pos_label=pos_label,
        sample_weight=sample_weight,
        threshold=threshold,
        validation=validation,
    )
    warn_of_left_out(learner.left_out)
    ignored = narrowing.ignored(learner.model, learner.features)
    candidates = [name for name in learner.features if name not in ignored]
    if not candidates:
        raise ValueError(f"The model's column transformer drops all of {listing(ignored, 20)}.")
    if min_features is None:
        min_features = min(2 if method == "forward" else 1, len(candidates))
    smallest = whole_number("min_features", min_features, 1, len(candidates))
    job = FoldJob(learner, rule_of(folds), named, is_selecting=True)
    with progress_bar(progress, unit="set") as bar:
        ranking = SubsetRanking(job, folds, data, n_jobs, bar)
        winner, leaders = _SEARCHES[method](ranking, candidates, smallest)
    warn_together(*(text for text in ranking.first.warnings if text not in folds.cautions))
    kept = list(winner.features)
    rows = SelectedRows(learner, kept, rule_of(folds).sites.xy)
    chosen = narrowing.selecting(learner.model, learner.features, kept, rows)
    return Selection(ranking, winner, leaders, method, chosen, ignored)


# The best set, and the best set of each size in the order of the search.
SearchResult = tuple[Trial, list[Trial]]


def _forward(ranking: SubsetRanking, candidates: list[Hashable], smallest: int) -> SearchResult:
    if smallest > 2:
        _refuse_too_many(comb(len(candidates), smallest), "Lower min_features")
    leaders = [winner := ranking.best(list(combinations(candidates, smallest)))]
    while rest := [name for name in candidates if name not in winner.features]:
        leaders.append(ranking.best([(*winner.features, name) for name in rest]))
        if not ranking.beats(leaders[-1], winner):
            break
        winner = leaders[-1]
    return winner, leaders


def _backward(ranking: SubsetRanking, candidates: list[Hashable], smallest: int) -> SearchResult:
    leaders = [winner := ranking.best([tuple(candidates)])]
    while (size := len(winner.features)) > smallest:
        leaders.append(ranking.best(list(combinations(winner.features, size - 1))))
        if ranking.beats(winner, leaders[-1]):
            break
        winner = leaders[-1]
    return winner, leaders


def _exhaustive(ranking: SubsetRanking, candidates: list[Hashable], smallest: int) -> SearchResult:
    sizes = range(smallest, len(candidates) + 1)
    n_sets = sum(comb(len(candidates), size) for size in sizes)
    _refuse_too_many(n_sets, 'Name at most 12 features, or use method="forward"')
    winner = ranking.best([subset for size in sizes for subset in combinations(candidates, size)])
    by_size = ([trial for trial in ranking.trials if len(trial.features) == size] for size in sizes)
    return winner, [ranking.leader(trials) for trials in by_size]


def _refuse_too_many(n_sets: int, fix: str) -> None:
    if n_sets > _MAX_SETS:
        raise ValueError(
            f"The search needs {n_sets:,} sets of features, but the limit is {_MAX_SETS:,}. {fix}."
        )


_SEARCHES = {"forward": _forward, "backward": _backward, "exhaustive": _exhaustive}
