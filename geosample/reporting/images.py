"""Figures as images inside the page."""

from __future__ import annotations

import base64
import io
from typing import TYPE_CHECKING, NamedTuple

from geosample import plotting
from geosample.core.result import Picture

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_DPI = 130
# A smaller figure has relatively larger text, which stays readable on a phone.
_LEAD_SCALE = 0.72


class Image(NamedTuple):
    caption: str
    base64_png: str
    aspect: float = 1.0  # The height divided by the width.


def draw(picture: Picture, dpi: float = _DPI) -> Image:
    png = io.BytesIO()
    caption = plotting.saving.save(picture, png, format="png", dpi=dpi)
    return Image(caption, base64.b64encode(png.getvalue()).decode())


def draw_lead(picture: Picture) -> Image:
    """The picture of the first screen, whose title is shown as text."""

    aspect = 1.0

    def compact() -> Axes:
        nonlocal aspect
        ax = picture()
        ax.title.set_visible(False)
        figure = ax.figure.figure
        width, height = figure.get_size_inches() * _LEAD_SCALE
        figure.set_size_inches(width, height)
        aspect = float(height / width)
        return ax

    image = draw(compact, _DPI / _LEAD_SCALE)
    return image._replace(aspect=aspect)


def of_figure(figure: Figure) -> Image:
    """A user's figure, which stays open and unchanged."""
    png = io.BytesIO()
    figure.savefig(png, format="png", dpi=_DPI, bbox_inches="tight")
    titles = [figure.get_suptitle(), *(ax.get_title() for ax in figure.axes)]
    return Image(next(filter(None, titles), "Figure"), base64.b64encode(png.getvalue()).decode())
