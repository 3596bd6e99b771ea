"""The items of a report: results, tables and figures, each with its own name."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeAlias, Union

import numpy as np
import pandas as pd

from geosample.core.errors import count
from geosample.core.result import Facets, Narrative, Reportable, Result, level_text
from geosample.raster.raster_objects import comes_from
from geosample.space.units import Unit

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

Content: TypeAlias = Union[Result, pd.DataFrame, pd.Series, "Figure", "Axes"]
Contents: TypeAlias = Content | Sequence[Content] | Mapping[Any, Content]

_NAMING_FACETS = ("model", "folds", "rasters")


@dataclass(frozen=True, eq=False)
class Item:
    """`is_named` is true if the user chose the `name`."""

    name: str
    content: Reportable
    is_named: bool

    @cached_property
    def narrative(self) -> Narrative:
        return self.content._narrative()

    @property
    def is_map(self) -> bool:
        return self.content._lead_picture() is not None

    @property
    def kind(self) -> Hashable:
        """A reader could confuse sentences about items of the same kind."""
        return "map" if self.is_map else type(self.content)


class UserTable(Reportable):
    """A DataFrame. Those from `intervals` and `differences` describe themselves in `attrs`."""

    def __init__(self, table: pd.DataFrame | pd.Series) -> None:
        self._table, self._attrs = pd.DataFrame(table), table.attrs
        self._is_bootstrap = {"cellsize", "n_blocks", "level", "random_state"} <= set(table.attrs)

    @property
    def title(self) -> str:
        return "Confidence intervals" if self._is_bootstrap else "Table"

    @property
    def notes(self) -> list[str]:
        if not self._is_bootstrap:
            return []
        attrs = self._attrs
        blocks = f"{count(attrs['n_blocks'], 'block')} of {Unit().show(attrs['cellsize'])}"
        return [
            f"The {level_text(attrs['level'])} intervals in the table came from a bootstrap of "
            f"{blocks} (seed {attrs['random_state']})"
        ]

    def _narrative(self) -> Narrative:
        return Narrative(method=[f"{note}." for note in self.notes])

    def _tables(self) -> dict[str, pd.DataFrame]:
        return {"": self._table}


class UserFigure(Reportable):
    def __init__(self, drawn: Figure | Axes) -> None:
        self.figure = drawn.figure.figure  # The root figure, also of a subfigure's Axes.

    @property
    def title(self) -> str:
        return "Figure"


def as_items(given: Contents) -> list[Item]:
    names: list[Hashable] = []
    if isinstance(given, Mapping):
        names, values = list(given), list(given.values())
    else:
        values = list(given) if isinstance(given, list | tuple) else [given]
    if not values:
        raise ValueError("results is empty. Give at least one result.")
    contents = [_as_reportable(value) for value in values]
    labels = list(map(str, names)) or _distinct_names(contents)
    return [Item(*pair, is_named=bool(names)) for pair in zip(labels, contents, strict=True)]


def _as_reportable(value: Any) -> Reportable:
    if isinstance(value, Reportable):
        return value
    if isinstance(value, pd.DataFrame | pd.Series):
        return UserTable(value)
    # Plots with several panels return an array of Axes.
    drawn = value.flat[0] if isinstance(value, np.ndarray) and value.size else value
    if comes_from(drawn, "matplotlib") and hasattr(drawn, "figure"):
        return UserFigure(drawn)
    raise TypeError(
        "results must be geosample results (such as folds, evaluations and maps), DataFrames or "
        f"matplotlib figures, alone or in a list or dict; got {type(value).__name__!r}."
    )


def _distinct_names(contents: list[Reportable]) -> list[str]:
    """Results with the same heading are named by their facets or, failing that, numbered."""
    names = []
    for content in contents:
        alike = [other._facets for other in contents if other._heading == content._heading]
        details = ", ".join(_distinguishing(content._facets, alike)) if len(alike) > 1 else ""
        names.append(f"{content._heading}: {details}" if details else content._heading)
    totals = Counter(names)
    return [
        f"{name} ({names[: at + 1].count(name)})" if totals[name] > 1 else name
        for at, name in enumerate(names)
    ]


def _distinguishing(own: Facets, alike: list[Facets]) -> list[str]:
    """The model, folds and rasters, and any further facets that are needed to tell `own` apart."""
    shown = []
    for key in [*_NAMING_FACETS, *own]:
        same = [other for other in alike if other.get(key) == own.get(key)]
        if own.get(key) and (key in _NAMING_FACETS or len(same) < len(alike)):
            shown.append(own[key])
        alike = same
    return list(dict.fromkeys(shown))
