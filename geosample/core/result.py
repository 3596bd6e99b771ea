"""What every result has: a title, a summary table, text and HTML reprs, and a picture."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from html import escape
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True)
class Narrative:
    """What a result tells a reviewer, in whole sentences: how good, how measured, and where not."""

    quality: Sequence[str] = ()
    method: Sequence[str] = ()
    limits: Sequence[str] = ()

    def __add__(self, other: Narrative) -> Narrative:
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return Narrative(*(list(dict.fromkeys([*ours, *theirs])) for ours, theirs in pairs))


class Result(ABC):
    """Tables and arrays are handed out as copies, so that editing one changes no result."""

    _table_options: ClassVar[dict[str, Any]] = {"max_rows": 60}
    # A report answers from a map first, since that is what its reader will use.
    _is_map: ClassVar[bool] = False

    @property
    @abstractmethod
    def title(self) -> str:
        """What the result is, in one line."""

    @property
    def notes(self) -> list[str]:
        """What to know when reading the summary, a line each."""
        return []

    @abstractmethod
    def summary(self) -> pd.DataFrame:
        """The result as a table."""

    @abstractmethod
    def plot(self, *, ax: Axes | None = None) -> Axes:
        """The result as a picture."""

    def _narrative(self) -> Narrative:
        return Narrative()

    def _pictures(self) -> list[Callable[[], Axes]]:
        """What a report draws."""
        return [self.plot]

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

    if not TYPE_CHECKING:  # A type checker would take any misspelt attribute for valid.

        def __getattribute__(self, name: str) -> Any:
            value = super().__getattribute__(name)
            if name.startswith("_") or name not in super().__getattribute__("__dict__"):
                return value
            is_mutable = isinstance(value, pd.DataFrame | pd.Series | np.ndarray)
            return value.copy() if is_mutable else value


def captioned(lines: list[str], html: str) -> str:
    """HTML under lines of plain text, of which the first is the title."""
    title, *rest = map(escape, lines)
    return f"<div><p>{'<br>'.join([f'<strong>{title}</strong>', *rest])}</p>{html}</div>"


def percent(share: float) -> str:
    """In whole percent, but never none or all for want of digits."""
    return (
        "under 1%"
        if 0 < share < 0.005
        else "over 99%"
        if 0.995 <= share < 1 - 1e-9
        else f"{share:.0%}"
    )


def number(value: float, digits: int) -> str:
    """A score to so many decimals: fewer where it is large, and never under two digits."""
    magnitude = math.floor(math.log10(abs(value))) if value and math.isfinite(value) else 0
    if magnitude < -digits:
        return f"{value:.2g}"
    return f"{value:,.{max(digits - max(magnitude, 0), min(digits, 1) - magnitude, 0)}f}"
