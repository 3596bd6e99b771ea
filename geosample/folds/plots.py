"""Prepares the data for the maps and charts of folds."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import geopandas as gpd
import numpy as np
import pandas as pd

from geosample import plotting
from geosample.core.arguments import whole_number
from geosample.core.arrays import Array
from geosample.core.columns import flags
from geosample.folds.description import Provenance, headline
from geosample.folds.forecast_rule import ForecastRule
from geosample.folds.layout import Layout
from geosample.folds.rule import Rule
from geosample.folds.timeline import Calendar

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_PANELS = 36


@dataclass(frozen=True)
class FoldPlotter:
    """Draws the folds of one repeat. Each method takes their numbers as `folds`."""

    rule: Rule
    layout: Layout
    provenance: Provenance

    def fold_map(self, folds: range, presence: Any, ax: Axes | None) -> Axes:
        repeat = folds[0] // len(folds)
        return plotting.maps.fold_map(
            self.rule.sites,
            self.rule.labels[repeat],
            self._names(folds),
            self.layout.block_polygons,
            self.layout.block_labels(repeat),
            title=f"{self._title(folds)}\n{self.provenance.details}".strip(),
            marked=self._presences(presence),
            ax=ax,
        )

    def value_map(self, folds: range, values: Any, ax: Axes | None) -> Axes:
        rule, values = self.rule, self._in_fold_order(values)
        scores = values.to_numpy(dtype=float, na_value=np.nan)
        if len(scores) not in (len(rule), len(folds)):
            raise ValueError(f"values must be one number per fold, {len(rule)}; got {len(scores)}.")
        scores = scores[folds] if len(scores) == len(rule) else scores
        label = str(values.name or "Value")
        title = f"{label} by fold\n{self._title(folds)}"
        if (line := rule.timeline) is not None and not rule.apart:
            # These folds test the same places at different times, so their regions overlap.
            tested = (line.steps[rule.seeds(fold)] for fold in folds)
            spans = np.array([(steps.min(), steps.max()) for steps in tested])
            return plotting.time.score_chart(
                line.times, spans, scores, title=title, label=label, ax=ax
            )
        areas = self.layout.regions(folds)
        return plotting.scores.score_map(rule.sites, areas, scores, label=label, title=title, ax=ax)

    def time_chart(self, folds: range, time: Any, max_panels: int, ax: Axes | None) -> Axes:
        shown = folds[:: -(-len(folds) // whole_number("max_panels", max_panels, 1, MAX_PANELS))]
        title = self._title(folds) + f" ({len(shown)} shown)" * (len(shown) < len(folds))
        return role_chart(self.rule, shown, time, f"{title}\n{self.provenance.details}".strip(), ax)

    def panels(self, folds: range, max_panels: int, ax: Any) -> Array:
        shown = folds[: whole_number("max_panels", max_panels, 1, MAX_PANELS)]
        title = self._title(folds) + f" (the first {len(shown)})" * (len(shown) < len(folds))
        panels = [partial(role_map, self.rule, self.layout, fold) for fold in shown]
        return plotting.maps.role_panels(self.rule.sites, panels, title=title, ax=ax)

    def web_map(self, folds: range, options: dict[str, Any]) -> Any:
        repeat = folds[0] // len(folds)
        return plotting.interactive.fold_map(
            self.rule.sites.series(),
            self.rule.labels[repeat],
            self._names(folds),
            gpd.GeoSeries(self.layout.block_polygons, crs=self.rule.sites.crs),
            self.layout.block_labels(repeat),
            lambda label: _roles(self.rule, folds[label]),
            options,
        )

    def _title(self, folds: range) -> str:
        title = headline(self.rule, self.provenance)
        return (
            title if len(folds) == len(self.rule) else f"{title} (repeat {folds[0] // len(folds)})"
        )

    def _names(self, folds: range) -> list[str]:
        names = self.provenance.names
        return [names[fold] if names else str(fold) for fold in folds]

    def _presences(self, presence: Any) -> Array | None:
        """The rows to highlight: those given, or else the presences that the scheme was given."""
        rule, settings = self.rule, self.provenance.settings
        if presence is False:
            return None
        if presence is not None:
            return flags(rule.sites.values(presence, "presence"), "presence")
        if isinstance(rule, ForecastRule) and rule.places is not None:
            rule = rule.places
        if rule.centres is not None:
            return rule.centres
        if rule.background_only or {"where", "where from"} & set(settings):
            return rule.labels[0] >= 0
        for label, values in () if rule.sites.table is None else rule.sites.table.items():
            if str(label) == settings.get("presence") and values.isin([0, 1]).all():
                return flags(values, "presence")
        return None

    def _in_fold_order(self, values: Any) -> pd.Series:
        """Match values to folds by name or number if they have such keys, or else by position."""
        given, names = pd.Series(values), self.provenance.names or []
        if given.index.dtype.kind in "iu":
            return given.sort_index()
        keys = pd.Index([str(key) for key in given.index])
        if keys.is_unique and sorted(keys) == sorted(names):
            return given.iloc[keys.get_indexer(pd.Index(names))]
        return given


def role_map(rule: Rule, layout: Layout, fold: int, ax: Axes | None, *, legend: bool) -> Axes:
    repeat, label = divmod(fold, rule.per_repeat)
    blocks = layout.block_polygons[layout.block_labels(repeat) == label]
    return plotting.maps.role_map(
        rule.sites, _roles(rule, fold), blocks, title=f"Fold {fold}", legend=legend, ax=ax
    )


def role_chart(rule: Rule, folds: Sequence[int], time: Any, title: str, ax: Axes | None) -> Axes:
    line = rule.timeline if time is None else Calendar(rule.sites.values(time, "time")).timeline
    if line is None:
        raise ValueError("These folds have no times. Pass them, as in plot_time(data['date']).")
    places = _ranked_places(rule, folds[0] // rule.per_repeat)
    roles = (_roles(rule, fold) for fold in folds)
    names = [str(fold) for fold in folds]
    return plotting.time.role_chart(
        places, line.steps, line.times, roles, names, title=title, ax=ax
    )


def _roles(rule: Rule, fold: int) -> Array:
    """For each row: 0 for training, 1 for excluded, 2 for test."""
    roles = np.zeros(len(rule.sites), dtype=np.intp)
    test, excluded = rule.held_out(fold)
    roles[test], roles[excluded] = 2, 1
    return roles


def _ranked_places(rule: Rule, repeat: int) -> Array:
    """The rank of each row's location, sorted by fold and then from north to south."""
    x, y = rule.sites.xy.T
    place, distinct = pd.factorize(x + 1j * y)
    spatial = rule.places if isinstance(rule, ForecastRule) else rule
    fold = np.full(len(distinct), -1)
    if spatial is not None and (spatial.timeline is None or spatial.apart):
        np.maximum.at(fold, place, spatial.labels[repeat].astype(fold.dtype))
    return np.argsort(np.lexsort((distinct.real, -distinct.imag, fold)))[place]
