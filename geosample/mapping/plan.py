"""The layers of a map: what each needs, and how a chunk of them is computed."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from geosample.core.arguments import one_of
from geosample.core.arrays import Array
from geosample.domain.base import Chunk
from geosample.mapping.applicability import Dissimilarity
from geosample.mapping.error.estimate import error_layer, error_values
from geosample.mapping.error.model import ErrorModel
from geosample.mapping.inputs import ModelInputs
from geosample.mapping.mess import Envelope
from geosample.mapping.surface import Layer
from geosample.models.fitted import Fitted
from geosample.models.outcomes import Predictions

INTERVAL = ("lower", "upper")
ERROR = (*INTERVAL, "expected_error")
APPLICABILITY = ("dissimilarity", "applicable", "density")
MESS = ("mess", "limiting")
_ON_REQUEST = ("density", *MESS)


def choose_layers(
    named: list[str] | None, example: Predictions, *, has_background: bool
) -> list[str]:
    """The layers asked for, or the default ones for a model that answers as in `example`."""
    offered = [
        "prediction",
        *(_probability_layers(example.classes) if example.has_probabilities else ()),
    ]
    offered += [*(INTERVAL if example.classes is None else ()), "expected_error"]
    offered += [*APPLICABILITY, *MESS]
    if named is None:
        # With background, the error would mostly tell how much of it was drawn.
        on_request = (
            *_ON_REQUEST,
            *(ERROR if has_background and example.classes is not None else ()),
        )
        return [name for name in offered if name not in on_request]
    for name in named or [""]:
        one_of("Each of layers", name, offered)
    return list(dict.fromkeys(named))


@dataclass
class Plan:
    """What each worker gets. A part that no wanted layer needs stays None."""

    inputs: ModelInputs
    fitted: Fitted
    wanted: list[str]
    has_background: bool
    errors: ErrorModel | None = None
    dissimilarity: Dissimilarity | None = None
    envelope: Envelope | None = None

    def needs(self, layers: Iterable[str]) -> bool:
        return not set(self.wanted).isdisjoint(layers)

    def layers(self, target: Hashable) -> dict[str, Layer]:
        classes = self.fitted.classes
        known = {name: Layer(str(target)) for name in INTERVAL}
        known["prediction"] = Layer(f"Predicted {target}", classes)
        for name in _probability_layers(classes):
            label = f"Probability of {name.removeprefix('prob_')}"
            known[name] = Layer(label, look={"limits": (0, 1)})
        if self.has_background and self.fitted.positive is not None:
            name = _probability_layers(classes)[self.fitted.positive]
            known[name] = Layer("Relative suitability", look={"limits": (0, 1)})
        if self.errors:
            known["expected_error"] = error_layer(self.errors)
        for part in filter(None, [self.dissimilarity, self.envelope]):
            known |= part.layers
        return {name: known[name] for name in self.wanted}

    def compute(self, chunk: Chunk) -> dict[str, Array]:
        values: dict[str, Array] = {}
        if self.dissimilarity:
            values |= self.dissimilarity.predict(chunk, density="density" in self.wanted)
        if self.envelope:
            values |= self.envelope.predict(chunk)
        if set(self.wanted) <= set(values):
            return values
        answered, rows, predictions = self.inputs.predict(
            self.fitted, chunk, is_last_use=self.errors is None
        )
        own = {} if predictions is None else self._from_model(answered, predictions)
        if rows is None:
            return values | own
        for name in {*own, *self.wanted} - set(values):
            values[name] = np.full(len(chunk), np.nan)
            values[name][rows] = own.get(name, [])
        return values | {"refused": np.where(rows, np.nan, 1)}

    def _from_model(self, chunk: Chunk, predictions: Predictions) -> dict[str, Array]:
        values = {"prediction": predictions.predicted}
        if predictions.scores is not None and predictions.has_probabilities:
            names = _probability_layers(predictions.classes)
            values |= dict(zip(names, predictions.scores.T, strict=True))
        return values | (error_values(self.errors, chunk, predictions) if self.errors else {})


def _probability_layers(classes: pd.Index | None) -> list[str]:
    return [] if classes is None else [f"prob_{label}" for label in classes]
