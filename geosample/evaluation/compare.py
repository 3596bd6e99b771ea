"""Cross-validation of several models under several schemes."""

from collections.abc import Hashable, Mapping

import geopandas as gpd

from geosample.core.aliases import ColumnOrValues, Columns, Metrics, Model, Progress
from geosample.core.errors import listing
from geosample.evaluation.comparison import Comparison
from geosample.evaluation.fitting import evaluate_all
from geosample.folds.folds import Folds
from geosample.models.early_stopping import Validation
from geosample.models.thresholds import Threshold


def compare(
    models: Mapping[Hashable, Model],
    data: gpd.GeoDataFrame,
    schemes: Mapping[Hashable, Folds],
    *,
    target: ColumnOrValues,
    features: Columns | Mapping[Hashable, Columns] = None,
    metrics: Metrics | None = None,
    pos_label: Hashable = None,
    sample_weight: ColumnOrValues = None,
    threshold: Threshold | None = None,
    validation: Validation | None = None,
    keep_models: bool = False,
    n_jobs: int | None = None,
    progress: Progress = "auto",
) -> Comparison:
    """Evaluate every model under every scheme, to compare models or to measure optimism.

    Parameters
    ----------
    models : dict
        Models by name, each as in `evaluate`.
    data : GeoDataFrame
        The rows that all the schemes were built on.
    schemes : dict
        `Folds` by name.
    features : list of column names, or dict, optional
        One list for all models, or a dict with a list for each model name.
    target, metrics, pos_label, sample_weight, threshold, validation, keep_models, n_jobs, progress
        As in `evaluate`, for every model.

    Returns
    -------
    Comparison

    See Also
    --------
    evaluate : Evaluate one model under one scheme.

    Examples
    --------
    >>> from sklearn.neighbors import KNeighborsRegressor
    >>> plots = gs.datasets.make_landscape().sample(500)
    >>> plots = plots.assign(x=plots.geometry.x, y=plots.geometry.y)
    >>> schemes = {
    ...     "random": gs.vfold_cv(plots, random_state=0),
    ...     "clusters": gs.spatial_clustering_cv(plots, random_state=0),
    ... }
    >>> models = {"location": KNeighborsRegressor()}
    >>> comparison = gs.compare(models, plots, schemes, target="biomass", features=["x", "y"])
    >>> bool(comparison.gaps("random").loc[("location", "clusters", "rmse"), "paired_gap"] < -5)
    True
    """
    for name, given in (("models", models), ("schemes", schemes)):
        if not isinstance(given, Mapping) or not given:
            raise TypeError(f"{name} must be a dict with at least one named entry.")
    by_model = features if isinstance(features, Mapping) else dict.fromkeys(models, features)
    if set(by_model) != set(models):
        raise ValueError(
            f"features must have one list per model, {listing(models)}; got {listing(by_model)}."
        )
    runs = evaluate_all(
        {name: (model, by_model[name]) for name, model in models.items()},
        data,
        schemes,
        target=target,
        metrics=metrics,
        pos_label=pos_label,
        sample_weight=sample_weight,
        threshold=threshold,
        validation=validation,
        keep_models=keep_models,
        n_jobs=n_jobs,
        progress=progress,
    )
    return Comparison(runs)
