"""Fitting and mapping in one call."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, Literal

import geopandas as gpd

from geosample.core.aliases import ColumnOrValues, Columns, FilePath, Model, Progress
from geosample.core.arguments import Seed
from geosample.folds.folds import Folds
from geosample.mapping.applying import Output
from geosample.mapping.fit import fit_map
from geosample.mapping.map import Map
from geosample.models.early_stopping import Validation
from geosample.models.thresholds import Threshold
from geosample.plotting.palettes import ClassColors, ColormapLike
from geosample.raster.rasters import RasterLike, as_rasters, is_raster_like

_FEWEST_DEFAULT_LAYERS = 3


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
    n_layers = _FEWEST_DEFAULT_LAYERS if layers is None else len(set(layers))
    Output(out, overwrite).check_before_fitting(domain, n_layers)
    shared: dict[str, Any] = {"n_jobs": n_jobs, "progress": progress}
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
        constants=constants,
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
    used = {name: value for name, value in (constants or {}).items() if name in map_model.features}
    return map_model.predict(
        domain, constants=used, out=out, overwrite=overwrite, colors=colors, cmap=cmap, **shared
    )
