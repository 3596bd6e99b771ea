"""A fitted model that maps any domain."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import geopandas as gpd
import pandas as pd

from geosample import plotting
from geosample.core.aliases import FilePath, Progress
from geosample.core.columns import categories
from geosample.core.errors import listing, warn
from geosample.core.parallel import thread_limit
from geosample.core.result import Narrative, Result
from geosample.mapping import description, model_file
from geosample.mapping.applying import Output, compute_surface
from geosample.mapping.band_units import unit_warning
from geosample.mapping.feature_domain import FeatureDomain
from geosample.mapping.layers import (
    APPLICABILITY,
    ERROR,
    INTERVAL,
    MESS,
    LayerCalculator,
    choose_layers,
    includes_any,
)
from geosample.mapping.map import Map
from geosample.mapping.map_features import check_constants
from geosample.mapping.mess import Envelope
from geosample.mapping.state import FittedState
from geosample.mapping.surface import with_colors
from geosample.plotting.palettes import ClassColors, ColormapLike
from geosample.raster.rasters import RasterLike, as_rasters, is_raster_like

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class MapModel(Result):
    """A fitted model with its training data and hold-out predictions. `fit_map` returns it.

    Attributes
    ----------
    model : estimator
        The model, fitted on all the data.
    target : column name
    features : list of column names
    classes : list or None
        A classifier's classes, in sorted order.
    threshold : float or None
        The probability from which the positive class is predicted, if one was given or learned.
    folds : Folds or None
        The folds that set the threshold of the area of applicability, if a layer needs them.
    seed : int
        The `random_state` that gives the same hold-outs and folds again.

    See Also
    --------
    fit_map, read_map_model : Return it.

    Examples
    --------
    >>> from sklearn.linear_model import Ridge
    >>> land = gs.datasets.make_landscape(resolution=50)
    >>> study = {"target": "biomass", "features": land.features, "layers": "prediction"}
    >>> fitted = gs.fit_map(Ridge(), land.sample(100), land.rasters, **study)
    >>> fitted.predict(land.rasters)["prediction"].shape
    (50, 50)
    """

    def __init__(self, state: FittedState) -> None:
        self._state, fitted = state, state.fitted
        self.model, self.threshold = fitted.with_own_labels, fitted.threshold
        self.target, self.features = state.learner.target, state.schema.names
        self.classes = None if fitted.classes is None else fitted.classes.tolist()
        self.folds, self.seed = state.folds, state.seed

    @property
    def data(self) -> gpd.GeoDataFrame:
        """The training rows: their features, target and geometry, and any weights and groups."""
        return self._state.data

    @property
    def weights(self) -> pd.Series | None:
        """The weight of each feature in `dissimilarity`: how much the model depends on it."""
        return None if self._state.weights is None else self._state.weights.copy()

    def predict(
        self,
        domain: RasterLike | gpd.GeoDataFrame,
        *,
        layers: str | Sequence[str] | None = None,
        constants: Mapping[Hashable, object] | None = None,
        out: FilePath | None = None,
        overwrite: bool = False,
        colors: ClassColors | None = None,
        cmap: ColormapLike | None = None,
        n_jobs: int | None = None,
        progress: Progress = "auto",
    ) -> Map:
        """Map a domain, without fitting the model again.

        The same feature values always get the same prediction and the same `applicable`. The map
        error and the intervals are estimated for this domain, from the stored hold-out
        predictions. If the domain's values at a training row differ from the row's own, as in
        another year, that row is no longer evidence about the area around it.

        Parameters
        ----------
        domain : rasters or GeoDataFrame
            Anything that `Rasters` opens, or points that have the features, in any CRS.
        layers : list of str, optional
            By default, the `layers` of `fit_map`.
        constants : dict, optional
            Values for features that the domain lacks. By default, the `constants` of `fit_map`.
        out : str or Path, optional
            A GeoTIFF to stream the layers to, which the map then reads from; for points, a
            GeoPackage. Without it, up to 500 million values are held in memory.
        overwrite : bool
            Replace `out` if it exists. An input is never replaced.
        colors : dict, optional
            As in `Map.to_file`. The map also uses them in its plots and in later files.
        cmap : str or Colormap, optional
            As `colors`.
        n_jobs : int, optional
            The number of tiles to compute at once. By default, one thread per core.
        progress : bool or "auto"
            As in `evaluate`.

        Returns
        -------
        Map
        """
        state, names = self._state, self._choose_layers(layers)
        constants = check_constants(constants, state.schema.table)
        output = Output(out, overwrite, n_jobs, progress)

        # 1. Open the domain, so that its tables have the form of the training table.
        source = as_rasters(domain) if is_raster_like(domain) else domain
        feature_domain = FeatureDomain(source, state.schema, constants)
        output.check(feature_domain, len(names))
        if units := unit_warning(feature_domain):
            warn(units)

        with thread_limit(n_jobs):
            # 2. Gather what the layers need. Only the error model depends on the domain.
            level = state.level if includes_any(INTERVAL, names) else None
            calculator = LayerCalculator(
                state,
                feature_domain,
                names,
                errors=state.error_model(feature_domain, level)
                if includes_any(ERROR, names)
                else None,
                dissimilarity=state.dissimilarity if includes_any(APPLICABILITY, names) else None,
                envelope=self._envelope() if includes_any(MESS, names) else None,
            )
            # 3. Read the domain tile by tile, compute the layers, and store or write them.
            styled = with_colors(calculator.layers, colors, cmap)
            surface = compute_surface(
                feature_domain, styled, calculator.compute, output, len(self.classes or ())
            )
        return Map(self, calculator, surface, units)

    def to_file(self, path: FilePath, *, overwrite: bool = False) -> None:
        """Save the model in one file, which `read_map_model` opens. Needs the `models` extra.

        The file also contains the training data, with its coordinates.

        Parameters
        ----------
        path : str or Path
            The file is a zip archive. It may have any name, such as "biomass.gsmodel".
        overwrite : bool
            Replace the file if it exists.
        """
        model_file.write(self._state, Path(path).expanduser(), overwrite)

    def _choose_layers(self, layers: str | Sequence[str] | None) -> list[str]:
        state = self._state
        if layers is None:
            return state.layers
        names = choose_layers(layers, state.example, has_background=state.has_background)
        unprepared = [*ERROR * (not state.holdouts), *APPLICABILITY * (not state.dissimilarity)]
        if lacking := [name for name in names if name in unprepared]:
            raise ValueError(
                f"The layers {listing(lacking)} were not prepared for this model. Fit it again "
                "with these names in the layers of fit_map."
            )
        return names

    def _envelope(self) -> Envelope:
        table = self._state.schema.declared_table
        return Envelope(table.take(self._state.learner.weighted_rows), self.features)

    @property
    def title(self) -> str:
        return f"Map model of {self.target}"

    @property
    def notes(self) -> list[str]:
        return [*description.model_notes(self._state), f"Layers: {', '.join(self._state.layers)}"]

    def summary(self) -> pd.DataFrame:
        """The features that a domain must have.

        Returns
        -------
        DataFrame
            By feature, its `dtype`, its `min` and `max` or number of `classes` in the training
            data, and any `weight` in the dissimilarity.
        """
        schema = self._state.schema
        numbers = schema.table.drop(columns=list(schema.levels))
        columns: dict[str, Any] = {"dtype": schema.table.dtypes.astype(str)}
        columns |= {"min": numbers.min(), "max": numbers.max()}
        columns["classes"] = {name: len(levels) for name, levels in schema.levels.items()}
        table = pd.DataFrame(columns, schema.table.columns).assign(weight=self.weights)
        return table.dropna(axis=1, how="all").rename_axis("feature")

    def plot(self, ax: Axes | None = None) -> Axes:
        """Map the training rows, coloured by the target.

        Parameters
        ----------
        ax : Axes, optional

        Returns
        -------
        Axes
        """
        sites, observed, label = self._state.schema.sites, self._state.learner.y, str(self.target)
        title = f"Training data for {self.target}"
        if self.classes is None:
            return plotting.maps.value_map(sites, observed, label=label, title=title, ax=ax)
        codes, names = categories(pd.Series(observed))
        return plotting.maps.class_map(
            sites, codes, list(map(str, names)), label, title=title, ax=ax
        )

    def _narrative(self) -> Narrative:
        return Narrative(method=[description.describe_model(self._state.learner)])


def read_map_model(path: FilePath, *, trusted: Iterable[str | type] = ()) -> MapModel:
    """Open a model that `MapModel.to_file` saved. Needs the `models` extra.

    No code from the file is run. The restored model must reproduce its stored predictions for some
    training rows, so a library version that changes them raises an error.

    Parameters
    ----------
    path : str or Path
    trusted : list of str or types, optional
        Further types to load, such as ``["my_package.MyTransformer"]``. Those that make up the
        models of scikit-learn, XGBoost, LightGBM and elapid load by default. Any other is named
        in the error. Loading a type runs its installed code, with values from the file.

    Returns
    -------
    MapModel

    See Also
    --------
    fit_map : Fits a model that can be saved.

    Examples
    --------
    >>> from sklearn.linear_model import Ridge
    >>> land = gs.datasets.make_landscape(resolution=50)
    >>> study = {"target": "biomass", "features": land.features, "layers": "prediction"}
    >>> gs.fit_map(Ridge(), land.sample(100), land.rasters, **study).to_file("biomass.gsmodel")
    >>> gs.read_map_model("biomass.gsmodel").predict(land.rasters).layers
    ['prediction']
    """
    given = [trusted] if isinstance(trusted, str | type) else trusted
    names = [t if isinstance(t, str) else f"{t.__module__}.{t.__name__}" for t in given]
    return MapModel(model_file.read(Path(path).expanduser(), names))
