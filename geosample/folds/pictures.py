"""What the pictures of folds show."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from geosample import plotting
from geosample.core.arrays import Array
from geosample.core.columns import flags
from geosample.folds.description import Provenance
from geosample.folds.forecast_rule import ForecastRule
from geosample.folds.layout import Layout
from geosample.folds.rule import Rule
from geosample.folds.timeline import Calendar

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def roles(rule: Rule, fold: int) -> Array:
    """For each row: 0 if it is trained on, 1 if excluded, 2 if tested."""
    found = np.zeros(len(rule.sites), dtype=np.intp)
    test, excluded = rule.held_out(fold)
    found[test], found[excluded] = 2, 1
    return found


def fold_names(provenance: Provenance, folds: range) -> list[str]:
    return [provenance.names[fold] if provenance.names else str(fold) for fold in folds]


def presences(rule: Rule, provenance: Provenance, presence: Any) -> Array | None:
    """The rows to mark: those given, or else those that the folds were built around."""
    if presence is False:
        return None
    if presence is not None:
        return flags(rule.sites.values(presence, "presence"), "presence")
    if isinstance(rule, ForecastRule) and rule.places is not None:
        rule = rule.places
    if rule.centres is not None:
        return rule.centres
    if rule.background_only or {"where", "where from"} & set(provenance.settings):
        return rule.labels[0] >= 0
    name = provenance.settings.get("presence")
    for label, values in () if rule.sites.table is None else rule.sites.table.items():
        if str(label) == name and values.isin([0, 1]).all():
            return flags(values, "presence")
    return None


def in_fold_order(values: Any, provenance: Provenance) -> pd.Series:
    """Values that are keyed by the folds' names or numbers go by those, and others by position."""
    given, names = pd.Series(values), provenance.names or []
    keys = pd.Index([str(key) for key in given.index])
    if given.index.dtype.kind not in "iu" and keys.is_unique and sorted(keys) == sorted(names):
        return given.iloc[keys.get_indexer(pd.Index(names))]
    return given.sort_index() if given.index.dtype.kind in "iu" else given


def plot_values(
    rule: Rule, layout: Layout, folds: range, values: pd.Series, title: str, ax: Axes | None
) -> Axes:
    scores = values.to_numpy(dtype=float, na_value=np.nan)
    if len(scores) not in (len(rule), len(folds)):
        raise ValueError(f"values must be one number per fold, {len(rule)}; got {len(scores)}.")
    scores = scores[folds] if len(scores) == len(rule) else scores
    label = str(values.name or "Value")
    title = f"{label} by fold\n{title}"
    if (line := rule.timeline) is not None and not rule.apart:
        # Such folds test the same places one after another, so their regions would hide each other.
        tested = (line.steps[rule.seeds(fold)] for fold in folds)
        spans = np.array([(steps.min(), steps.max()) for steps in tested])
        return plotting.time.score_chart(
            line.times, spans, scores, title=title, x="Time tested", y=label, ax=ax
        )
    regions = layout.regions(folds)
    return plotting.scores.score_map(rule.sites, regions, scores, label=label, title=title, ax=ax)


def plot_time(rule: Rule, folds: Sequence[int], time: Any, title: str, ax: Axes | None) -> Axes:
    line = rule.timeline if time is None else Calendar(rule.sites.values(time, "time")).timeline
    if line is None:
        raise ValueError("These folds hold no times. Give them, as in plot_time(data['date']).")
    return plotting.time.role_chart(
        _ranked_places(rule, folds[0] // rule.per_repeat),
        line.steps,
        line.times,
        (roles(rule, fold) for fold in folds),
        [str(fold) for fold in folds],
        title=title,
        label="Time",
        ax=ax,
    )


def _ranked_places(rule: Rule, repeat: int) -> Array:
    """Each row's place, numbered so that those held out together adjoin; then north to south."""
    x, y = rule.sites.xy.T
    place, distinct = pd.factorize(x + 1j * y)
    spatial = rule.places if isinstance(rule, ForecastRule) else rule
    fold = np.full(len(distinct), -1)
    if spatial is not None and (spatial.timeline is None or spatial.apart):
        np.maximum.at(fold, place, spatial.labels[repeat].astype(fold.dtype))
    return np.argsort(np.lexsort((distinct.real, -distinct.imag, fold)))[place]
