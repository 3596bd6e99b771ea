"""The layers of a map: their names, and how a chunk of them is computed."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from geosample.core.arguments import one_of
from geosample.core.arrays import Array
from geosample.core.errors import FoldError
from geosample.domain.base import Chunk
from geosample.domain.cells import RasterDomain
from geosample.mapping.applicability import Dissimilarity
from geosample.mapping.error.model import ErrorModel
from geosample.mapping.error.result import error_values
from geosample.mapping.feature_domain import FeatureDomain
from geosample.mapping.mess import Envelope
from geosample.mapping.state import FittedState
from geosample.mapping.surface import Layer
from geosample.models.outcomes import Predictions
from geosample.space.features import has_unseen_level

INTERVAL = ("lower", "upper")
ERROR = (*INTERVAL, "expected_error")
APPLICABILITY = ("dissimilarity", "applicable", "density")
MESS = ("mess", "limiting")
_ON_REQUEST = ("density", *MESS)


def choose_layers(
    named: str | Sequence[str] | None, example: Predictions, *, has_background: bool
) -> list[str]:
    """The named layers, or the default ones for a model whose predictions are like `example`."""
    offered = [
        "prediction",
        *(probability_layers(example.classes) if example.has_probabilities else ()),
    ]
    offered += [*(INTERVAL if example.classes is None else ()), "expected_error"]
    offered += [*APPLICABILITY, *MESS]
    if named is None:
        # With background points, the error would mostly show how many were drawn.
        on_request = (
            *_ON_REQUEST,
            *(ERROR if has_background and example.classes is not None else ()),
        )
        return [name for name in offered if name not in on_request]
    names = [named] if isinstance(named, str) else list(dict.fromkeys(named))
    for name in names or [""]:
        one_of("Each of layers", name, offered)
    return names


def includes_any(group: Iterable[str], layers: Iterable[str]) -> bool:
    return not set(layers).isdisjoint(group)


def probability_layers(classes: pd.Index | None) -> list[str]:
    return [] if classes is None else [f"prob_{label}" for label in classes]


def _range_layer(classes: pd.Index | None, positive: int, threshold: float) -> Layer:
    order = 1 if positive else -1
    names, colors = ["Outside the range", "In the range"], ["#dddddd", "#1b7837"]
    label = f"Suitability threshold {threshold:.3g}"
    return Layer(label, classes, {"palette": colors[::order]}, legend=names[::order])


@dataclass(frozen=True)
class LayerCalculator:
    """Computes the layers `names` for any chunk of `domain`. A part that none needs is None."""

    state: FittedState
    domain: FeatureDomain
    names: list[str]
    errors: ErrorModel | None
    dissimilarity: Dissimilarity | None
    envelope: Envelope | None

    @property
    def layers(self) -> dict[str, Layer]:
        fitted, target = self.state.fitted, self.state.learner.target
        probabilities = probability_layers(fitted.classes)
        known = {name: Layer(str(target)) for name in INTERVAL}
        look = {"palette": self.state.class_colors}
        known["prediction"] = Layer(f"Predicted {target}", fitted.classes, look)
        for name in probabilities:
            label = f"Probability of {name.removeprefix('prob_')}"
            known[name] = Layer(label, look={"limits": (0, 1)})
        if self.state.has_background and fitted.positive is not None:
            suitability = Layer("Relative suitability", look={"limits": (0, 1)})
            known[probabilities[fitted.positive]] = suitability
            if len(probabilities) == 2 and fitted.threshold is not None:
                known["prediction"] = _range_layer(
                    fitted.classes, fitted.positive, fitted.threshold
                )
        known["prediction"] = replace(known["prediction"], tags=self._prediction_tags)
        if self.errors:
            known["expected_error"] = Layer(self.errors.loss.label)
        for part in filter(None, [self.dissimilarity, self.envelope]):
            known |= part.layers
        return {name: known[name] for name in self.names}

    @property
    def _prediction_tags(self) -> dict[str, str]:
        """What `map_change` needs to know about a saved map."""
        fitted, tags = self.state.fitted, {"TARGET": str(self.state.learner.target)}
        if fitted.classes is not None and fitted.positive is not None:
            tags["POSITIVE_CLASS"] = str(fitted.classes[fitted.positive])
        if fitted.threshold is not None:
            tags["THRESHOLD"] = repr(float(fitted.threshold))
        return tags | ({"PRESENCE_BACKGROUND": "true"} if self.state.has_background else {})

    def compute(self, chunk: Chunk) -> dict[str, Array]:
        values: dict[str, Array] = {}
        if self.dissimilarity:
            extrapolation = self.state.schema.extrapolation(chunk.table)
            values |= self.dissimilarity.predict(
                chunk, density="density" in self.names, extrapolation=extrapolation
            )
            values["applicable beyond range"] = values["applicable"] * (extrapolation > 0)
        if self.envelope:
            values |= self.envelope.predict(chunk)
        if set(self.names) <= set(values):
            return values
        try:
            return values | self._from_model(chunk)
        except FoldError:
            # A model may refuse the places of a class that the data lacks. They stay blank.
            if not (unseen := has_unseen_level(chunk.table, self.domain.schema.levels)).any():
                raise
        known = {} if unseen.all() else self._from_model(self.domain.subset(chunk, ~unseen))
        for name in {*known, *self.names} - set(values):
            values[name] = np.full(len(chunk), np.nan)
            values[name][~unseen] = known.get(name, [])
        return values | {"refused": np.where(unseen, 1, np.nan)}

    def _from_model(self, chunk: Chunk) -> dict[str, Array]:
        # A model may overwrite its input, which is harmless if nothing reads these cells again.
        is_read_again = self.errors or self.domain.schema.levels
        is_spare = not is_read_again and isinstance(self.domain.places, RasterDomain)
        predictions = self.state.predict(chunk.table if is_spare else chunk.table.copy())
        values = {"prediction": predictions.predicted}
        if predictions.scores is not None and predictions.has_probabilities:
            names = probability_layers(predictions.classes)
            values |= dict(zip(names, predictions.scores.T, strict=True))
        return values | (error_values(self.errors, chunk, predictions) if self.errors else {})
