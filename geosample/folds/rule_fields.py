"""Conversion between a rule and its stored fields, tables and metadata. See docs/files.md."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from geosample.core.arrays import Array
from geosample.folds.forecast_rule import ForecastRule
from geosample.folds.given import ListedRule, ListedSplit
from geosample.folds.rule import MAX_REPEATS, NEVER_TESTED, Rule
from geosample.folds.timeline import Timeline
from geosample.space.sites import Sites

_APART_FIELDS = ("location_code", "period_code")
_PLACES = "place_"


class DamagedRuleError(ValueError):
    """The stored fields do not form a valid rule."""


@dataclass
class RuleWriter:
    """Collects the fields and tables of a rule, including the spatial rule of a forecast."""

    fields: dict[str, Any] = field(default_factory=dict)
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)

    def add(self, rule: Rule, prefix: str = "") -> dict[str, Any]:
        """Add a rule, and return the metadata that `RuleReader` needs."""
        own: dict[str, Any] = dict(
            zip(_fold_fields(len(rule.labels)), rule.fold_numbers(), strict=False)
        )
        own |= dict(zip(_APART_FIELDS, rule.apart, strict=False))
        if rule.centres is not None:
            own["buffer_centre"] = rule.centres
        if (line := rule.timeline) is not None:
            own |= {"time_step": line.steps, "time_value": line.times[line.steps]}
            own |= {} if line.reach is None else {"time_reach": line.reach[line.steps]}
        self.fields |= {prefix + name: values for name, values in own.items()}
        notes: dict[str, Any] = {
            "n_repeats": len(rule.labels),
            "folds_per_repeat": rule.per_repeat,
            "radius": rule.radius,
            "format_1_buffers": rule.format_1,
            "background_only": rule.background_only,
            "apart": list(_APART_FIELDS[: len(rule.apart)]),
            "has_centres": rule.centres is not None,
            "has_time": line is not None,
            "has_time_buffer": "time_reach" in own,
            "has_splits": isinstance(rule, ListedRule),
        }
        if prefix:
            notes["buffers"] = [rule.buffer_of(fold) for fold in range(len(rule))]
        if isinstance(rule, ListedRule):
            self.tables[prefix + "splits"] = pd.DataFrame(
                [
                    (fold, _text(test), "train" if are_training else "excluded", _text(rows))
                    for fold, (test, rows, are_training) in enumerate(rule.listed)
                ],
                columns=["fold", "test", "role", "positions"],
            )
        if isinstance(rule, ForecastRule):
            notes["horizons"] = rule.spans.tolist()
            notes["places"] = rule.places and self.add(rule.places, _PLACES)
        return notes


@dataclass
class RuleReader:
    """Rebuilds rules from the sorted stored rows and a function that reads a table by name."""

    sites: Sites
    rows: pd.DataFrame
    read_table: Callable[[str], pd.DataFrame]

    def rule(self, notes: dict[str, Any], buffers: Array, prefix: str = "") -> Rule:
        per_repeat = notes["folds_per_repeat"]
        names = [prefix + name for name in _fold_fields(notes["n_repeats"])]
        labels = labels_from(self.rows[names].to_numpy().T, per_repeat)
        if any(set(np.unique(each)) - {NEVER_TESTED} != set(range(per_repeat)) for each in labels):
            raise DamagedRuleError(f"its rows no longer fill folds 0 to {per_repeat - 1}")
        timeline = self._timeline(notes.get("has_time_buffer")) if notes.get("has_time") else None
        rule: Rule
        if notes.get("has_splits"):
            rule = ListedRule(self.sites, self._listed(prefix + "splits"))
        elif timeline and "horizons" in notes:
            inner = notes["places"]
            places = inner and self.rule(inner, np.array(inner["buffers"], dtype=float), _PLACES)
            rule = ForecastRule(self.sites, timeline, np.array(notes["horizons"]), places)
        else:
            has_centres = notes.get("has_centres")
            return Rule(
                self.sites,
                labels,
                radius=notes["radius"],
                format_1=notes.get("format_1_buffers", True),
                background_only=notes.get("background_only", False),
                buffer=None if np.isnan(buffers).all() else buffers,
                apart=tuple(self.rows[prefix + name].to_numpy() for name in notes["apart"]),
                centres=self.rows[prefix + "buffer_centre"].to_numpy() if has_centres else None,
                timeline=timeline,
            )
        if not np.array_equal(rule.labels[: len(labels)], labels):
            raise DamagedRuleError(
                "its fold numbers have been edited, but those of a forecast or of listed splits "
                "are derived from other fields. Build the folds again"
            )
        return rule

    def _timeline(self, has_buffer: bool | None) -> Timeline:
        steps = self.rows["time_step"].to_numpy()
        found, first = np.unique(steps, return_index=True)
        if not np.array_equal(found, np.arange(len(found))):
            raise DamagedRuleError("its field 'time_step' has been edited")
        reach = self.rows["time_reach"].to_numpy()[first] if has_buffer else None
        return Timeline(steps, pd.Index(self.rows["time_value"].array[first]), reach)

    def _listed(self, name: str) -> list[ListedSplit]:
        table = self.read_table(name).sort_values("fold")
        try:
            listed = [
                ListedSplit(_positions(row.test), _positions(row.positions), row.role == "train")
                for row in table.itertuples()
            ]
            last = max(np.append(fold.test, fold.rows).max() for fold in listed)
        except (TypeError, ValueError, OverflowError):
            last = len(self.sites)
        if last >= len(self.sites):
            raise DamagedRuleError(f"its table {name!r} has been edited")
        return listed


def labels_from(numbers: Array, per_repeat: int) -> Array:
    """Convert fold numbers over all repeats to labels within each repeat."""
    firsts = per_repeat * np.arange(len(numbers))[:, None]
    return np.ascontiguousarray(np.where(numbers < 0, numbers, numbers - firsts))


def _fold_fields(n_repeats: int) -> list[str]:
    return ["fold", *(f"fold_repeat_{n}" for n in range(1, min(n_repeats, MAX_REPEATS)))]


def _text(positions: Array) -> str:
    return json.dumps(positions.tolist())


def _positions(text: Any) -> Array:
    return np.array(json.loads(text), dtype=np.int32)
