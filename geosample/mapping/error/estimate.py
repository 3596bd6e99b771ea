"""The error to expect over a whole map."""

from __future__ import annotations

import re
from functools import partial
from typing import Any, Literal

import geopandas as gpd
import numpy as np
import pandas as pd

from geosample.core.aliases import ColumnOrValues, Columns, FilePath, Model, Progress
from geosample.core.arguments import Seed, one_of, resolve_seed
from geosample.core.arrays import Array
from geosample.core.errors import count
from geosample.core.parallel import thread_limit
from geosample.core.result import Narrative, number
from geosample.domain.base import Chunk
from geosample.mapping.applying import Output, apply
from geosample.mapping.error.losses import LOSSES
from geosample.mapping.error.model import ErrorModel, check_sites
from geosample.mapping.held_out_fits import HeldOutFits, without_group
from geosample.mapping.inputs import ModelInputs
from geosample.mapping.layered import Layered
from geosample.mapping.map_features import map_features
from geosample.mapping.surface import Layer, Surface
from geosample.metrics.catalogue import METRICS
from geosample.models.estimators import kept_features
from geosample.models.fitted import Fitted
from geosample.models.learner import Learner
from geosample.models.outcomes import Predictions
from geosample.models.selected_rows import selection_caution
from geosample.raster.rasters import RasterLike, as_rasters, is_raster_like
from geosample.space.sites import Sites

_BACKGROUND = re.compile(r"background|bg|pseudo.?abs\w*", re.IGNORECASE)
_OF_BACKGROUND = (
    "This error counts background as absence, so it depends on how much background was drawn"
)


class MapError(Layered):
    """What `estimate_map_error` returns.

    Attributes
    ----------
    metric : str
    estimate : float
        The metric to expect over the domain, from the model fitted on all the data.
    interval : (float, float)
        The low and high ends of a 90% interval for it.
    expected_error : Series or ndarray
        On the points' index, or on the raster's grid. Its mean by area is the estimate for "mae"
        and "brier", and its root mean square for "rmse". For "accuracy" it is the probability of a
        wrong class.
    random_cv : float
        The metric under random folds, to compare.
    n_failed : int
        Hold-outs left out because the model raised an error, as when one takes a whole class.
    n_capped : int
        For a regressor, places whose expected error is held down: by the worst in any hold-out, or
        because a feature lies far outside the data's range. Their real error may be far larger.

    See Also
    --------
    estimate_map_error, predict_map : Make it.

    Examples
    --------
    >>> from sklearn.linear_model import Ridge
    >>> land = gs.datasets.make_landscape(resolution=50)
    >>> plots, study = land.sample(100), {"target": "biomass", "features": land.features}
    >>> ax = gs.estimate_map_error(Ridge(), plots, land.grid, **study).plot()
    """

    def __init__(
        self,
        model: ErrorModel,
        surface: Surface,
        selection_caution: str | None,
        *,
        has_background: bool,
    ) -> None:
        super().__init__(surface, surface.layers.keys() & {"expected_error"})
        self._has_background, self._selection_caution = has_background, selection_caution
        loss = surface.statistics["loss"]
        self.metric, self.random_cv, self.n_failed = model.metric, model.random_cv, model.n_failed
        self.estimate, self.interval = model.estimate(loss.mean, loss.count)
        self._holdouts, self._has_sampling_weights = model.holdouts, model.has_sampling_weights
        self.n_capped = surface.statistics["capped"].count

    @property
    def expected_error(self) -> pd.Series | Array:
        return self["expected_error"]

    @property
    def title(self) -> str:
        estimate, low, high = (number(value, 3) for value in (self.estimate, *self.interval))
        return f"Map error: {METRICS[self.metric].label} {estimate} (90% interval {low} to {high})"

    @property
    def notes(self) -> list[str]:
        over = f"Over {count(self._surface.statistics['loss'].count, self._surface.noun)}"
        return [f"{over}; a model-based estimate", *error_cautions(self), *super().notes]

    def _narrative(self) -> Narrative:
        estimate, low, high, random = (number(value, 3) for value in self.summary().iloc[0])
        quality = (
            f"{METRICS[self.metric].label} over the whole map is estimated at {estimate} (90% "
            f"interval {low} to {high}). Random folds give {random}."
        )
        method = (
            "The estimate of the map's error is model-based: it comes from the training data, not "
            "from an independent probability sample. The target was kriged over the map, and the "
            f"expected losses were calibrated on {self._holdouts}"
            f"{', using the sampling weights' * self._has_sampling_weights}. The constants of this "
            "method were fitted on nine benchmark landscapes."
        )
        limit = (
            "The map's error can't allow for ground that the sample gives no hint of. If the rows "
            "miss a kind of place, or were picked as clear examples, it is too hopeful."
        )
        return Narrative(
            [quality, *(f"{note}." for note in error_cautions(self))], [method], [limit]
        )

    def summary(self) -> pd.DataFrame:
        """The `estimate`, the `low` and `high` ends of its interval, and `random_cv`."""
        row = [self.estimate, *self.interval, self.random_cv]
        index = pd.Index([self.metric], name="metric")
        return pd.DataFrame([row], index, ["estimate", "low", "high", "random_cv"])


def error_cautions(error: MapError) -> list[str]:
    capped = count(error.n_capped, error._surface.noun)
    return [
        *filter(None, [error._selection_caution]),
        *[_OF_BACKGROUND] * error._has_background,
        *[f"The model failed on {count(error.n_failed, 'hold-out')}"] * (error.n_failed > 0),
        *[f"At {capped}, too far from the data to judge, the error may be far larger"]
        * (error.n_capped > 0),
    ]


def names_background(fitted: Fitted) -> bool:
    classes = () if fitted.classes is None else fitted.classes
    return any(_BACKGROUND.fullmatch(str(name)) for name in classes)


def error_layer(model: ErrorModel) -> Layer:
    return Layer(model.loss.label)


def share_name(position: int) -> str:
    """The name of the stats whose mean is the estimated share of a class."""
    return f"share of class {position}"


def error_values(model: ErrorModel, chunk: Chunk, predictions: Predictions) -> dict[str, Any]:
    """The error's layers, and what `MapError` statistics."""
    errors = model.predict(chunk, predictions)
    values = {} if errors.lower is None else {"lower": errors.lower, "upper": errors.upper}
    if errors.probabilities is not None:
        values |= {share_name(at): column for at, column in enumerate(errors.probabilities.T)}
    return values | {
        "expected_error": model.loss.as_error(errors.loss),
        "loss": errors.loss,
        "capped": np.where(errors.is_capped, 1.0, np.nan),
    }


def _expected_errors(
    learner: Learner, fitted: Fitted, model: ErrorModel, chunk: Chunk
) -> dict[str, Array]:
    with learner.naming_failure("to predict the domain"):
        predictions = fitted.predict(chunk.table.copy())
    return error_values(model, chunk, predictions)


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
    sites = Sites(data)
    domain = as_rasters(domain) if is_raster_like(domain) else domain
    options: dict[str, Any] = {"target": target, "sample_weight": sample_weight}
    if features is None and (features := kept_features(model)) is None:
        features = map_features(data, without_group(domain, group), None, [], None, options)[0]
    learner = Learner(model, data, features=features, **options)
    check_sites(sites, len(learner.weighted_rows))
    inputs, output = ModelInputs(domain, sites, learner), Output(out, overwrite, n_jobs, progress)
    output.check(inputs, 1)
    seed = resolve_seed(random_state)
    with thread_limit(n_jobs):
        fitted = learner.fit(np.arange(len(sites)), "the data")
        held_out = HeldOutFits(learner, data, sites, group, seed, output)
        errors = held_out.error_model(fitted, inputs, metric, None)
        compute = partial(_expected_errors, learner, fitted, errors)
        surface = apply(inputs, {"expected_error": error_layer(errors)}, compute, output)
    selected = selection_caution(learner, sites.xy)
    return MapError(errors, surface, selected, has_background=names_background(fitted))
