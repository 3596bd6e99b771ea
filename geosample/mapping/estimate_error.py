"""The error of a map, without its other layers."""

from typing import Literal

import geopandas as gpd

from geosample.core.aliases import ColumnOrValues, Columns, FilePath, Model, Progress
from geosample.core.arguments import Seed, one_of
from geosample.mapping.error.losses import LOSSES
from geosample.mapping.error.result import MapError
from geosample.mapping.predict import predict_map
from geosample.raster.rasters import RasterLike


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
    losses, and correct them. For a small sample of classes, the result is averaged with that of a
    Gaussian process classifier. It takes eleven fits, or six if kNNDM returns random folds. The
    process uses a seeded sample of at most 2,000 rows, and the hold-outs at most 10,000.

    Parameters
    ----------
    model, target, features, group, sample_weight, out, overwrite, n_jobs, progress
        As in `predict_map`.
    data : GeoDataFrame
        At least 30 rows. Lines and polygons are represented by their centroids.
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
    Random folds underestimate the error for a clustered sample. Here the truth is known:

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
