"""Fitting and mapping in one call."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, Literal

import geopandas as gpd

from geosample.core.aliases import ColumnOrValues, Columns, FilePath, Model, Progress
from geosample.core.arguments import Seed, one_of
from geosample.folds.folds import Folds
from geosample.mapping.applying import Output
from geosample.mapping.error.losses import LOSSES
from geosample.mapping.error.result import MapError
from geosample.mapping.fit import fit_map
from geosample.mapping.map import Map
from geosample.models.early_stopping import Validation
from geosample.models.thresholds import Threshold
from geosample.plotting.palettes import ClassColors, ColormapLike
from geosample.raster.rasters import RasterLike, as_rasters, is_raster_like

_FEWEST_DEFAULT_LAYERS = 4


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
    colors: ClassColors | None = None,
    cmap: ColormapLike | None = None,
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
    """Fit a model on all the data, and map its predictions and their reliability.

    This is `fit_map` followed by `MapModel.predict` on the same domain. The result's `map_model`
    can map other years and places.

    Parameters
    ----------
    model, data, target, features, folds, group, level, layers, constants, coordinates
        As in `fit_map`.
    random_state, metric, pos_label, sample_weight, presence, threshold, validation
        As in `fit_map`.
    domain, out, overwrite, colors, cmap, progress
        As in `MapModel.predict`.
    n_jobs : int, optional
        The number of fits and tiles to run at once. By default, tiles use one thread per core.

    Returns
    -------
    Map

    See Also
    --------
    extract : Adds the rasters' values to plots.
    estimate_map_error, area_of_applicability, mess : Compute single layers.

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
    domain = as_rasters(domain) if is_raster_like(domain) else domain
    layers = [layers] if isinstance(layers, str) else layers
    n_layers = _FEWEST_DEFAULT_LAYERS if layers is None else len(layers)
    Output(out, overwrite).check_before_fitting(domain, n_layers)
    shared: dict[str, Any] = {"constants": constants, "n_jobs": n_jobs, "progress": progress}
    map_model = fit_map(
        model,
        data,
        domain,
        target=target,
        features=features,
        folds=folds,
        group=group,
        level=level,
        layers=layers,
        coordinates=coordinates,
        random_state=random_state,
        metric=metric,
        pos_label=pos_label,
        sample_weight=sample_weight,
        presence=presence,
        threshold=threshold,
        validation=validation,
        **shared,
    )
    return map_model.predict(
        domain, out=out, overwrite=overwrite, colors=colors, cmap=cmap, **shared
    )


def estimate_map_error(
    model: Model,
    data: gpd.GeoDataFrame,
    domain: RasterLike | gpd.GeoDataFrame,
    *,
    target: ColumnOrValues,
    features: Columns | None = None,
    metric: Literal["rmse", "mae", "brier", "accuracy"] = "rmse",
    group: ColumnOrValues | None = None,
    sample_weight: ColumnOrValues | None = None,
    out: FilePath | None = None,
    overwrite: bool = False,
    random_state: Seed = None,
    n_jobs: int | None = None,
    progress: Progress = "auto",
) -> MapError:
    """Estimate the error of the map that the model, fitted on all the data, makes of the domain.

    A Gaussian process on the features and location predicts the truth at each domain point, with a
    variance that grows away from the data. That gives the loss to expect from the model's
    prediction there. Random and kNNDM hold-outs then show how far such expectations miss the real
    losses, and correct them. It takes eleven fits, or six if kNNDM deals at random. The process
    sees a seeded sample of at most 2,000 rows, and the hold-outs are scored on at most 10,000.

    Parameters
    ----------
    model, target, features, group, sample_weight, out, overwrite, n_jobs, progress
        As in `predict_map`.
    data : GeoDataFrame
        At least 30 rows. Lines and polygons stand at their centroids.
    domain : rasters or GeoDataFrame
        The cells to be mapped, which count by ground area; or points with the features, which
        count equally.
    metric : str
        "rmse" or "mae" for a regressor; "brier" or "accuracy" for a classifier.
    random_state : int or NumPy generator, optional
        Fixes the hold-outs. The result does not depend on `n_jobs`.

    Returns
    -------
    MapError

    See Also
    --------
    predict_map : Maps the prediction and its intervals too.
    spatial_knndm_cv : Folds that imitate the map, for tuning.

    Examples
    --------
    Random folds flatter a model of a clustered sample. Here the truth is known:

    >>> from sklearn.linear_model import Ridge
    >>> land = gs.datasets.make_landscape(resolution=100)
    >>> plots = land.sample(200, design="clustered")
    >>> error = gs.estimate_map_error(
    ...     Ridge(), plots, land.grid, target="biomass", features=land.features, random_state=0
    ... )
    >>> model = Ridge().fit(plots[land.features], plots["biomass"])
    >>> misses = land.grid["biomass"] - model.predict(land.grid[land.features])
    >>> truth = np.sqrt(np.mean(misses**2))
    >>> bool(error.random_cv < truth), bool(error.interval[0] < truth < error.interval[1])
    (True, True)
    """
    one_of("metric", metric, LOSSES)
    error = predict_map(
        model,
        data,
        domain,
        target=target,
        features=features,
        layers="expected_error",
        metric=metric,
        group=group,
        sample_weight=sample_weight,
        out=out,
        overwrite=overwrite,
        random_state=random_state,
        n_jobs=n_jobs,
        progress=progress,
    ).error
    assert error is not None
    return error
