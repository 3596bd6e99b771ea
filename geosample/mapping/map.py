"""A map with its layers and its error."""

from collections.abc import Callable
from functools import partial
from typing import Any, Literal

import geopandas as gpd
import numpy as np
import pandas as pd

from geosample.core.aliases import Progress
from geosample.core.result import Narrative, percent
from geosample.mapping import description
from geosample.mapping.error.result import MapError, share_name
from geosample.mapping.layered import Layered
from geosample.mapping.layers import LayerCalculator
from geosample.mapping.surface import Surface
from geosample.mapping.zones.aggregate import aggregate
from geosample.mapping.zones.result import ZoneSummary


class Map(Layered):
    """The layers that `predict_map` and `MapModel.predict` return.

    ``mapped[layer]`` is a 2-D float32 array with NaN for nodata, in which a class is its position
    in `classes`. On a domain of points it is a Series on their index, with classes by name.
    `plot` draws "prediction", "lower" and "upper" on one colour scale.

    Attributes
    ----------
    map_model : MapModel
        The fitted model, which can map other years and places.
    model : estimator
        The model, fitted on all the data.
    classes : list or None
        A classifier's classes, in sorted order.
    error : MapError or None
        The error to expect over the whole map, if a layer needed it.
    folds : Folds or None
        The folds that set the threshold of `applicable`, if a layer needed them.
    weights : Series or None
        The held-out importance that weights each feature in `dissimilarity`.
    threshold : float or None
        The probability from which the positive class is predicted, if one was given or learned.
    seed : int or None
        The `random_state` that makes this map again, if anything was drawn at random.

    See Also
    --------
    predict_map : Returns it.

    Examples
    --------
    >>> from sklearn.linear_model import Ridge
    >>> land = gs.datasets.make_landscape(resolution=50)
    >>> study = {"target": "biomass", "features": land.features}
    >>> mapped = gs.predict_map(Ridge(), land.sample(100), land.rasters, **study)
    >>> ax = mapped.plot("upper")
    >>> mapped.to_file("biomass.tif")
    """

    def __init__(
        self,
        map_model: Any,
        calculator: LayerCalculator,
        surface: Surface,
        unit_warning: str | None,
    ) -> None:
        super().__init__(surface)
        self._calculator, self._state, self._domain = (
            calculator,
            calculator.state,
            calculator.domain,
        )
        self._warnings = [unit_warning] if unit_warning else []
        self.map_model, self.model = map_model, map_model.model
        self.classes, self.threshold = map_model.classes, map_model.threshold
        self.error = None
        if calculator.errors:
            self.error = MapError(calculator.errors, surface, self._state)
        self.folds = map_model.folds if calculator.dissimilarity else None
        self.weights = map_model.weights if calculator.dissimilarity else None
        self.seed = map_model.seed if calculator.errors or calculator.dissimilarity else None

    @property
    def title(self) -> str:
        return f"Map of {self._state.learner.target}"

    @property
    def notes(self) -> list[str]:
        notes = description.map_notes(self._calculator, self._surface.statistics, self.error)
        warnings = [f"Warning: {warning}" for warning in self._warnings]
        return notes + self._share_notes + super().notes + warnings

    def aggregate(
        self,
        zones: gpd.GeoDataFrame | gpd.GeoSeries | None = None,
        *,
        level: float = 0.9,
        per: Literal["ha", "km2", "m2", "acre"] | None = None,
        n_jobs: int | None = None,
        progress: Progress = "auto",
    ) -> ZoneSummary:
        """Summarise the map by zone: means or totals of a quantity, or the area of each class.

        Areas are ground areas in any CRS, and a cell on a border counts by its covered share. On
        a domain of points, each point counts equally.

        Beside the mapped value there is a model-based estimate of the true value, with an interval
        that allows for spatially correlated errors. It reads the map's rasters again, and needs a
        model that was fitted for the layer "expected_error", as it is by default.

        Parameters
        ----------
        zones : GeoDataFrame or GeoSeries, optional
            Polygons in any CRS, which may overlap. By default, the whole map is one zone.
        level : float
            The probability that a zone's true value lies between `low` and `high`.
        per : str, optional
            Give totals instead of means, for a quantity that is measured per this unit of area.
            With ``per="ha"``, tonnes per hectare become tonnes.
        n_jobs, progress
            As in `MapModel.predict`.

        Returns
        -------
        ZoneSummary
        """
        return aggregate(self._calculator, self._surface, zones, level, per, n_jobs, progress)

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
        if (errors := self._calculator.errors) and errors.coverage is not None:
            table.loc[table.index.isin(["lower", "upper"]), "coverage"] = errors.coverage
        return table.join(self._class_shares.add_prefix("prediction: ", axis=0))

    @property
    def _class_shares(self) -> pd.DataFrame:
        statistics = self._surface.statistics
        if self.classes is None or "prediction" not in self._layers:
            return pd.DataFrame()
        mapped = statistics["prediction"].by_class / (statistics["prediction"].area or np.nan)
        shares = pd.DataFrame({"mapped_share": mapped}, self.classes)
        # Background is not absence, so its share would only show how many points were drawn.
        if self.error is not None and not self._state.has_background:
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

    def _narrative(self) -> Narrative:
        own = Narrative(self._warnings, limits=[f"{note}." for note in self._missing_notes])
        statistics = self._surface.statistics
        return own + description.map_narrative(self._calculator, statistics, self.error)

    def _pictures(self) -> list[Callable[[], Any]]:
        hidden = {"applicable"} if "dissimilarity" in self._layers else set()
        if self.classes is not None:
            shown = self._state.fitted.positive
            hidden |= {f"prob_{name}" for at, name in enumerate(self.classes) if at != shown}
        names = [name for name in self._layers if name not in hidden] or self._layers
        return [partial(self.plot, name) for name in names]

    def _title_of(self, layer: str) -> str:
        statistics, second = self._surface.statistics, ""
        if layer == "expected_error" and self.error is not None:
            second = self.error.title
        elif layer in ("lower", "upper"):
            level = description.exact_percent(self._state.level)
            second = f"{layer.capitalize()} end of the {level} interval"
        elif layer in ("dissimilarity", "applicable", "density"):
            second = f"Area of applicability: {percent(statistics['applicable'].mean)} inside"
        elif layer in ("mess", "limiting"):
            second = f"MESS: {percent(statistics['novel'].mean)} outside the training range"
        return f"{self.title}\n{second}".strip()
