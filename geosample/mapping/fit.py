"""Fitting a model once, with all that is needed to map it anywhere."""

import re
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Literal

import geopandas as gpd
import numpy as np

from geosample.core.aliases import ColumnOrValues, Columns, Model, Progress
from geosample.core.arguments import Seed, inner_fraction, one_of, refuse_unused, resolve_seed
from geosample.core.columns import LOST_CLASSES, flags
from geosample.core.errors import count, labels_of
from geosample.core.parallel import check_job_options, thread_limit
from geosample.folds.alignment import check_same_rows
from geosample.folds.design import has_presences
from geosample.folds.folds import Folds, rule_of
from geosample.folds.training_polygons import group_codes
from geosample.mapping.applicability import Dissimilarity
from geosample.mapping.error.losses import LOSSES
from geosample.mapping.error.model import check_metric, check_sites
from geosample.mapping.feature_domain import FeatureDomain
from geosample.mapping.feature_weights import feature_weights
from geosample.mapping.held_out import fit_held_out
from geosample.mapping.layer_styles import label_colors
from geosample.mapping.layers import APPLICABILITY, ERROR, INTERVAL, choose_layers, includes_any
from geosample.mapping.map_features import (
    categorical_bands,
    check_constants,
    choose_map_features,
    with_coordinates,
)
from geosample.mapping.map_model import MapModel
from geosample.mapping.schema import FeatureSchema
from geosample.mapping.state import FittedState
from geosample.models import thresholds
from geosample.models.description import best_parameters
from geosample.models.early_stopping import Validation
from geosample.models.fitted import Fitted
from geosample.models.learner import Learner
from geosample.models.selected_rows import selection_warning
from geosample.models.thresholds import (
    PRESENCE_THRESHOLD,
    Threshold,
    learn_threshold,
    needs_threshold,
)
from geosample.raster.rasters import RasterLike, as_rasters, is_raster_like
from geosample.space.sites import Sites

_DEFAULT_LEVEL = 0.9
_BACKGROUND = re.compile(r"background|pseudo.?abs\w*")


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
    error, the score of presences and a regressor's feature weights.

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
        also "density", "mess" and "limiting". With "prediction" alone, no hold-outs are fitted.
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
        share of the domain that each row represents. Weights that give every class the same total,
        apart from rounding, only balance the fit.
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
    check_job_options(n_jobs, progress)
    seed, named_layers = resolve_seed(random_state), [layers] if isinstance(layers, str) else layers
    source = as_rasters(domain) if is_raster_like(domain) else domain
    given_folds = [] if folds is None else [folds]

    # 1. The training rows, with any coordinates as columns, and their groups.
    rows = with_coordinates(data, coordinates)
    sites = Sites(rows)
    if folds is not None:
        check_same_rows(rule_of(folds).sites, rows, "data")
    if presence is not None:
        flags(sites.values(presence, "presence"), "presence")
    groups = None if group is None else group_codes(sites.values(group, "group"), rows, sites.xy)

    # 2. The training table. From here on it is `learner.X`, with the chosen features as columns.
    fixed, coordinate_names = check_constants(constants, rows), tuple(coordinates or ())
    added = [*fixed, *coordinate_names]
    chosen, left_out = choose_map_features(
        model,
        rows,
        source,
        features,
        added,
        folds,
        group,
        target=target,
        sample_weight=sample_weight,
    )
    learner = Learner(
        model,
        rows,
        target=target,
        features=chosen,
        pos_label=pos_label,
        sample_weight=sample_weight,
        schemes=given_folds,
        threshold=threshold,
        validation=validation,
        groups=groups,
        left_out=left_out,
    )
    _refuse_blank_rows(rows, [name for name in chosen if name not in added])

    # 3. The schema gives any domain's tables the form of that one. Opening this domain checks it.
    fixed = {name: value for name, value in fixed.items() if name in chosen}
    categorical = categorical_bands(source, chosen)
    schema = FeatureSchema(
        learner.X, learner.weighted_rows, sites, categorical, fixed, coordinate_names
    )
    places = FeatureDomain(source, schema, fixed).places
    if named_layers is None or includes_any(ERROR, named_layers):
        check_sites(sites, len(learner.weighted_rows))

    with thread_limit(n_jobs):
        # 4. The fit on all rows. What the model predicts decides which layers there can be.
        everything = np.arange(len(sites))
        fitted = learner.fit(everything, "the data")
        example = learner.test(fitted, np.arange(1), "the data")
        has_presence = presence is not None or any(map(has_presences, given_folds))
        has_background = has_presence or _names_background(fitted)
        names = choose_layers(named_layers, example, has_background=has_background)
        _refuse_unused_options(names, level=level, metric=metric, folds=folds, group=group)
        error_metric = metric or ("rmse" if fitted.classes is None else "accuracy")
        check_metric(error_metric, example)
        threshold_rule = threshold if isinstance(threshold, str) else None
        if has_background and threshold is None and needs_threshold(fitted, example):
            threshold_rule, xy = PRESENCE_THRESHOLD, thresholds.places(rows, given_folds, groups)
            cut = learn_threshold(learner, everything, xy, PRESENCE_THRESHOLD, "the data")
            fitted = replace(fitted, threshold=cut)
            learner.threshold = cut  # Step 5 reuses it, which saves five fits in each hold-out.

        # 5. The folds, the fits on part of the rows, and the area of applicability.
        selected = selection_warning(learner, sites.xy)
        held_out = fit_held_out(
            learner,
            rows,
            sites,
            places,
            names,
            folds=folds,
            group=group,
            groups=groups,
            presence=presence,
            scores_presences=has_background and fitted.classes is not None and not selected,
            seed=seed,
            n_jobs=n_jobs,
            progress=progress,
        )
        weights = dissimilarity = None
        if held_out.folds is not None:
            weights = feature_weights(learner, fitted, seed, held_out.groups)
            rule, used = rule_of(held_out.folds), learner.weighted_rows
            dissimilarity = Dissimilarity(schema.declared_table, weights, rule, used)

    state = FittedState(
        learner=learner,
        fitted=fitted,
        schema=schema,
        layers=names,
        level=level,
        metric=error_metric,
        seed=seed,
        has_background=has_background,
        threshold_rule=threshold_rule,
        tuned_parameters=best_parameters(fitted.estimator),
        selection_warning=selected,
        class_colors=label_colors(rows, learner.target, fitted.classes),
        lost_classes=_lost_classes(rows, learner.target, fitted),
        presence_score=held_out.presence_score,
        dissimilarity=dissimilarity,
        groups=held_out.groups,
        holdouts=held_out.holdouts,
        folds=held_out.folds,
        weights=weights,
    )
    return MapModel(state)


def _lost_classes(data: gpd.GeoDataFrame, target: Hashable, fitted: Fitted) -> list[str]:
    """The classes that `extract` found only on nodata, and that the model did not learn."""
    if fitted.classes is None:
        return []
    found = data.attrs.get(LOST_CLASSES, {}).get(str(target), [])
    return sorted(set(found).difference(map(str, fitted.classes)))


def _names_background(fitted: Fitted) -> bool:
    names = [] if fitted.classes is None else [str(name).lower() for name in fitted.classes]
    # Beside other names, "BG" may as well mean bare ground.
    is_short = "bg" in names and any(name.startswith(("pres", "occ")) for name in names)
    return is_short or any(map(_BACKGROUND.fullmatch, names))


def _refuse_unused_options(
    layers: list[str], *, level: float, metric: object, folds: object, group: object
) -> None:
    if level != _DEFAULT_LEVEL and not includes_any(INTERVAL, layers):
        refuse_unused("without the layer 'lower' or 'upper'", level=level)
    if not includes_any(APPLICABILITY, layers):
        refuse_unused("without the layer 'applicable' or 'dissimilarity'", folds=folds)
    if not includes_any(ERROR, layers):
        refuse_unused("without the layer 'expected_error'", metric=metric)
        if folds is not None or not includes_any(APPLICABILITY, layers):
            refuse_unused("without the layer 'expected_error' or default folds", group=group)


def _refuse_blank_rows(data: gpd.GeoDataFrame, features: list[Hashable]) -> None:
    """Boosted trees would accept them, and they would widen the area of applicability."""
    if features and (blank := data[features].isna().to_numpy().all(axis=1)).any():
        raise ValueError(
            f"{count(int(blank.sum()), 'row')} of data ({labels_of(data.index[blank])}) lack every "
            "feature, probably because they lie outside the rasters. Remove them with "
            "data.dropna(subset=features, how='all')."
        )
