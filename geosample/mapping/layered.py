"""The base class of results that have a value for every place."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

import geopandas as gpd
import numpy as np
import pandas as pd

from geosample import plotting
from geosample.core.aliases import FilePath
from geosample.core.arguments import one_of
from geosample.core.arrays import Array
from geosample.core.errors import count, in_prose, listing, needs_extra
from geosample.core.result import Result, number, percent
from geosample.mapping.layer_styles import plot_options
from geosample.mapping.surface import PointSurface, Surface
from geosample.plotting.palettes import ClassColors, ColormapLike
from geosample.raster.rasters import Rasters

if TYPE_CHECKING:
    import xarray
    from matplotlib.axes import Axes

_NOTED_MISSING = 0.005


class Layered(Result):
    """``result[layer]`` is a Series on the points' index, or a 2-D array with NaN for nodata."""

    _table_options: ClassVar = {
        "max_rows": 60,
        "float_format": partial(number, digits=3),
        "na_rep": "",
    }

    def __init__(self, surface: Surface, layers: Iterable[str] | None = None) -> None:
        self._surface = surface
        self._layers = list(surface.layers if layers is None else layers)

    @property
    def layers(self) -> list[str]:
        """The names of the layers."""
        return list(self._layers)

    @property
    def n_empty(self) -> int:
        """The number of points that lack every feature. They are left out."""
        return self._surface.n_empty

    @property
    def notes(self) -> list[str]:
        empty = f"{count(self.n_empty, self._surface.noun)} with no features left out"
        fills = [f"{code:.10g} in {band}" for band, code in sorted(self._surface.missing.fills)]
        read = [f"Fill values read as nodata: {in_prose(fills, 8)}"] if fills else []
        return [empty] * bool(self.n_empty) + self._missing_notes + read

    @property
    def _missing_notes(self) -> list[str]:
        missing = self._surface.missing
        mapped = max(stats.count for stats in self._surface.statistics.values())
        if (share := missing.count / (missing.count + mapped)) < _NOTED_MISSING:
            return []
        return [f"About {percent(share)} of the cells with data are blank: {self._missing_cause}"]

    @property
    def _missing_cause(self) -> str:
        return f"{in_prose(sorted(self._surface.missing.bands), 8)} had nodata"

    def __getitem__(self, layer: str) -> pd.Series | Array:
        if layer not in self._layers:
            raise KeyError(f"There is no layer {layer!r}, only {listing(self._layers, 30)}.")
        return self._surface[layer]

    def summary(self) -> pd.DataFrame:
        """Each layer's statistics, with means and shares by ground area.

        Returns
        -------
        DataFrame
            By layer, the `n` places that have a value and their `mean`, `min` and `max`. A layer
            of classes has a row for each, whose `mean` is its share.
        """
        rows: dict[str, list[float]] = {}
        for name in self._layers:
            stats, classes = self._surface.statistics[name], self._surface.layers[name].classes
            if classes is None or name == "applicable" or not stats.count:
                rows[name] = [stats.count, stats.mean, stats.low, stats.high]
            else:
                shares = zip(classes, stats.by_class / stats.area, strict=True)
                rows |= {
                    f"{name}: {label}": [stats.count, share, np.nan, np.nan]
                    for label, share in shares
                }
        table = pd.DataFrame(rows, ["n", "mean", "min", "max"]).T.astype({"n": int})
        return table.rename_axis("layer")

    def plot(
        self,
        layer: str | None = None,
        ax: Axes | None = None,
        *,
        colors: ClassColors | None = None,
        cmap: ColormapLike | None = None,
    ) -> Axes:
        """Map a layer.

        Parameters
        ----------
        layer : str, optional
            By default the first.
        ax : Axes, optional
        colors : dict, optional
            Matplotlib colours for some or all classes, such as ``{"forest": "darkgreen"}``.
        cmap : str or Colormap, optional
            A matplotlib colormap, for a quantity or for the classes that `colors` omits.

        Returns
        -------
        Axes
        """
        if not isinstance(layer, str | None):
            layer, ax = None, layer  # Axes may come first, as in the plots that have no layers.
        self._check_layers()
        layer = self._layers[0] if layer is None else layer
        one_of("layer", layer, self._layers)
        options = plot_options(self._surface.style(layer, colors, cmap))
        return self._surface.plot(layer, self._title_of(layer), ax, **options)

    def to_file(
        self,
        path: FilePath,
        *,
        layers: str | Sequence[str] | None = None,
        colors: ClassColors | None = None,
        cmap: ColormapLike | None = None,
        overwrite: bool = False,
    ) -> None:
        """Write a GeoTIFF with a band per layer or, for points, a GeoPackage's layer `map`.

        The file gets a QGIS style that shows "prediction", or else the first layer. A GeoTIFF of
        one class layer has an integer type and a colour table.

        Parameters
        ----------
        path : str or Path
        layers : str or list of str, optional
            The layers to write, in this order. By default all of them.
        colors : dict, optional
            As in `plot`, for the layer that the style shows.
        cmap : str or Colormap, optional
            As in `plot`, for the layer that the style shows.
        overwrite : bool
            Replace the GeoTIFF, or the GeoPackage's earlier map.
        """
        self._check_layers()
        named = self._layers if layers is None else layers
        names = [named] if isinstance(named, str) else list(dict.fromkeys(named))
        for name in names or [""]:
            one_of("Each of layers", name, self._layers)
        self._surface.to_file(Path(path).expanduser(), names, overwrite, colors=colors, cmap=cmap)

    def to_xarray(self) -> xarray.Dataset:
        """The layers in memory, with their coordinates and CRS as rioxarray reads them.

        Returns
        -------
        xarray.Dataset
        """
        with needs_extra("raster", "to_xarray"):
            import xarray

        variables, coords = self._surface.xarray_parts()
        dataset = xarray.Dataset(variables, coords)[self._layers]
        for name in self._layers:
            dataset[name].attrs["grid_mapping"] = "spatial_ref"
        return dataset

    def _as_rasters(self) -> Rasters:
        """This lets `Rasters` open the layers, and so every function that takes rasters."""
        self._check_layers()
        return self._surface.as_rasters(self._layers)

    def _as_points(self) -> gpd.GeoDataFrame:
        """The layers of a result on points, with the points' geometry and index."""
        assert isinstance(self._surface, PointSurface)
        return self._surface.sites.frame({name: self._surface[name].array for name in self._layers})

    def _check_layers(self) -> None:
        if not self._layers:
            raise ValueError("This has no layers. Add 'expected_error' to predict_map's layers.")

    def _marking_inapplicable(self, ax: Axes, title: str) -> Axes:
        """Mark the places outside the area of applicability on the plot of a layer."""
        surface = self._surface
        if "applicable" in self._layers and (outside := surface.drawn("applicable") == 0).any():
            if isinstance(surface, PointSurface):
                plotting.masks.cross_points(ax, surface.sites.xy[outside])
                title += ". Crosses: outside the area of applicability."
            else:
                plotting.masks.hatch_cells(ax, outside)
                title += ". Hatched: outside the area of applicability."
        plotting.style.set_title(ax, title)
        return ax

    def _title_of(self, layer: str) -> str:
        return self.title
