"""Fitting a model once, with all that is needed to map it anywhere."""

import re
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

import geopandas as gpd
import numpy as np

from geosample.core.aliases import ColumnOrValues, Columns, Model, Progress
from geosample.core.arguments import Seed, inner_fraction, one_of, refuse_unused, resolve_seed
from geosample.core.arrays import Array
from geosample.core.columns import flags
from geosample.core.errors import FoldError, count, labels_of
from geosample.core.parallel import thread_limit
from geosample.folds.alignment import check_same_rows
from geosample.folds.design import has_presences
from geosample.folds.folds import Folds, rule_of
from geosample.folds.training_polygons import SOURCE, group_codes, polygon_groups
from geosample.mapping.applicability import Dissimilarity
from geosample.mapping.error.holdouts import fit_holdouts, fold_sizes, matched_folds
from geosample.mapping.error.losses import LOSSES
from geosample.mapping.error.model import check_metric, check_sites
from geosample.mapping.feature_domain import FeatureDomain
from geosample.mapping.feature_weights import feature_weights, importance_on
from geosample.mapping.layer_styles import label_colors
from geosample.mapping.layers import APPLICABILITY, ERROR, INTERVAL, any_of, choose_layers
from geosample.mapping.map_features import (
    categorical_bands,
    check_constants,
    map_features,
    with_coordinates,
)
from geosample.mapping.map_model import MapModel
from geosample.mapping.schema import FeatureSchema
from geosample.mapping.state import FittedState
from geosample.models.early_stopping import Validation
from geosample.models.fitted import Fitted
from geosample.models.learner import Learner
from geosample.models.selected_rows import selection_warning
from geosample.models.thresholds import Threshold, learn_threshold, needs_threshold, places
from geosample.raster.rasters import RasterLike, as_rasters, is_raster_like
from geosample.schemes.knndm import spatial_knndm_cv
from geosample.space.sites import Sites

_DEFAULT_LEVEL = 0.9
_BACKGROUND = re.compile(r"background|bg|pseudo.?abs\w*", re.IGNORECASE)
# Unlike the prevalence, it also suits scores that are not probabilities, such as Maxent's.
_PRESENCE_THRESHOLD: Threshold = "max_tss"


def fit_map(
    model: Model,
    data: gpd.GeoDataFrame,
    domain: RasterLike | gpd.GeoDataFrame,
    *,
    target: ColumnOrValues,
    features: Columns | None = None,
    folds: Folds | None = None,
    group: ColumnOrValues | None = None,
    level: float = 0.9,
    layers: str | Sequence[str] | None = None,
    constants: Mapping[Hashable, object] | None = None,
    coordinates: tuple[Hashable, Hashable] | None = None,
    random_state: Seed = None,
    metric: Literal["rmse", "mae", "brier", "accuracy"] | None = None,
    pos_label: Hashable = None,
    sample_weight: ColumnOrValues | None = None,
    presence: ColumnOrValues | None = None,
    threshold: Threshold | None = None,
    validation: Validation | None = None,
    n_jobs: int | None = None,
    progress: Progress = "auto",
) -> MapModel:
    """Fit a model on all the data, so that it can map this and other years and places.

    All fits of the model happen here: one on all rows, and those on the hold-outs behind the map
    error and the area of applicability.

    Parameters
    ----------
    model, target, pos_label, threshold, validation, progress
        As in `evaluate`.
    data : GeoDataFrame
        The training rows with their features, as `extract` returns them.
    domain : rasters or GeoDataFrame
        The area that the default folds should resemble: anything that `Rasters` opens, or points
        that have the features. Features are matched by name.
    features : list of column names, optional
        By default, the bands and any `constants` and `coordinates`. For points, the default
        features of `evaluate` that the domain has.
    folds : Folds, optional
        The folds of `data` that set the threshold of the area of applicability. By default, five
        kNNDM folds for the domain.
    group : column name or values, optional
        Rows with the same value are held out together, for the map error and in the default
        `folds`. If the rows are cells of training polygons, the polygons are the default groups.
    level : float
        The probability that the true value lies between `lower` and `upper`.
    layers : list of str, optional
        The layers to prepare. By default "prediction"; "prob_<class>" for each class, or "lower"
        and "upper" for a regressor; "expected_error", "dissimilarity" and "applicable". There are
        also "density", "mess" and "limiting". With only "prediction", the model is fitted once.
    constants : dict, optional
        Values for features that the domain lacks, such as ``{"year": 2030}``.
    coordinates : (name, name), optional
        Two features that hold each place's x and y in the data's CRS. They are added to `data` if
        it lacks them.
    random_state : int or NumPy generator, optional
        Fixes the hold-outs and folds. The model needs its own seed.
    metric : str, optional
        The metric of the map error, as in `estimate_map_error`. By default "rmse" or "accuracy".
    sample_weight : column name or values, optional
        Weights for the fit. The map error and the intervals treat them as sampling weights: the
        share of the domain that each row represents. Weights that give every class the same total
        only balance the fit.
    presence : column name or values, optional
        Marks the presences among background rows, so that the default folds match the presences
        alone. With presences, here or in `folds`, `threshold` is "max_tss" by default, and
        "expected_error" is not a default layer, since it depends on the number of background rows.
    n_jobs : int, optional
        The number of fits to run at once.

    Returns
    -------
    MapModel

    See Also
    --------
    predict_map : Fits and maps in one call.

    Examples
    --------
    >>> from sklearn.linear_model import Ridge
    >>> land = gs.datasets.make_landscape(resolution=50)
    >>> study = {"target": "biomass", "features": land.features}
    >>> fitted = gs.fit_map(Ridge(), land.sample(100), land.grid, **study)
    >>> drier = fitted.predict(land.grid.assign(rainfall=land.grid["rainfall"] - 200))
    """
    one_of("metric", metric, [None, *LOSSES])
    inner_fraction("level", level)
    data = with_coordinates(data, coordinates)
    constants, coordinate_names = check_constants(constants, data), tuple(coordinates or ())
    sites, schemes = Sites(data), [] if folds is None else [folds]
    if folds is not None:
        check_same_rows(rule_of(folds).sites, data, "data")
    if presence is not None:
        flags(sites.values(presence, "presence"), "presence")
    seed = resolve_seed(random_state)

    # The training table, and the form that a domain's tables must have.
    domain = as_rasters(domain) if is_raster_like(domain) else domain
    added = [*constants, *coordinate_names]
    options: dict[str, Any] = {"target": target, "sample_weight": sample_weight}
    features, left_out = map_features(model, data, domain, features, added, folds, group, **options)
    options |= {"pos_label": pos_label, "threshold": threshold, "validation": validation}
    learner = Learner(model, data, features=features, schemes=schemes, **options)
    learner.left_out = left_out
    _refuse_blank_rows(data, [name for name in learner.features if name not in added])
    categorical = categorical_bands(domain, learner.features)
    schema = FeatureSchema(learner.X, sites, categorical, constants, coordinate_names)
    area = FeatureDomain(domain, schema, constants).places
    if layers is None or any_of(ERROR, [layers] if isinstance(layers, str) else layers):
        check_sites(sites, len(learner.weighted_rows))

    with thread_limit(n_jobs):
        # The model on all rows. What it predicts decides which layers there can be.
        fitted = learner.fit(np.arange(len(sites)), "the data")
        example = learner.test(fitted, np.arange(1), "the data")
        has_background = (
            _names_background(fitted) or presence is not None or any(map(has_presences, schemes))
        )
        names = choose_layers(layers, example, has_background=has_background)
        _refuse_unused_options(names, level=level, metric=metric, folds=folds, group=group)
        metric = metric or ("rmse" if fitted.classes is None else "accuracy")
        check_metric(metric, example)
        if has_background and threshold is None and needs_threshold(fitted, example):
            threshold, rows = _PRESENCE_THRESHOLD, np.arange(len(sites))
            cut = learn_threshold(learner, rows, places(data, schemes), threshold, "the data")
            # Hold-outs reuse the number, since learning it again takes five more fits for each.
            fitted, learner.threshold = replace(fitted, threshold=cut), cut

        # The folds of the area of applicability. If they suit the map error too, fits are shared.
        group, groups = _groups(data, sites, group)
        shared, importance = None, None
        if any_of(APPLICABILITY, names):
            if folds is None:
                options = fold_sizes(groups)
                options.update(group=group, presence=presence)
                folds = spatial_knndm_cv(data, area, random_state=seed, **options)
                uses_all_rows = presence is None and len(learner.weighted_rows) == len(sites)
                shared = folds if uses_all_rows and sites.all_points else None
            importance = importance_on(folds, learner, example, seed)

        # Predictions for held-out rows, from which the error of any map is estimated.
        holdouts = None
        measured: dict[int, Array | FoldError] = {}
        if any_of(ERROR, names):
            matched = shared or matched_folds(learner, sites, groups, area, seed)
            holdouts, measured = fit_holdouts(
                learner, matched, groups, importance if shared else None, seed, n_jobs, progress
            )

        weights, dissimilarity = None, None
        if folds is not None:
            weights = feature_weights(learner, importance, measured, n_jobs, progress)
            dissimilarity = Dissimilarity(
                schema.declared_table, weights, rule_of(folds), learner.weighted_rows
            )

    state = FittedState(
        learner=learner,
        fitted=fitted,
        schema=schema,
        groups=groups,
        layers=names,
        level=level,
        metric=metric,
        seed=seed,
        has_background=has_background,
        threshold_rule=threshold if isinstance(threshold, str) else None,
        selection_warning=selection_warning(learner, sites.xy),
        holdouts=holdouts,
        folds=folds,
        weights=weights,
        dissimilarity=dissimilarity,
        class_colors=label_colors(data, learner.target, fitted.classes),
    )
    return MapModel(state)


def _groups(
    data: gpd.GeoDataFrame, sites: Sites, group: ColumnOrValues | None
) -> tuple[ColumnOrValues | None, Array | None]:
    """The `group` argument, which by default names any training polygons, and each row's code."""
    if group is not None:
        return group, group_codes(sites.values(group, "group"), data, sites.xy)
    codes = polygon_groups(data, sites.xy)
    return None if codes is None else SOURCE, codes


def _names_background(fitted: Fitted) -> bool:
    classes = () if fitted.classes is None else fitted.classes
    return any(_BACKGROUND.fullmatch(str(name)) for name in classes)


def _refuse_unused_options(
    layers: list[str], *, level: float, metric: object, folds: object, group: object
) -> None:
    if level != _DEFAULT_LEVEL and not any_of(INTERVAL, layers):
        refuse_unused("without the layer 'lower' or 'upper'", level=level)
    if not any_of(APPLICABILITY, layers):
        refuse_unused("without the layer 'applicable' or 'dissimilarity'", folds=folds)
    if not any_of(ERROR, layers):
        refuse_unused("without the layer 'expected_error'", metric=metric)
        if folds is not None or not any_of(APPLICABILITY, layers):
            refuse_unused("without the layer 'expected_error' or default folds", group=group)


def _refuse_blank_rows(data: gpd.GeoDataFrame, features: list[Hashable]) -> None:
    """Boosted trees would accept them, and they would widen the area of applicability."""
    if features and (blank := data[features].isna().to_numpy().all(axis=1)).any():
        raise ValueError(
            f"{count(int(blank.sum()), 'row')} of data ({labels_of(data.index[blank])}) lack every "
            "feature, probably because they lie outside the rasters. Remove them with "
            "data.dropna(subset=features, how='all')."
        )
