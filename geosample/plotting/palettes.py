"""The choice of colours, which plots and the styles of saved files share.

Colours are hex strings. matplotlib is imported inside functions, because the file writers import
this module, and `import geosample` must stay quick.
"""

from __future__ import annotations

import re
from collections.abc import Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from geosample.core.arrays import Array
from geosample.core.errors import listing

if TYPE_CHECKING:
    from matplotlib.colors import Colormap

ClassColors: TypeAlias = Mapping[Any, Any]
ColormapLike: TypeAlias = Any  # A matplotlib Colormap, or its name.

# Petroff's colours (arXiv:2107.02270), which stay distinct under colour blindness. A plum and a
# dark green replace his two greys, because grey marks a missing value here.
PALETTE = ["#3f90da", "#ffa90e", "#bd1f01", "#832db6", "#92dadd"]
PALETTE += ["#a96b59", "#b9ac70", "#e76300", "#991166", "#17481c"]
RED, GREY = PALETTE[2], "#8c8c8c"
N_SHADES = 256
_FEWEST_WITH_OUTLIERS = 8
NO_SKILL = 0.5

# Words in class names, and the shades that maps of land cover use for them. The first match wins.
_LAND_COVER = {
    "wetland|marsh|swamp|bog|fen|mangrove|peatland|flooded": ["#4fb3a5", "#1d7f79", "#a3dbd2"],
    "water|waterbody|lake|river|sea|ocean|pond|reservoir": ["#2f6fc1", "#85b8ea", "#173f7a"],
    "snow|ice|glacier": ["#d7ecf5", "#b4cfe0"],
    "forest|forested|tree|wood|woodland|conifer|coniferous|deciduous|evergreen|broadleaf": [
        *("#17632b", "#62ad55", "#0b3a19", "#8a9a3a", "#3d9970"),
    ],
    "shrub|shrubland|scrub|heath|heathland": ["#a68c3a", "#6f5f22", "#c9b670"],
    "grass|grassland|herbaceous|meadow|pasture|rangeland": ["#bfdc7a", "#e0edb0", "#9cc43c"],
    "crop|cropland|agriculture|agricultural|arable|farmland|cultivated": ["#f2c744", "#d18f1b"],
    "urban|built|builtup|developed|settlement|building|road": [
        *("#e8546e", "#f5aab0", "#9c1c33", "#e3805f"),
    ],
    "bare|barren|rock|sand|sediment|desert": ["#c9b29b", "#8f7b69", "#ead9c0"],
}
# For other classes beside those. Blue or green would suggest water or vegetation.
_NEUTRAL = ["#832db6", "#e76300", "#f29fd0", "#991166", "#c0a8e8", "#4d4d4d"]
_NEGATED = r"\b(non\w+|no|non|not)\b"
_NO_AND_YES = {"0": "1", "0.0": "1.0", "false": "true", "no": "yes"}
_NO_AND_YES |= {"absent": "present", "absence": "presence"}
_ABSENT, _PRESENT = "#e3dac6", "#17632b"


def class_colors(
    classes: Sequence[Hashable],
    colors: ClassColors | None = None,
    cmap: ColormapLike | None = None,
    *,
    defaults: Sequence[Any] | None = None,
    subject: str = "",
) -> list[str]:
    """A colour for each class: from `colors`, or else from `cmap`, or else from `defaults`.

    Without `defaults`, the colours follow the class names. For two classes such as 0 and 1, they
    follow the `subject`, which names what is absent or present.
    """
    names = [str(name) for name in classes]
    if cmap is not None:
        defaults = _from_colormap(cmap, len(names))
    chosen = to_hex(_default_colors(names, subject) if defaults is None else defaults)
    if not isinstance(colors, Mapping | None):
        raise TypeError(f"colors must be a dict of colours by class; got {type(colors).__name__}.")
    # A class can be given by its value, or as text, as it is in a legend.
    positions = {key: at for keys in (names, classes) for at, key in enumerate(keys)}
    if unknown := [key for key in colors or () if key not in positions]:
        raise ValueError(
            f"colors has the unknown class {listing(unknown)}. The classes are "
            f"{listing(classes, 30)}."
        )
    for key, color in (colors or {}).items():
        try:
            chosen[positions[key]] = to_hex([color])[0]
        except (TypeError, ValueError):
            raise ValueError(
                f"colors gives {color!r} for the class {key!r}, which is not a colour. Use a name "
                "such as 'green', a code such as '#1f7a35', or three numbers from 0 to 1."
            ) from None
    return chosen


def distinct_colors(n: int) -> list[str]:
    """Colours for classes whose names suggest none."""
    return PALETTE[:n] if n <= len(PALETTE) else _from_colormap("tab20" if n <= 20 else "turbo", n)


def ordered_colors(n: int) -> list[str]:
    """Colours for classes that have an order, such as folds."""
    return PALETTE[:n] if n <= len(PALETTE) else _from_colormap("viridis", n)


def _default_colors(names: list[str], subject: str) -> list[str]:
    lowered = [name.lower() for name in names]
    if len(names) == 2 and _NO_AND_YES.get(min(lowered)) == max(lowered):
        present = _LAND_COVER.get(_land_cover(subject), [_PRESENT])[0]
        return [_ABSENT if name == min(lowered) else present for name in lowered]
    covers = [_land_cover(name) for name in names]
    if not any(covers):
        return distinct_colors(len(names))
    neutral = [_ABSENT] if len(names) == 2 else _NEUTRAL
    shades = {c: iter(_shades(_LAND_COVER.get(c, neutral), covers.count(c))) for c in set(covers)}
    return [next(shades[cover]) for cover in covers]


def _land_cover(name: str) -> str:
    """The key of `_LAND_COVER` that a name matches, or "" if there is none."""
    words = re.sub(r"[^a-z]+", " ", name.lower())
    if re.search(_NEGATED, words):
        return ""
    return next((key for key in _LAND_COVER if re.search(rf"\b({key})s?\b", words)), "")


def _shades(listed: list[str], n: int) -> list[str]:
    """The first `n` colours of a list. If it is too short, they are interpolated."""
    from matplotlib.colors import LinearSegmentedColormap, to_rgb

    if n <= len(listed):
        return listed[:n]
    dark_to_light = sorted(map(to_rgb, listed), key=sum)
    return to_hex(LinearSegmentedColormap.from_list("", dark_to_light, n)(np.arange(n)))


def _from_colormap(cmap: ColormapLike, n: int) -> list[str]:
    scale = colormap(cmap)
    is_qualitative = n <= scale.N <= 20
    return to_hex(scale(np.arange(n) if is_qualitative else np.linspace(0, 1, n)))


def colormap(cmap: ColormapLike) -> Colormap:
    from matplotlib import colormaps

    try:
        return colormaps.get_cmap(cmap)
    except (TypeError, ValueError):
        raise ValueError(
            f"cmap must be a matplotlib colormap or its name, such as 'viridis'; got {cmap!r}."
        ) from None


def to_hex(colors: Any) -> list[str]:
    """Convert matplotlib colours to "#rrggbb", or to "#rrggbbaa" if they are transparent."""
    from matplotlib.colors import to_hex, to_rgba

    return [to_hex(color, keep_alpha=to_rgba(color)[3] < 1) for color in colors]


def red_then_blue() -> Colormap:
    """A colormap that jumps from red to blue at its middle."""
    from matplotlib.colors import LinearSegmentedColormap

    stops = [(0, "#67000d"), (0.5, "#fb8a6a"), (0.5, "#e3eef9"), (1, "#08306b")]
    return LinearSegmentedColormap.from_list("red_then_blue", stops)


def auc_scale(values: Array) -> tuple[Colormap, tuple[float, float]]:
    """A colormap and its limits: red below 0.5, and from there pale yellow to dark blue at 1.

    Most of the blue shades lie above the lowest score, so that good scores can be told apart.
    """
    from matplotlib.colors import ListedColormap

    lowest = float(np.clip(values.min(), 0.65, 0.9))
    start = min(np.floor(10 * values.min()) / 10, NO_SKILL)
    aucs = np.linspace(start, 1, round(500 * (1 - start)), endpoint=False)
    above = colormap("YlGnBu")(np.interp(aucs, [NO_SKILL, lowest, 1], [0.04, 0.27, 1]))
    shades = np.where(aucs[:, None] < NO_SKILL - 1e-9, red_then_blue()(aucs), above)
    return ListedColormap(shades), (start, 1)


def value_limits(values: Array) -> tuple[float, float]:
    """The range of finite `values` without extreme outliers, which would flatten the colours."""
    if len(values) < _FEWEST_WITH_OUTLIERS:
        return float(values.min()), float(values.max())
    tail = max(0.05, 1 / len(values))
    low, high = np.quantile(values, [tail, 1 - tail], method="nearest")
    # The middle of a few values is often narrow by chance.
    reach = (3 + 50 / len(values)) * (high - low) or np.inf
    usual = values[(values >= low - reach) & (values <= high + reach)]
    return float(usual.min()), float(usual.max())


def quantile_scale(values: Array, cmap: ColormapLike) -> tuple[Colormap, tuple[float, float]]:
    """A colormap and its limits, stretched so that it changes fastest where most `values` are."""
    from matplotlib.colors import ListedColormap

    low, high = value_limits(values)
    # A few quantiles keep the colour bar smooth.
    shares = np.linspace(0.03, 0.97, 9)
    knots = [low, *np.quantile(values, shares).clip(low, high), high]
    positions = np.interp(np.linspace(low, high, N_SHADES), knots, [0, *shares, 1])
    positions[0] = 0  # Many values can equal the lowest one, as zeros do.
    return ListedColormap(colormap(cmap)(positions)), (low, high)
