"""What every result has: a title, a summary table, reprs, a plot, and its part of a report."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from html import escape
from typing import TYPE_CHECKING, Any, ClassVar, TypeAlias

import pandas as pd

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Picture: TypeAlias = Callable[[], "Axes"]
Facets: TypeAlias = Mapping[str, str]


class Basis(IntEnum):
    """What an estimate is based on, from the strongest evidence to the weakest."""

    DESIGN = 1
    MODEL = 2
    CROSS_VALIDATION = 3
    RANDOM_FOLDS = 4


@dataclass(frozen=True)
class Headline:
    """A score that can open a report, formatted as in the repr of its result.

    `source` names the evidence, such as "from 300 labelled points". `meaning` explains the score to
    a reader who is not a statistician. `facets` say which model and rasters the score describes.
    """

    label: str
    score: str
    interval: str | None
    basis: Basis
    source: str
    meaning: str
    facets: Facets = field(default_factory=dict, hash=False)

    def __str__(self) -> str:
        interval = f" ({self.interval})" if self.interval else ""
        return f"{self.label} {self.score}{interval}, {self.source}"


@dataclass(frozen=True)
class Narrative:
    """What a result tells the reader of a report, in whole sentences.

    `subject` says what was mapped or scored. `findings` are the main results other than scores,
    such as areas, and `totals` are findings for the first screen. `limits` say where not to trust
    the result. `limits` and `headlines` start with the most important. Scores on the `unsuitable`
    bases would mislead for this kind of data.
    """

    findings: Sequence[str] = ()
    method: Sequence[str] = ()
    limits: Sequence[str] = ()
    subject: Sequence[str] = ()
    headlines: Sequence[Headline] = ()
    unsuitable: Sequence[Basis] = ()
    totals: Sequence[str] = ()

    def __add__(self, other: Narrative) -> Narrative:
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return Narrative(*(list(dict.fromkeys([*ours, *theirs])) for ours, theirs in pairs))


class Reportable(ABC):
    """Everything that a report reads from one of its items."""

    @property
    @abstractmethod
    def title(self) -> str:
        """What the result is, in one line."""

    @property
    def notes(self) -> list[str]:
        """What to know when reading the summary, one line each."""
        return []

    @property
    def _heading(self) -> str:
        """The name of its section."""
        return self.title

    @property
    def _facets(self) -> Facets:
        """What distinguishes it from similar results, such as its "model", "folds" or "rasters"."""
        return {}

    def _narrative(self) -> Narrative:
        return Narrative()

    def _lead_picture(self) -> Picture | None:
        """A map for the first screen."""
        return None

    def _pictures(self) -> list[Picture]:
        return []

    def _tables(self) -> dict[str, pd.DataFrame]:
        """Tables by caption."""
        return {}


class Result(Reportable):
    """Tables and arrays are returned as copies, so that editing one does not change the result."""

    _table_options: ClassVar[dict[str, Any]] = {"max_rows": 60}

    @abstractmethod
    def summary(self) -> pd.DataFrame:
        """The result as a table."""

    @abstractmethod
    def plot(self, *, ax: Axes | None = None) -> Axes:
        """The result as a plot."""

    def _pictures(self) -> list[Picture]:
        return [self.plot]

    def _tables(self) -> dict[str, pd.DataFrame]:
        return {"": self.summary()}

    def _printed_table(self) -> pd.DataFrame:
        return self.summary()

    @property
    def _caption(self) -> str:
        return "\n".join([self.title, *self.notes])

    def __repr__(self) -> str:
        return f"{self._caption}\n{self._printed_table().to_string(**self._table_options)}"

    def _repr_html_(self) -> str:
        table = self._printed_table().to_html(border=0, **self._table_options)
        return captioned([self.title, *self.notes], table)


def captioned(lines: list[str], html: str) -> str:
    """HTML under lines of plain text, of which the first is the title."""
    title, *rest = map(escape, lines)
    return f"<div><p>{'<br>'.join([f'<strong>{title}</strong>', *rest])}</p>{html}</div>"


def percent(share: float) -> str:
    """A share in whole percent, which is never rounded to 0% or 100%."""
    if 0 < share < 0.005:
        return "under 1%"
    if 0.995 <= share < 1 - 1e-9:
        return "over 99%"
    return f"{share:.0%}"


def level_text(level: float) -> str:
    """The level of an interval, without rounding: "90%" or "99.5%"."""
    return f"{100 * level:g}%"


def interval_text(low: float, high: float, level: float) -> str:
    return f"{level_text(level)} interval {number(low, 3)} to {number(high, 3)}"


def number(value: float, digits: int) -> str:
    """A value with `digits` decimals: fewer if it is large, and at least two significant digits."""
    magnitude = math.floor(math.log10(abs(value))) if value and math.isfinite(value) else 0
    if magnitude < -digits:
        return f"{value:.2g}"
    return f"{value:,.{max(digits - max(magnitude, 0), min(digits, 1) - magnitude, 0)}f}"
