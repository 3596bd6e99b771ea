"""Colours, text, legends and distance units that all plots share."""

import textwrap
from collections.abc import Iterable
from typing import Any, TypeAlias

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.typing import ColorType

from geosample.plotting import fonts, palettes
from geosample.space.units import Unit

PALETTE: list[ColorType] = [to_rgb(color) for color in palettes.PALETTE]
BLUE, ORANGE, RED = PALETTE[:3]
GREY, PALE, INK = palettes.GREY, "#d4d4d4", "#222222"
Entries: TypeAlias = list[tuple[Artist, str]]
_LONGEST_NAME = 32
_TITLE_WIDTH, _TITLE_LINES = 64, 4
_WHOLE_PHRASE = 32


def plain(text: Any) -> str:
    """Escape dollar signs, which matplotlib would otherwise render as a formula."""
    return str(text).replace("$", r"\$")


def short(name: Any, limit: int = _LONGEST_NAME) -> str:
    """A name for a label. A long one loses its middle, since related names differ at the ends."""
    text = str(name)
    return plain(text if len(text) <= limit else f"{text[: limit // 2]}…{text[1 - limit // 2 :]}")


def short_names(names: Iterable[Any]) -> list[str]:
    """Names that are shown together, shortened only as far as they remain distinct."""
    texts, limit = [str(name) for name in names], _LONGEST_NAME
    while len({short(text, limit) for text in texts}) < len(set(texts)):
        limit += 8
    return [short(text, limit) for text in texts]


def axes(ax: Axes | None, size: tuple[float, float] = (6.8, 4.4)) -> Axes:
    return plt.subplots(figsize=size, layout="compressed")[1] if ax is None else ax


def set_title(ax: Axes, title: str) -> None:
    """Set a title that is wrapped to the width of the Axes, and truncated if it is very long."""
    inches = ax.get_position(original=True).width * ax.figure.bbox.width / ax.figure.dpi
    width = int(np.clip(14 * inches, 24, _TITLE_WIDTH))
    given = title.splitlines()
    max_lines = max(_TITLE_LINES // max(len(given), 1), 2)
    lines = [part for line in given for part in _wrapped(line, width, max_lines)]
    ax.set_title(plain("\n".join(lines)), fontsize="medium")
    ax.title.set_label(". ".join(given))  # The whole title in one line, for a caption.
    fonts.add_fallbacks(ax.title)


def _wrapped(line: str, width: int, max_lines: int) -> list[str]:
    """Break a line before a final remark in brackets, or else into lines of similar length."""
    head, bracket, remark = line.rpartition(" (")
    if len(line) > width and bracket and max(len(head), len(remark)) <= max(width, _WHOLE_PHRASE):
        return [head, f"({remark}"]
    lines = textwrap.wrap(line, width, max_lines=max_lines, placeholder="…")
    narrower = (textwrap.wrap(line, n) for n in range(width * 2 // 3, width))
    return next((even for even in narrower if len(even) == len(lines)), lines)


def finish(ax: Axes, title: str, x: str, y: str, *, grid: Any = "both") -> Axes:
    """Set the title, axis labels and grid of a chart."""
    set_title(ax, title)
    ax.set(xlabel=plain(x), ylabel=plain(y), axisbelow=True)
    ax.grid(axis=grid, color="#ececec")
    ax.spines[["top", "right"]].set_visible(False)
    fonts.add_fallbacks(ax)
    return ax


def legend(ax: Axes, entries: Entries, title: str | None = None, **place: Any) -> None:
    """A legend that covers no data: beside the Axes, unless `place` has another position."""
    handles, labels = zip(*entries, strict=True)
    options: Any = {"loc": "upper left", "bbox_to_anchor": (1.01, 1), "alignment": "left"} | place
    box = ax.legend(
        handles, ["-"] * len(labels), title=title, frameon=False, fontsize="small", **options
    )
    # Set afterwards, since matplotlib hides a label that starts with an underscore.
    for text, label in zip(box.get_texts(), labels, strict=True):
        text.set_text(label)
    fonts.add_fallbacks(box)


def readable(unit: Unit, span: float) -> tuple[float, str]:
    """The factor and unit in which to show distances up to `span`: km, unless they are short."""
    if span * unit.metres >= 3000 and unit.name in ("m", "ft", "km"):
        return unit.metres / 1000, "km"
    return 1.0, unit.name
