"""Plain descriptions of how to colour a band or a field: by category, or along a ramp."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from geosample.plotting import palettes
from geosample.plotting.palettes import ColormapLike

if TYPE_CHECKING:
    from matplotlib.colors import Colormap


@dataclass(frozen=True)
class Categories:
    """A label and a hex colour for each of the `values` that are stored in `field`."""

    field: str
    values: Sequence[Hashable]
    labels: Sequence[str]
    colors: Sequence[str]


@dataclass(frozen=True)
class Ramp:
    """Hex `colors` at even steps between two `limits`. Values beyond them get the end colours.

    With a label `above`, values over the upper limit are red instead. For a vector layer, `title`
    replaces the field's name in the legend, and features are labelled with their `name_field`.
    """

    field: str
    limits: tuple[float, float]
    colors: Sequence[str]
    above: str | None = None
    title: str | None = None
    name_field: str | None = None

    @classmethod
    def of(
        cls,
        field: str,
        values: Any,
        *,
        cmap: ColormapLike | None = None,
        limits: tuple[float, float] | None = None,
        centred: bool = False,
        above: str | None = None,
    ) -> Ramp:
        """By default the limits span `values`. A `centred` ramp is symmetric around zero."""
        if limits is None:
            known = np.asarray(values, dtype=float)
            known = known[np.isfinite(known)] if np.isfinite(known).any() else np.zeros(1)
            limits = palettes.value_limits(np.append(known, -known) if centred else known)
        low, high = map(float, limits)
        if low == high:
            margin = abs(low) / 10 or 0.1
            low, high = low if above else low - margin, high if above else high + margin
        scale = palettes.colormap(("coolwarm" if centred else "viridis") if cmap is None else cmap)
        colors = palettes.to_hex(scale(np.linspace(0, 1, palettes.N_SHADES)))
        return cls(field, (low, high), colors, above)

    @property
    def colormap(self) -> Colormap:
        from matplotlib.colors import ListedColormap

        return ListedColormap(list(self.colors))

    def color_at(self, value: float) -> str:
        """The colour of a value between the limits."""
        low, high = self.limits
        return self.colors[round((value - low) / (high - low or 1) * (len(self.colors) - 1))]


@dataclass(frozen=True)
class Checklist:
    """Points named by `name_field`, and coloured by whether `field` has been filled in.

    The other fields are hidden, so that they do not influence the person who fills it in.
    """

    field: str
    name_field: str


Style: TypeAlias = Categories | Ramp


def rgba(color: str) -> tuple[int, ...]:
    """The red, green, blue and alpha of a hex colour, from 0 to 255."""
    return (*bytes.fromhex(color.removeprefix("#")), 255)[:4]
