"""The error to expect over a whole map."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from geosample.core.arguments import Seed, one_of, resolve_seed
from geosample.core.arrays import Array
from geosample.core.errors import count
from geosample.core.parallel import thread_limit
from geosample.core.result import Result, number
from geosample.domain.base import Chunk
from geosample.domain.opening import open_domain
from geosample.evaluation.default_features import warn_of_left_out
from geosample.evaluation.fitted import Fitted
from geosample.evaluation.learner import Learner
from geosample.evaluation.metrics import METRICS
from geosample.evaluation.outcomes import Predictions
from geosample.mapping.error.losses import LOSSES
from geosample.mapping.error.model import ErrorModel, check_sites
from geosample.mapping.surface import Layer, Surface, empty_note, make_surface
from geosample.space.sites import Sites

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class MapError(Result):
    """What `estimate_map_error` returns.

    Attributes
    ----------
    metric : str
    estimate : float
        The metric to expect over the domain, from the model fitted on all the data.
    interval : (float, float)
        The low and high ends of a 90% interval for it.
    expected_error : Series
        On the domain's index. Its mean is the estimate for "mae" and "brier", and its root mean
        square for "rmse". For "accuracy" it is the probability of a wrong class.
    random_cv : float
        The metric under random folds, to compare.
    n_failed : int
        Hold-outs left out because the model raised an error, as when one takes a whole class.
    n_capped : int
        For a regressor, domain points whose expected error was cut to the worst in any hold-out.
        Their real error may be far larger.
    n_empty : int
        Places that lack every feature, as sea cells do. They are left out.

    Examples
    --------
    >>> from sklearn.linear_model import Ridge
    >>> land = gs.datasets.make_landscape(resolution=50)
    >>> plots, study = land.sample(100), {"target": "biomass", "features": land.features}
    >>> ax = gs.estimate_map_error(Ridge(), plots, land.grid, **study).plot()
    """

    def __init__(self, model: ErrorModel, surface: Surface) -> None:
        self._surface, loss = surface, surface.tallies["loss"]
        self.metric, self.random_cv, self.n_failed = model.metric, model.random_cv, model.n_failed
        self.estimate, self.interval = model.estimate(loss.mean, loss.count)
        self.n_capped = surface.tallies["capped"].count
        self.n_empty = surface.n_empty

    @property
    def expected_error(self) -> pd.Series:
        return self._surface["expected_error"]

    @property
    def title(self) -> str:
        estimate, low, high = (number(value, 3) for value in (self.estimate, *self.interval))
        return f"Map error: {METRICS[self.metric].label} {estimate} (90% interval {low} to {high})"

    @property
    def notes(self) -> list[str]:
        noun = self._surface.noun
        return [
            f"Over {count(self._surface.tallies['loss'].count, noun)}",
            *[f"The model failed on {count(self.n_failed, 'hold-out')}"] * (self.n_failed > 0),
            *[f"The error is capped at {count(self.n_capped, noun)}"] * (self.n_capped > 0),
            *empty_note(self._surface),
        ]

    def summary(self) -> pd.DataFrame:
        """The `estimate`, the `low` and `high` ends of its interval, and `random_cv`."""
        row = [self.estimate, *self.interval, self.random_cv]
        index = pd.Index([self.metric], name="metric")
        return pd.DataFrame([row], index, ["estimate", "low", "high", "random_cv"])

    def plot(self, ax: Axes | None = None) -> Axes:
        """Map the expected error."""
        return self._surface.plot("expected_error", self.title, ax)


def error_values(model: ErrorModel, chunk: Chunk, predictions: Predictions) -> dict[str, Any]:
    """The error's layers, and what `MapError` tallies."""
    errors = model.predict(chunk, predictions)
    bounds = {} if errors.lower is None else {"lower": errors.lower, "upper": errors.upper}
    return bounds | {
        "expected_error": model.loss.as_error(errors.loss),
        "loss": errors.loss,
        "capped": np.where(errors.is_capped, 1.0, np.nan),
    }


def _expected_errors(
    learner: Learner, fitted: Fitted, model: ErrorModel, chunk: Chunk
) -> dict[str, Array]:
    with learner.blamed("to predict the domain"):
        predictions = fitted.predict(chunk.table.copy())
    return error_values(model, chunk, predictions)


def estimate_map_error(
    model: Any,
    data: Any,
    domain: Any,
    *,
    target: Any,
    features: Any = None,
    metric: str = "rmse",
    random_state: Seed = None,
    n_jobs: int | None = None,
    progress: bool | str = "auto",
) -> MapError:
    """Estimate the error of the map that the model, fitted on all the data, makes of the domain.

    A Gaussian process on the features and location predicts the truth at each domain point, with a
    variance that grows away from the data. That gives the loss to expect from the model's
    prediction there. Hold-outs at several scales then show how far such expectations miss the
    real losses, and correct them. It takes at most 46 fits. The process sees a seeded sample of
    at most 1,000 rows, and the hold-outs are scored on at most 10,000.

    Parameters
    ----------
    model, target, features, n_jobs, progress
        As in `evaluate`.
    data : GeoDataFrame
        At least 30 rows. Lines and polygons stand at their centroids.
    domain : GeoDataFrame
        The points to be mapped, with the features. Each counts equally.
    metric : str
        "rmse" or "mae" for a regressor; "brier" or "accuracy" for a classifier.
    random_state : int or NumPy generator, optional
        Fixes the hold-outs. The result does not depend on `n_jobs`.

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
    check_sites(sites)
    learner = Learner(model, data, target=target, features=features)
    warn_of_left_out(learner.left_out)
    opened = open_domain(domain, sites, learner.features)
    rng = np.random.default_rng(resolve_seed(random_state))
    run: dict[str, Any] = {"n_jobs": n_jobs, "progress": progress}
    with thread_limit(n_jobs):
        fitted = learner.fit(np.arange(len(sites)), "the data")
        errors = ErrorModel.fit(
            learner, sites, fitted, opened, metric=metric, level=None, rng=rng, **run
        )
        layers = {"expected_error": Layer(errors.loss.label)}
        compute = partial(_expected_errors, learner, fitted, errors)
        return MapError(errors, make_surface(opened, layers, compute, **run))
