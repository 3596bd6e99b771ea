"""A map summarised by zone."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from geosample import plotting
from geosample.core.aliases import FilePath
from geosample.core.arguments import one_of, refuse_unused
from geosample.core.errors import count
from geosample.core.result import (
    Facets,
    Narrative,
    Picture,
    Result,
    interval_text,
    level_text,
    number,
)
from geosample.files import geopackage, index_fields
from geosample.files.layers import as_multi, layer
from geosample.files.styles import Ramp
from geosample.mapping.zones.quantity import Quantity
from geosample.models.classes import class_position
from geosample.space.geometry import made_valid
from geosample.space.sites import Sites

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.colors import Colormap


WHOLE_MAP = "whole map"
_MAX_NAMED = 40
_NEGLIGIBLE_OVERLAP = 0.01


class ZoneSummary(Result):
    """Areas, means or totals by zone, with model-based intervals. `Map.aggregate` returns it.

    Attributes
    ----------
    level : float
        The probability that a zone's true value lies between `low` and `high`.
    unit : str
        The unit of `mapped`, `estimate`, `low` and `high`, such as "km²".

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
        overall: pd.DataFrame,
        zones: Sites,
        quantity: Quantity,
        level: float,
        notes: list[str],
        map_narrative: Narrative,
        map_facets: Facets,
        *,
        is_partial: bool,
        is_uneven: bool,
    ) -> None:
        """`overall` is like `table`, for all the zones together.

        The flags say that much of some zone is unmapped, and that the training sample is uneven.
        """
        self._is_partial, self._is_uneven = is_partial, is_uneven
        self._map_narrative, self._map_facets = map_narrative, map_facets
        self._table, self._zones, self._quantity, self._notes = table, zones, quantity, notes
        self._overall, self.level, self.unit = overall, level, quantity.unit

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
            notes.append(f"Estimates are model-based, with {level_text(self.level)} intervals")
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
            mapped, name = table["mapped"].to_numpy(), self._quantity.name_with_unit()
            return plotting.survey.intervals(table, mapped, name, self.level, self.title, ax)
        style = self._style(column, label, cmap)
        values = self.to_geodataframe()[style.field].to_numpy()
        has_classes = self._quantity.classes is not None
        ax = plotting.maps.value_map(
            self._zones,
            values,
            label=str(style.title),
            title=f"{style.title}, in {self._extent}" if has_classes else self.title,
            ax=ax,
            colours=style.colormap,
            limits=style.limits,
        )
        if len(self._zones) <= _MAX_NAMED:
            levels = self._zones.index.to_frame().itertuples(index=False)
            names = [", ".join(map(str, parts)) for parts in levels]
            plotting.maps.name_areas(ax, self._zones.shapes, names)
        return ax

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
        zones, style = self.to_geodataframe(), self._style(None, None, cmap)
        table = pd.DataFrame(zones.drop(columns="geometry")).assign(position=range(len(zones)))
        index = index_fields.to_fields(zones.index, list(table))[0]
        if len(zones) <= _MAX_NAMED:
            style = replace(style, name_field=list(index)[-1])
        table = pd.concat([pd.DataFrame(index), table.reset_index(drop=True)], axis=1)
        layers = {"zones": as_multi(layer(table, self._zones.shapes, self._zones.crs))}
        contents = {"title": self.title, "level": self.level}
        geopackage.write(
            Path(path).expanduser(), "zones", layers, contents, overwrite, {"zones": style}
        )

    def _style(self, column: str | None, label: Hashable, cmap: str | Colormap | None) -> Ramp:
        """The style of a column of `to_geodataframe`."""
        column = column or ("estimate" if "estimate" in self._table else "mapped")
        one_of("column", column, list(self._table))
        classes, field = self._quantity.classes, column
        if classes is None or column == "area_km2":
            refuse_unused("to this column, which has no classes", label=label)
        else:
            at = self._main_class if label is None else class_position(classes, label, "label")
            label, field = classes[at], f"{column}_{classes[at]}"
        title = f"{self._quantity.name_with_unit(label)}, {column}"
        style = Ramp.of(field, self.to_geodataframe()[field], cmap=cmap)
        return replace(style, title="Mapped area (km²)" if column == "area_km2" else title)

    @property
    def _main_class(self) -> int:
        """The position of the positive class, or else of the largest."""
        positive = self._quantity.positive
        return int(self._overall["mapped"].argmax()) if positive is None else positive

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
                f"Zone estimates and their {level_text(self.level)} intervals are model-based: the "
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
        totals = [] if self._zones_overlap else [self._total]
        own = Narrative(method=method, limits=limits, totals=totals)
        return replace(of_map, findings=(), subject=subject, headlines=headlines) + own

    @cached_property
    def _zones_overlap(self) -> bool:
        """Whether zones overlap, so that their sum would count some places twice."""
        shapes = made_valid(self._zones.shapes.copy())
        pairs = shapely.STRtree(shapes).query(shapes, "intersects")
        first, second = shapes[pairs[:, pairs[0] < pairs[1]]]
        # The larger zone may reach far beyond the map, so the smaller one is the measure.
        smaller = np.minimum(shapely.area(first), shapely.area(second))
        shared = shapely.area(shapely.intersection(first, second))
        return bool((shared > _NEGLIGIBLE_OVERLAP * smaller).any())

    @property
    def _total(self) -> str:
        """The value of all the zones together. For classes, that of the main class."""
        classes, row = self._quantity.classes, self._overall.iloc[self._main_class]
        label = None if classes is None else classes[self._main_class]
        value = f"{number(row['mapped'], 3)}, as mapped"
        if "estimate" in row:
            ends = interval_text(row["low"], row["high"], self.level)
            value = f"{number(row['estimate'], 3)} ({ends}), a model-based estimate"
            value += " that can be far off" * self._is_uneven
        where = "the mapped part of " * self._is_partial + self._extent
        together = " together" * (len(self._zones) > 1)
        return f"{self._quantity.name_with_unit(label)} in {where}{together}: {value}."

    @property
    def _facets(self) -> Facets:
        return self._map_facets

    def _lead_picture(self) -> Picture | None:
        return self._plot_titled_by_legend if len(self._zones) > 1 else None

    def _plot_titled_by_legend(self) -> Axes:
        ax = self.plot()
        plotting.style.set_title(ax, str(self._style(None, None, None).title))
        return ax

    def _printed_table(self) -> pd.DataFrame:
        classes, legend = self._quantity.classes, self._quantity.legend
        if classes is None or legend is None:
            return self._table
        return self._table.rename(dict(zip(classes, legend, strict=True)), level=-1)

    def _tables(self) -> dict[str, pd.DataFrame]:
        quantity, classes = self._quantity, self._quantity.classes
        if classes is None:
            table = self._table.rename(columns={"area_km2": "mapped area_km2"})
            names = [name or "zone" for name in table.index.names]
            return {quantity.name_with_unit(): table.rename_axis(names)}
        table, tables = self._table.drop(columns="area_km2"), {}
        if not self._zones_overlap:
            labels = pd.Index(quantity.legend or classes, name="class")
            tables[self.title] = self._overall.drop(columns="area_km2").set_axis(labels)
        if len(self._zones) > 1:
            for at, label in enumerate(classes):
                tables[quantity.name(label)] = table.iloc[at :: len(classes)].droplevel(-1)
        return tables
