"""A map summarised by zone."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

import geopandas as gpd
import numpy as np
import pandas as pd

from geosample import plotting
from geosample.core.aliases import FilePath
from geosample.core.arguments import one_of, refuse_unused
from geosample.core.errors import count
from geosample.core.result import Facets, Narrative, Picture, Result, number
from geosample.files import geopackage, index_fields
from geosample.files.layers import as_multi, layer
from geosample.files.styles import Ramp
from geosample.models.classes import class_position
from geosample.space.sites import Sites

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.colors import Colormap


WHOLE_MAP = "whole map"


@dataclass(frozen=True)
class Quantity:
    """What the values are: areas of the `classes` of a target, its totals `per` area, or means."""

    target: str
    classes: pd.Index | None
    positive: int | None
    per: str | None
    on_points: bool
    legend: Sequence[str] | None

    def name(self, label: Hashable = None) -> str:
        if self.classes is None:
            return f"{'Mean' if self.per is None else 'Total'} {self.target}"
        if self.legend is not None:
            side = "in and outside the range"
            side = side if label is None else self.legend[self.classes.get_loc(label)].lower()
            return f"Points {side}" if self.on_points else f"Area {side} (km²)"
        subject = f"each class of {self.target}" if label is None else f"{self.target} = {label}"
        return f"Points of {subject}" if self.on_points else f"Area of {subject} (km²)"


class ZoneSummary(Result):
    """Areas, means or totals by zone, with model-based intervals. `Map.aggregate` returns it.

    Attributes
    ----------
    level : float
        The probability that a zone's true value lies between `low` and `high`.

    See Also
    --------
    Map.aggregate : Returns it.

    Examples
    --------
    >>> from sklearn.linear_model import Ridge
    >>> land = gs.datasets.make_landscape(resolution=30)
    >>> study = {"target": "biomass", "features": land.features}
    >>> mapped = gs.predict_map(Ridge(), land.sample(60), land.rasters, **study)
    >>> list(mapped.aggregate(per="ha").summary())
    ['area_km2', 'mapped', 'estimate', 'low', 'high']
    """

    _table_options: ClassVar = {
        "max_rows": 60,
        "float_format": partial(number, digits=3),
        "na_rep": "",
    }

    def __init__(
        self,
        table: pd.DataFrame,
        zones: Sites,
        quantity: Quantity,
        level: float,
        notes: list[str],
        map_narrative: Narrative,
        map_facets: Facets,
    ) -> None:
        self._map_narrative, self._map_facets = map_narrative, map_facets
        self._table, self._zones, self._quantity, self._notes = table, zones, quantity, notes
        self.level = level

    @property
    def title(self) -> str:
        return f"{self._quantity.name()} in {self._extent}"

    @property
    def _extent(self) -> str:
        is_whole = self._zones.index.tolist() == [WHOLE_MAP]
        return "the whole map" if is_whole else count(len(self._zones), "zone")

    @property
    def notes(self) -> list[str]:
        notes, per = [], self._quantity.per
        if "estimate" in self._table:
            notes.append(f"Estimates are model-based, with {100 * self.level:g}% intervals")
        if per is not None:
            notes.append(f"Totals are the value per {per} multiplied by the area in {per}")
        return notes + self._notes

    def summary(self) -> pd.DataFrame:
        """The values of each zone.

        Returns
        -------
        DataFrame
            On the zones' index, or on (zone, class) for classes. `area_km2` is the mapped area of
            the zone. `mapped` is the mean or total prediction, or the area mapped as the class.
            `estimate`, `low` and `high` describe the true value.
        """
        return self._table.copy()

    def to_geodataframe(self) -> gpd.GeoDataFrame:
        """The zones with their values. For classes, each class has its own columns.

        Returns
        -------
        GeoDataFrame
            On the zones' index. A class's columns are named as in ``estimate_forest``.
        """
        classes, n_zones = self._quantity.classes, len(self._zones)
        values = {
            name: column.to_numpy().reshape(n_zones, -1) for name, column in self._table.items()
        }
        columns = {"area_km2": values.pop("area_km2")[:, 0]}
        for at, suffix in enumerate([""] if classes is None else [f"_{c}" for c in classes]):
            columns |= {f"{name}{suffix}": column[:, at] for name, column in values.items()}
        return self._zones.frame(columns)

    def plot(
        self,
        column: str | None = None,
        ax: Axes | None = None,
        *,
        label: Hashable = None,
        cmap: str | Colormap | None = None,
    ) -> Axes:
        """Draw the zones as a choropleth, or a single zone's estimates with their intervals.

        Parameters
        ----------
        column : str, optional
            A column of `summary`. By default "estimate", or else "mapped".
        ax : Axes, optional
        label : class, optional
            The class to show. By default the positive class, or else the largest one.
        cmap : str or Colormap, optional

        Returns
        -------
        Axes
        """
        is_plain = column is None and label is None and cmap is None
        if len(self._zones) == 1 and "estimate" in self._table and is_plain:
            classes = self._quantity.classes
            table = self._table.set_axis([self._quantity.target] if classes is None else classes)
            mapped, name = table["mapped"].to_numpy(), self._quantity.name()
            return plotting.survey.intervals(table, mapped, name, self.level, self.title, ax)
        style, legend = self._style(column, label, cmap)
        values = self.to_geodataframe()[style.field].to_numpy()
        return plotting.maps.value_map(
            self._zones,
            values,
            label=legend,
            title=self.title,
            ax=ax,
            colours=style.colormap,
            limits=style.limits,
        )

    def to_file(
        self, path: FilePath, *, cmap: str | Colormap | None = None, overwrite: bool = False
    ) -> None:
        """Write `to_geodataframe` to a GeoPackage's layer `zones`, styled as in `plot`.

        Parameters
        ----------
        path : str or Path
            The file may have other layers, which are kept.
        cmap : str or Colormap, optional
        overwrite : bool
            Replace the file's earlier zone summary.
        """
        zones, style = self.to_geodataframe(), self._style(None, None, cmap)[0]
        table = pd.DataFrame(zones.drop(columns="geometry")).assign(position=range(len(zones)))
        index = index_fields.to_fields(zones.index, list(table))[0]
        table = pd.concat([pd.DataFrame(index), table.reset_index(drop=True)], axis=1)
        layers = {"zones": as_multi(layer(table, self._zones.shapes, self._zones.crs))}
        contents = {"title": self.title, "level": self.level}
        geopackage.write(
            Path(path).expanduser(), "zones", layers, contents, overwrite, {"zones": style}
        )

    def _style(
        self, column: str | None, label: Hashable, cmap: str | Colormap | None
    ) -> tuple[Ramp, str]:
        """The style of a column of `to_geodataframe`, and the legend's title."""
        column = column or ("estimate" if "estimate" in self._table else "mapped")
        one_of("column", column, list(self._table))
        classes, field = self._quantity.classes, column
        if classes is None or column == "area_km2":
            refuse_unused("to this column, which has no classes", label=label)
        else:
            if label is None:
                areas = self._table["mapped"].to_numpy().reshape(len(self._zones), -1)
                largest, positive = np.nansum(areas, axis=0).argmax(), self._quantity.positive
                label = classes[largest if positive is None else positive]
            label = classes[class_position(classes, label, "label")]
            field = f"{column}_{label}"
        legend = f"{self._quantity.name(label)}: {column}"
        style = Ramp.of(field, self.to_geodataframe()[field], cmap=cmap)
        return style, "Mapped area (km²)" if column == "area_km2" else legend

    def _narrative(self) -> Narrative:
        weighting = (
            "each point counted equally"
            if self._table["area_km2"].isna().all()
            else "cells counted by their ground area, and on a border by their covered share"
        )
        method = [f"The map was summarised in {count(len(self._zones), 'zone')}; {weighting}."]
        limits = []
        if "estimate" in self._table:
            method.append(
                f"Zone estimates and their {100 * self.level:g}% intervals are model-based: the "
                "mapped values were corrected by block kriging of the training data, which allows "
                "for spatially correlated errors."
            )
            limits.append(
                "Zone estimates come from the training data, not from a probability sample. They "
                "can be biased if the training data misses some kinds of places."
            )
        of_map = self._map_narrative
        headlines = [
            replace(line, source=f"{line.source}, for single places and not for zones")
            for line in of_map.headlines
        ]
        subject = [*of_map.subject, f"The map was summarised in {self._extent}."]
        own = Narrative(self._findings(), method, limits)
        return replace(of_map, findings=(), subject=subject, headlines=headlines) + own

    def _findings(self) -> list[str]:
        if len(self._zones) > 1 or "estimate" not in self._table:
            return []
        classes, table = self._quantity.classes, self._table.map(number, digits=3)
        return [
            f"{self._quantity.name(label)}: {row.estimate} ({100 * self.level:g}% interval "
            f"{row.low} to {row.high}), a model-based estimate."
            for label, row in zip(
                [None] if classes is None else classes, table.itertuples(), strict=True
            )
        ]

    @property
    def _facets(self) -> Facets:
        return self._map_facets

    def _lead_picture(self) -> Picture | None:
        return self._plot_titled_by_legend if len(self._zones) > 1 else None

    def _plot_titled_by_legend(self) -> Axes:
        ax = self.plot()
        plotting.style.set_title(ax, self._style(None, None, None)[1])
        return ax

    def _tables(self) -> dict[str, pd.DataFrame]:
        quantity = self._quantity
        table = self._table.rename(columns={"area_km2": "zone area_km2"})
        if quantity.classes is None:
            return {quantity.name(): table}
        table = table.drop(columns="zone area_km2")
        return {
            quantity.name(label): table.iloc[at :: len(quantity.classes)].droplevel(-1)
            for at, label in enumerate(quantity.classes)
        }
