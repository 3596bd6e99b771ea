"""A map with its layers and its error."""

from __future__ import annotations

from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Literal

import geopandas as gpd
import numpy as np
import pandas as pd

from geosample.core.aliases import Progress
from geosample.core.errors import in_prose
from geosample.core.result import Facets, Narrative, Picture, level_text, percent
from geosample.mapping import description
from geosample.mapping.error.model import ErrorModel
from geosample.mapping.error.result import MapError, share_name, uneven_sample_notes
from geosample.mapping.layered import Layered
from geosample.mapping.layers import INTERVAL, LayerCalculator
from geosample.mapping.surface import Surface
from geosample.mapping.zones.aggregate import aggregate
from geosample.mapping.zones.result import ZoneSummary

if TYPE_CHECKING:
    from matplotlib.axes import Axes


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
        The weight of each feature in `dissimilarity`: how much the model depends on it.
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
        self.seed = map_model.seed if calculator.errors or calculator.dissimilarity else None

    @property
    def weights(self) -> pd.Series | None:
        return self.map_model.weights if self._calculator.dissimilarity else None

    @property
    def title(self) -> str:
        target = self._state.learner.target
        return (
            f"Map of suitability for {target}" if self._state.has_background else f"Map of {target}"
        )

    @property
    def notes(self) -> list[str]:
        notes = description.map_notes(self._calculator, self._surface.statistics, self.error)
        warnings = [f"Warning: {warning}" for warning in self._warnings]
        # Otherwise, the printed table lists the layers.
        layers = [] if self._class_shares.empty else [f"Layers: {in_prose(self._layers, 12)}"]
        if "estimated_share" in self._class_shares:
            notes += uneven_sample_notes(self._calculator.errors, "values")
        return [*warnings, *notes, *super().notes, *layers]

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
        source = self._state, self._domain, self._surface, lambda: self._error_model
        described = self._narrative(), self._facets
        return aggregate(*source, *described, zones, level, per, n_jobs, progress)

    @cached_property
    def _error_model(self) -> ErrorModel:
        return self._calculator.errors or self._state.error_model(self._domain, None)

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

    def _printed_table(self) -> pd.DataFrame:
        """The shares of the classes, or else the range of each layer of quantities."""
        return self._layer_ranges if self._class_shares.empty else self._named_shares

    @property
    def _named_shares(self) -> pd.DataFrame:
        names = self._surface.layers["prediction"].class_names
        shares = self._class_shares.set_axis(pd.Index(names, name="class"))
        return shares.rename(columns=lambda name: name.replace("_", " "))

    @property
    def _layer_ranges(self) -> pd.DataFrame:
        table = super().summary().drop(columns="n")
        hidden = [name for name in table.index if name.startswith("prediction: ")]
        if self._state.has_background:
            hidden += [name for name in self._layers if name not in self._shown_layers]
        hidden += ["applicable"] if len(table) > 1 else []  # The notes give its share.
        return table.drop(index=hidden, errors="ignore")

    @property
    def _facets(self) -> Facets:
        return description.map_facets(self._calculator)

    def _narrative(self) -> Narrative:
        statistics = self._surface.statistics
        limits = [f"{note}." for note in self._missing_notes]
        if not self._class_shares.empty and not self._state.has_background:
            limits.append("The mapped share of a class can differ widely from its true share.")
            limits += [
                f"{note}." for note in uneven_sample_notes(self._calculator.errors, "values")
            ]
        shared = description.map_narrative(self._calculator, statistics, self.error)
        return Narrative(limits=self._warnings) + shared + Narrative(limits=limits)

    def _tables(self) -> dict[str, pd.DataFrame]:
        tables = {}
        if not self._class_shares.empty:
            names = {"estimated share": "model-based estimate"}
            shares = self._named_shares.map("{:.1%}".format).rename(columns=names)
            tables["Shares of the map"] = shares
        if not (ranges := self._layer_ranges).empty:
            labels = {name: self._surface.layers[name].label for name in self._layers}
            tables["Layers"] = ranges.rename(labels | self._interval_labels)
        return tables

    @property
    def _interval_labels(self) -> dict[str, str]:
        level = level_text(self._state.level)
        return {end: f"{end.capitalize()} end of the {level} interval" for end in INTERVAL}

    def _lead_picture(self) -> Picture:
        return self._plot_with_applicability

    def _plot_with_applicability(self) -> Axes:
        """The main layer, with the places outside the area of applicability marked."""
        surface, name = self._surface, self._shown_layers[0]
        layer = surface.layers[name]
        title = "Predicted range" if layer.legend else layer.label
        if name == "prediction" and layer.classes is None:
            # `plot` would use the wider scale of the intervals.
            ax = surface.plot(name, title, None, colours=layer.look.get("colours"))
        else:
            ax = self.plot(name)
        return self._marking_inapplicable(ax, title)

    def _pictures(self) -> list[Picture]:
        return [partial(self.plot, name) for name in self._shown_layers]

    @property
    def _shown_layers(self) -> list[str]:
        hidden = {"applicable"} if "dissimilarity" in self._layers else set()
        if self.classes is not None:
            shown = self._state.fitted.positive
            hidden |= {f"prob_{name}" for at, name in enumerate(self.classes) if at != shown}
        names = [name for name in self._layers if name not in hidden] or self._layers
        return sorted(names, key=lambda name: name != "prediction")

    def _title_of(self, layer: str) -> str:
        statistics, second = self._surface.statistics, ""
        if layer == "expected_error" and self.error is not None:
            second = self.error.title
        elif layer in INTERVAL:
            second = self._interval_labels[layer]
        elif layer in ("dissimilarity", "applicable", "density"):
            second = f"Area of applicability: {percent(statistics['applicable'].mean)} inside"
        elif layer in ("mess", "limiting"):
            second = f"MESS: {percent(statistics['novel'].mean)} outside the training range"
        return f"{self.title}\n{second}".strip()
