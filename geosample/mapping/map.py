"""A map with its layers, and how far to trust it."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from geosample.core.errors import count, in_prose
from geosample.core.result import Narrative, number, percent
from geosample.evaluation.views.narrative import (
    are_categorical,
    categorical_features,
    describe_model,
    describe_use,
)
from geosample.folds.folds import Folds
from geosample.mapping.applicability import applicability_narrative
from geosample.mapping.error.estimate import MapError, error_cautions, share_name
from geosample.mapping.layered import Layered
from geosample.mapping.mess import mess_narrative
from geosample.mapping.surface import LayerStatistics, Surface
from geosample.models.default_features import describe_left_out
from geosample.models.estimators import final_step
from geosample.models.fitted import Fitted
from geosample.models.learner import Learner
from geosample.models.thresholds import Threshold

_MOSTLY_INSIDE = 0.9
_ON_ONE_SCALE = ("lower", "prediction", "upper")


@dataclass(frozen=True)
class Origin:
    """What a map was made from."""

    learner: Learner
    fitted: Fitted
    threshold: Threshold | None
    level: float
    seed: int | None
    coverage: float | None
    folds: Folds | None
    weights: pd.Series | None
    constants: dict[Hashable, object]
    cautions: list[str]


class Map(Layered):
    """What `predict_map` returns.

    ``mapped[layer]`` is a 2-D float32 array with NaN for nodata, in which a class is its position
    in `classes`. On a domain of points it is a Series on their index, with classes by name.
    `plot` draws "prediction", "lower" and "upper" on one colour scale.

    Attributes
    ----------
    model : estimator
        The model, fitted on all the data.
    classes : list or None
        A classifier's classes, in sorted order.
    error : MapError or None
        The error to expect over the whole map, if a layer needed it.
    folds : Folds or None
        The folds that set the threshold of `applicable`, if a layer needed them.
    weights : Series or None
        The held-out importance by which `dissimilarity` weighs each feature.
    threshold : float or None
        The probability from which the positive class is predicted, if one was given or learned.
    seed : int or None
        The `random_state` that makes this map again, if anything was drawn at random.

    See Also
    --------
    predict_map : Makes it.

    Examples
    --------
    >>> from sklearn.linear_model import Ridge
    >>> land = gs.datasets.make_landscape(resolution=50)
    >>> study = {"target": "biomass", "features": land.features}
    >>> mapped = gs.predict_map(Ridge(), land.sample(100), land.rasters, **study)
    >>> ax = mapped.plot("upper")
    >>> mapped.to_file("biomass.tif")
    """

    def __init__(self, surface: Surface, origin: Origin, error: MapError | None) -> None:
        super().__init__(surface)
        self._origin = origin
        self.model = origin.fitted.with_own_labels
        self.classes = None if origin.fitted.classes is None else origin.fitted.classes.tolist()
        self.error, self.folds, self.weights = error, origin.folds, origin.weights
        self.seed, self.threshold = origin.seed, origin.fitted.threshold

    @property
    def title(self) -> str:
        return f"Map of {self._origin.learner.target}"

    @property
    def notes(self) -> list[str]:
        origin, statistics, noun = self._origin, self._surface.statistics, self._surface.noun
        learner, fitted = origin.learner, origin.fitted
        rows = f"{type(final_step(fitted.estimator)).__name__} on {count(len(learner.y), 'row')}"
        notes = [f"{rows} and {count(len(learner.features), 'feature')}"]
        if self.classes is not None and fitted.positive is not None:
            notes.append(f"Positive class: {self.classes[fitted.positive]}")
        if self.threshold is not None:
            notes.append(f"Classes are cut at the threshold {self.threshold:.3g}{self._rule}")
        notes += self._share_notes
        if learner.left_out:
            notes.append(describe_left_out(learner.left_out))
        if self.error is not None:
            notes.append(f"{self.error.title}; random folds give {number(self.error.random_cv, 3)}")
            notes += error_cautions(self.error)
        if origin.coverage is not None:
            held = f"hold {percent(origin.coverage)} of the rows that calibrated them"
            notes.append(f"{_exactly(origin.level)} intervals {held}")
        if "applicable" in statistics:
            inside = statistics["applicable"].mean
            notes.append(f"{percent(inside).capitalize()} of the area is like enough to the data")
            notes += [self._extrapolation] * bool(self.error and inside < _MOSTLY_INSIDE)
        if refused := statistics.get("refused", LayerStatistics()).count:
            notes.append(f"No prediction for {count(refused, noun)} of a class that the data lacks")
        return notes + super().notes + [f"Caution: {caution}" for caution in origin.cautions]

    def summary(self) -> pd.DataFrame:
        """Each layer's statistics, with means and shares by ground area.

        Returns
        -------
        DataFrame
            By layer, the `n` places that have a value and their `mean`, `min` and `max`. A layer
            of classes has a row for each, whose `mean` is its share of the map. `lower` and `upper`
            also have the `coverage`: the share of held-out values that lay between them.

            For predicted classes, that share is repeated as the `mapped_share`. It is biased
            wherever the model confuses classes. If the map has an `error`, the `estimated_share`
            beside it is a model-based estimate of the true share, from calibrated probabilities.
        """
        table = super().summary()
        if self._origin.coverage is not None:
            table.loc[table.index.isin(["lower", "upper"]), "coverage"] = self._origin.coverage
        return table.join(self._class_shares.add_prefix("prediction: ", axis=0))

    @property
    def _class_shares(self) -> pd.DataFrame:
        statistics = self._surface.statistics
        if self.classes is None or "prediction" not in self._layers:
            return pd.DataFrame()
        mapped = statistics["prediction"].by_class / (statistics["prediction"].area or np.nan)
        shares = pd.DataFrame({"mapped_share": mapped}, self.classes)
        # Background is no absence, so its share would only tell how much of it was drawn.
        if self.error is not None and not self.error._has_background:
            shares["estimated_share"] = [
                statistics[share_name(at)].mean for at in range(len(shares))
            ]
        return shares

    @property
    def _share_notes(self) -> list[str]:
        if (shares := self._class_shares).empty:
            return []
        caveat = "A class's mapped share can differ widely from its true share"
        if "estimated_share" not in shares:
            return [caveat]
        return [f"{caveat}; estimated_share is a model-based estimate of the true share"]

    @property
    def _rule(self) -> str:
        rule = self._origin.threshold
        return f", chosen by {rule}" if isinstance(rule, str) else ""

    @property
    def _extrapolation(self) -> str:
        outside = percent(1 - self._surface.statistics["applicable"].mean)
        return f"On the {outside} of the map that is unlike the data, the error may be far larger"

    def _method(self) -> list[str]:
        origin, learner, statistics = self._origin, self._origin.learner, self._surface.statistics
        places = count(max(stats.count for stats in statistics.values()), self._surface.noun)
        seed = "" if self.seed is None else f" (seed {self.seed})"
        given = f"all {count(len(learner.y), 'row')} and {count(len(learner.features), 'feature')}"
        fixed = [f"{name} set to {value}" for name, value in origin.constants.items()]
        use = f"was given {given}, and applied to {places}"
        use += f"{f', with {in_prose(fixed)}' if fixed else ''}{seed}."
        if self.threshold is not None and self.classes is not None:
            positive = self.classes[origin.fitted.positive or 0]
            use += f" It gives {positive} from the threshold {self.threshold:.3g}{self._rule}."
        as_numbers = set(self._surface.categorical) - set(categorical_features(learner))
        if coded := [name for name in learner.features if name in as_numbers]:
            use += f" Of the bands, {are_categorical(coded)}, but reached the model as numbers."
        return [
            describe_model(learner),
            describe_use(learner, f"For the map of {learner.target},", use),
        ]

    def _narrative(self) -> Narrative:
        origin, statistics = self._origin, self._surface.statistics
        missing = [f"{note}." for note in self._missing_notes]
        narrative = Narrative(origin.cautions, self._method(), missing)
        narrative += self.error._narrative() if self.error else Narrative()
        if origin.coverage is not None:
            calibrated = (
                f"The {_exactly(origin.level)} prediction intervals were calibrated on those rows, "
                f"and held {percent(origin.coverage)} of them."
            )
            narrative += Narrative(method=[calibrated])
        if (
            self.error
            and "applicable" in statistics
            and statistics["applicable"].mean < _MOSTLY_INSIDE
        ):
            narrative += Narrative([f"{self._extrapolation}."])
        if self.folds is not None:
            weighted = self.weights is not None and self.weights.nunique() > 1
            narrative += applicability_narrative(
                statistics["applicable"], self.folds, weighted=weighted
            )
        return narrative + (
            mess_narrative(statistics["novel"]) if "novel" in statistics else Narrative()
        )

    def _pictures(self) -> list[Callable[[], Any]]:
        hidden = {"applicable"} if "dissimilarity" in self._layers else set()
        if self.classes is not None:
            shown = self._origin.fitted.positive
            hidden |= {f"prob_{name}" for at, name in enumerate(self.classes) if at != shown}
        names = [name for name in self._layers if name not in hidden] or self._layers
        return [partial(self.plot, name) for name in names]

    def _look_of(self, layer: str) -> dict[str, Any]:
        alike = [name for name in self._layers if name in _ON_ONE_SCALE]
        if layer not in alike or len(alike) == 1:
            return super()._look_of(layer)
        return {"scale_of": np.concatenate([self._surface.drawn(name) for name in alike])}

    def _title_of(self, layer: str) -> str:
        statistics, second = self._surface.statistics, ""
        if layer == "expected_error" and self.error is not None:
            second = self.error.title
        elif layer in ("lower", "upper"):
            second = f"{layer.capitalize()} end of the {_exactly(self._origin.level)} interval"
        elif layer in ("dissimilarity", "applicable", "density"):
            second = f"Area of applicability: {percent(statistics['applicable'].mean)} inside"
        elif layer in ("mess", "limiting"):
            second = f"MESS: {percent(statistics['novel'].mean)} outside the training range"
        return f"{self.title}\n{second}".strip()


def _exactly(share: float) -> str:
    return f"{100 * share:g}%"
