"""From a model, plots and a domain to a map."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

import geopandas as gpd
import numpy as np

from geosample.core.aliases import ColumnOrValues, Columns, FilePath, Model, Progress
from geosample.core.arguments import (
    Seed,
    inner_fraction,
    one_of,
    refuse_unused,
    resolve_seed,
)
from geosample.core.columns import flags
from geosample.core.errors import count, labels_of
from geosample.core.parallel import thread_limit
from geosample.folds.alignment import check_same_rows
from geosample.folds.design import has_presences
from geosample.folds.folds import Folds, rule_of
from geosample.mapping.applicability import Dissimilarity
from geosample.mapping.applying import Output, apply
from geosample.mapping.error.estimate import MapError, names_background
from geosample.mapping.error.losses import LOSSES
from geosample.mapping.error.model import check_sites
from geosample.mapping.held_out_fits import HeldOutFits, without_group
from geosample.mapping.inputs import ModelInputs, as_declared
from geosample.mapping.map import Map, Origin
from geosample.mapping.map_features import map_features, with_added_features
from geosample.mapping.mess import Envelope
from geosample.mapping.plan import APPLICABILITY, ERROR, INTERVAL, MESS, Plan, choose_layers
from geosample.models.early_stopping import Validation
from geosample.models.estimators import kept_features
from geosample.models.learner import Learner
from geosample.models.selected_rows import selection_caution
from geosample.models.thresholds import Threshold, learn_threshold, needs_threshold, places
from geosample.raster.rasters import RasterLike, as_rasters, is_raster_like
from geosample.space.sites import Sites

_LEVEL = 0.9
# Unlike the prevalence, it also suits scores that are no probabilities, such as Maxent's.
_PRESENCE_THRESHOLD: Threshold = "max_tss"


def predict_map(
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
    out: FilePath | None = None,
    overwrite: bool = False,
    random_state: Seed = None,
    metric: Literal["rmse", "mae", "brier", "accuracy"] | None = None,
    pos_label: Hashable = None,
    sample_weight: ColumnOrValues | None = None,
    presence: ColumnOrValues | None = None,
    threshold: Threshold | None = None,
    validation: Validation | None = None,
    n_jobs: int | None = None,
    progress: Progress = "auto",
) -> Map:
    """Fit a model on all the data, and map its predictions with how far to trust them.

    Parameters
    ----------
    model, target, pos_label, threshold, validation, progress
        As in `evaluate`.
    data : GeoDataFrame
        The rows to learn from, with the features, as `extract` gives them.
    domain : rasters or GeoDataFrame
        Anything that `Rasters` opens, or points that carry the features. They match by name.
    features : list of column names, optional
        By default the bands, with any `constants` and `coordinates`. For points, those of
        `evaluate`'s default features that the domain has.
    folds : Folds, optional
        The folds of `data` that set how dissimilar an applicable place may be. By default five
        kNNDM folds against the domain.
    group : column name or values, optional
        Rows with the same value are held out together, for the map's error and in the default
        `folds`. By default the groups are the training polygons, if the rows are their cells.
    level : float
        The probability that the true value lies between `lower` and `upper`.
    layers : list of str, optional
        Only these are computed. By default "prediction"; "prob_<class>" for each class, or
        "lower" and "upper" for a regressor; "expected_error", "dissimilarity" and "applicable".
        There are also "density", "mess" and "limiting".
    constants : dict, optional
        Values for features that the domain doesn't carry, such as ``{"year": 2030}``.
    coordinates : (name, name), optional
        Two features that hold each place's x and y in the data's CRS. They are added to `data` if
        it lacks them.
    out : str or Path, optional
        A GeoTIFF to stream the layers to, which the map then reads from; for points, a GeoPackage.
        Without it, up to 500 million values are held in memory.
    overwrite : bool
        Replace `out` if it exists. An input is never replaced.
    random_state : int or NumPy generator, optional
        Fixes the hold-outs and folds. The model needs a seed of its own.
    metric : str, optional
        Of the map's error, as in `estimate_map_error`; by default "rmse" or "accuracy".
    sample_weight : column name or values, optional
        Weights for the fit. The map's error and the intervals read them as sampling weights: the
        share of the domain that each row stands for. Weights that give every class the same total
        only balance the fit, and are not read so.
    presence : column name or values, optional
        Marks the presences among background rows, so that the default folds match theirs alone.
        Then, or if `folds` were given it, "expected_error" is no default layer, since it depends
        on how much background was drawn, and `threshold` is "max_tss" by default.
    n_jobs : int, optional
        Fits and tiles to run at once. By default tiles use a thread per core.

    Returns
    -------
    Map

    See Also
    --------
    extract : Gives plots the rasters' values.
    estimate_map_error, area_of_applicability, mess : The layers' own functions.

    Examples
    --------
    >>> from sklearn.linear_model import Ridge
    >>> land = gs.datasets.make_landscape(resolution=50)
    >>> study = {"target": "biomass", "features": land.features}
    >>> mapped = gs.predict_map(Ridge(), land.sample(100), land.rasters, **study)
    >>> mapped.layers
    ['prediction', 'lower', 'upper', 'expected_error', 'dissimilarity', 'applicable']
    >>> mapped["prediction"].shape
    (50, 50)
    """
    one_of("metric", metric, [None, *LOSSES])
    inner_fraction("level", level)
    data, added = with_added_features(data, constants, coordinates)
    sites, output = Sites(data), Output(out, overwrite, n_jobs, progress)
    if folds is not None:
        check_same_rows(rule_of(folds).sites, data, "data")
    if presence is not None:
        flags(sites.values(presence, "presence"), "presence")
    domain = as_rasters(domain) if is_raster_like(domain) else domain
    options: dict[str, Any] = {
        "target": target,
        "pos_label": pos_label,
        "sample_weight": sample_weight,
    }
    features = kept_features(model) if features is None else features
    features, left_out = map_features(
        data, without_group(domain, group), features, added, folds, options
    )
    options |= {"features": features, "threshold": threshold, "validation": validation}
    schemes = [] if folds is None else [folds]
    learner = Learner(model, data, schemes=schemes, **options)
    learner.left_out = left_out
    _refuse_blank_rows(data, [name for name in learner.features if name not in added])
    inputs = ModelInputs(domain, sites, learner, constants, coordinates or ())
    named = None if layers is None else [layers] if isinstance(layers, str) else list(layers)
    output.check(inputs, len(ERROR) + 1 if named is None else len(named))
    if named is None or set(named) & set(ERROR):
        check_sites(sites, len(learner.weighted_rows))
    seed = resolve_seed(random_state)
    with thread_limit(n_jobs):
        fitted = learner.fit(np.arange(len(sites)), "the data")
        example = learner.test(fitted, np.arange(1), "the data")
        has_background = (
            names_background(fitted)
            or presence is not None
            or (folds is not None and has_presences(folds))
        )
        wanted = choose_layers(named, example, has_background=has_background)
        output.check(inputs, len(wanted))
        if has_background and threshold is None and needs_threshold(fitted, example):
            threshold, rows = _PRESENCE_THRESHOLD, np.arange(len(sites))
            cut = learn_threshold(learner, rows, places(data, schemes), threshold, "the data")
            # Hold-outs reuse the number, since learning it again takes five more fits for each.
            fitted, learner.threshold = replace(fitted, threshold=cut), cut
        plan = Plan(inputs, fitted, wanted, has_background)
        if level != _LEVEL and not plan.needs(INTERVAL):
            refuse_unused("without the layer 'lower' or 'upper'", level=level)
        if not plan.needs(ERROR):
            refuse_unused("without the layer 'expected_error'", metric=metric)
        if not plan.needs(APPLICABILITY):
            refuse_unused("without the layer 'applicable' or 'dissimilarity'", folds=folds)
        if not plan.needs(ERROR) and (folds is not None or not plan.needs(APPLICABILITY)):
            refuse_unused("without the layer 'expected_error' or default folds", group=group)
        held_out = HeldOutFits(learner, data, sites, group, seed, output)
        known, weights = as_declared(data, learner.features, inputs), None
        if plan.needs(APPLICABILITY):
            folds = held_out.choose_folds(inputs, folds, presence, example)
        if plan.needs(ERROR):
            wanted_level = level if plan.needs(INTERVAL) else None
            plan.errors = held_out.error_model(fitted, inputs, metric, wanted_level)
        if folds is not None:
            weights = held_out.feature_weights()
            plan.dissimilarity = Dissimilarity(
                known, rule_of(folds), learner.features, weights, learner.weighted_rows
            )
        if plan.needs(MESS):
            plan.envelope = Envelope(known.take(learner.weighted_rows), learner.features)
        surface = apply(inputs, plan.layers(learner.target), plan.compute, output)
    errors = plan.errors
    selected = selection_caution(learner, sites.xy) if errors else None
    used_seed = seed if errors or plan.dissimilarity else None
    coverage = errors.coverage if errors else None
    fixed = dict(constants or {})
    origin = Origin(
        learner,
        fitted,
        threshold,
        level,
        used_seed,
        coverage,
        folds,
        weights,
        fixed,
        inputs.cautions,
    )
    error = MapError(errors, surface, selected, has_background=has_background) if errors else None
    return Map(surface, origin, error)


def _refuse_blank_rows(data: gpd.GeoDataFrame, features: list[Hashable]) -> None:
    """Boosters would take them, and their distance would widen the area of applicability."""
    if features and (blank := data[features].isna().to_numpy().all(axis=1)).any():
        raise ValueError(
            f"{count(int(blank.sum()), 'row')} of data ({labels_of(data.index[blank])}) lack every "
            "feature, as rows off the rasters do. Leave them out: "
            "data.dropna(subset=features, how='all')."
        )
