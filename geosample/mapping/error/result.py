"""The estimated error of a whole map."""

from typing import Any

import numpy as np
import pandas as pd

from geosample.core.arrays import Array
from geosample.core.errors import count
from geosample.core.result import (
    Basis,
    Facets,
    Headline,
    Narrative,
    Picture,
    interval_text,
    number,
    percent,
)
from geosample.domain.base import Chunk
from geosample.evaluation.views.narrative import (
    UNSUITABLE_FOR_PRESENCES,
    describe_model,
    model_facets,
)
from geosample.mapping.error.model import ErrorModel
from geosample.mapping.layered import Layered
from geosample.mapping.state import FittedState
from geosample.mapping.surface import Surface
from geosample.metrics.catalogue import METRICS
from geosample.metrics.meanings import meaning
from geosample.models.outcomes import Predictions

_NOTED_CHANGE, _NOTED_UNEVENNESS = 0.05, 0.5
_LEVEL = 0.9
_UNKNOWN = "unknown error"


class MapError(Layered):
    """The expected error of a map, which `estimate_map_error` returns.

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
        wrong class. It is NaN at points that lack a feature which is rarely missing in the data.
    random_cv : float
        The metric under random folds, for comparison.
    n_failed : int
        Hold-outs left out because the model raised an error, such as for a missing class.
    n_capped : int
        For a regressor, the places whose expected error is capped by the worst hold-out error, or
        that have a feature far outside the data's range. Their real error may be much larger.

    See Also
    --------
    estimate_map_error, predict_map : Return it.

    Examples
    --------
    >>> from sklearn.linear_model import Ridge
    >>> land = gs.datasets.make_landscape(resolution=50)
    >>> plots, study = land.sample(100), {"target": "biomass", "features": land.features}
    >>> ax = gs.estimate_map_error(Ridge(), plots, land.grid, **study).plot()
    """

    def __init__(self, model: ErrorModel, surface: Surface, state: FittedState) -> None:
        super().__init__(surface, surface.layers.keys() & {"expected_error"})
        self._model, self._state, loss = model, state, surface.statistics["loss"]
        self.metric, self.random_cv = model.metric, model.random_cv
        self.estimate, self.interval = model.estimate(loss.mean, loss.count)
        self.n_failed, self.n_capped = model.holdouts.n_failed, surface.statistics["capped"].count

    @property
    def expected_error(self) -> pd.Series | Array:
        return self["expected_error"]

    @property
    def title(self) -> str:
        headline = self._headline
        return f"Map error: {headline.label} {headline.score} ({headline.interval}){self._scope}"

    @property
    def _scope(self) -> str:
        known, unknown = (self._surface.statistics[name].count for name in ("loss", _UNKNOWN))
        return f", for {percent(known / (known + unknown))} of the points" if unknown else ""

    @property
    def notes(self) -> list[str]:
        places = count(self._surface.statistics["loss"].count, self._surface.noun)
        basis = f"A model-based estimate over {places}"
        return [basis, *self._weight_notes, *self._warnings, *super().notes]

    @property
    def _weight_notes(self) -> list[str]:
        learner = self._state.learner
        if learner.weights is None:
            return []
        if not self._model.has_sampling_weights:
            return ["The weights balance the classes, so the map error does not use them"]
        note = "The weights were read as sampling weights: the area that each row represents"
        if self._state.fitted.classes is None:
            return [note]
        return [f"{note}. To favour a class instead, use the model's own class weights"]

    @property
    def _heading(self) -> str:
        return f"Map error of {self._state.learner.target}"

    @property
    def _facets(self) -> Facets:
        return model_facets(self._state.learner)

    @property
    def _headline(self) -> Headline:
        learner = self._state.learner
        scored = "the points" if self._surface.noun == "point" else "the area"
        return Headline(
            METRICS[self.metric].label,
            number(self.estimate, 3),
            interval_text(*self.interval, _LEVEL),
            Basis.MODEL,
            f"from the training data{self._scope}",
            meaning(self.metric, self.estimate, learner.target, scored),
            self._facets,
        )

    @property
    def _warnings(self) -> list[str]:
        found = [self._state.selection_warning] if self._state.selection_warning else []
        if self._state.has_background:
            found.append(
                "This error counts background as absence, so it depends on the number of "
                "background points"
            )
        if (changed := self._model.changed_share) >= _NOTED_CHANGE:
            found.append(
                f"At {percent(changed)} of the training rows the domain has other feature values, "
                "so these rows were not used as evidence about their surroundings"
            )
        if n_unknown := self._surface.statistics[_UNKNOWN].count:
            found.append(
                f"The error is unknown at {count(n_unknown, 'point')}, because they lack a "
                "feature that is rarely missing in the training rows. It may be much larger there"
            )
        if self.n_failed:
            found.append(f"The model failed on {count(self.n_failed, 'hold-out')}")
        if self.n_capped:
            capped = count(self.n_capped, self._surface.noun)
            found.append(f"At {capped} far from the training data, the error may be much larger")
        return found

    def _narrative(self) -> Narrative:
        blended = (
            "Since the sample was small, these losses were scaled towards a second estimate from a "
            "Gaussian process classifier. "
        )
        method = (
            "The estimate of the map error is model-based: it comes from the training data, not "
            "from an independent probability sample. The target was kriged over the map, and the "
            f"expected losses were calibrated on {self._model.holdouts.description}"
            f"{', using the sampling weights' * self._model.has_sampling_weights}. "
            f"{blended * self._model.uses_classifier}"
            "The constants of this method were fitted on nine benchmark landscapes."
        )
        learner = self._state.learner
        return Narrative(
            method=[describe_model(learner), method],
            limits=[f"{note}." for note in self._warnings],
            subject=[f"The expected error of a map of {learner.target}."],
            headlines=[self._headline],
            unsuitable=UNSUITABLE_FOR_PRESENCES if self._state.has_background else (),
        )

    def _tables(self) -> dict[str, pd.DataFrame]:
        # An evaluation in the same report has other random folds, and so another score on them.
        return {"": self.summary().drop(columns="random_cv")}

    def _pictures(self) -> list[Picture]:
        return [self.plot] if self._layers else []

    def summary(self) -> pd.DataFrame:
        """The `estimate`, the `low` and `high` ends of its interval, and `random_cv`."""
        row = [self.estimate, *self.interval, self.random_cv]
        index = pd.Index([self.metric], name="metric")
        return pd.DataFrame([row], index, ["estimate", "low", "high", "random_cv"])


def uneven_sample_notes(model: ErrorModel | None, estimates: str) -> list[str]:
    # Groups, such as polygons, can be spread evenly and still be chosen by hand.
    if model is None or (model.unevenness < _NOTED_UNEVENNESS and model.holdouts.groups is None):
        return []
    return [
        f"The training rows do not resemble a random sample of the map. The estimated {estimates} "
        "can be far off, especially if the rows were chosen as clear examples"
    ]


def share_name(position: int) -> str:
    """The name of the values whose mean is the estimated share of a class."""
    return f"share of class {position}"


def error_values(model: ErrorModel, chunk: Chunk, predictions: Predictions) -> dict[str, Any]:
    """The error's layers, and the values whose statistics `MapError` needs."""
    errors = model.predict(chunk, predictions)
    values: dict[str, Any] = {}
    if errors.lower is not None:
        values |= {"lower": errors.lower, "upper": errors.upper}
    values |= {
        "expected_error": model.loss.as_error(errors.loss),
        "loss": errors.loss,
        "capped": np.where(errors.is_capped, 1.0, np.nan),
    }
    if (is_unknown := model.is_unknown(chunk)).any():
        values = {name: np.where(is_unknown, np.nan, layer) for name, layer in values.items()}
    if errors.probabilities is not None:  # Of all places, as the mapped shares are.
        values |= {share_name(at): column for at, column in enumerate(errors.probabilities.T)}
    return values | {_UNKNOWN: np.where(is_unknown, 1.0, np.nan)}
