"""How results show themselves, in a terminal and in Jupyter."""

import math
from html import escape

import pandas as pd


class Tabular:
    """Shows a result as its table, under its caption."""

    table: pd.DataFrame

    @property
    def _caption(self) -> str:
        return type(self).__name__

    def __repr__(self) -> str:
        return f"{self._caption}\n{self.table.to_string(max_rows=60)}"

    def _repr_html_(self) -> str:
        return captioned(self._caption.splitlines(), self.table.to_html(border=0, max_rows=60))


def captioned(lines: list[str], html: str) -> str:
    """HTML under lines of plain text, of which the first is the title."""
    title, *rest = map(escape, lines)
    return f"<div><p>{'<br>'.join([f'<strong>{title}</strong>', *rest])}</p>{html}</div>"


def number(value: float, digits: int) -> str:
    """A score to so many decimals, or fewer where it is large and more where it is tiny."""
    magnitude = math.floor(math.log10(abs(value))) if value else 0
    if magnitude < -digits:
        return f"{value:.2g}"
    return f"{value:,.{max(digits - max(magnitude, 0), 0)}f}"
