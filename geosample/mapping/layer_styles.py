"""The colours of a map's layers. Plots and saved files use the same style."""

from collections.abc import Collection, Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from geosample.core.arrays import Array
from geosample.core.columns import CLASS_COLORS
from geosample.files.styles import Categories, Ramp, Style
from geosample.plotting import palettes

_SHARED_SCALE = ("prediction", "lower", "upper")


def shown_layer(names: Collection[str]) -> str:
    """The layer that a GIS shows first."""
    return "prediction" if "prediction" in names else next(iter(names))


def sharing_scale(name: str, names: Collection[str]) -> list[str]:
    """The layers among `names` that are drawn on the same colour scale as `name`."""
    return [other for other in _SHARED_SCALE if other in names] if name in _SHARED_SCALE else [name]


def label_colors(
    data: pd.DataFrame, target: Hashable, classes: pd.Index | None
) -> list[str] | None:
    """The classes' colours in the raster that `extract` read the target from, if it has them."""
    table = dict(data.attrs.get(CLASS_COLORS, {}).get(target, ()))
    if classes is None or not all(label in table for label in classes):
        return None
    return [table[label] for label in classes]


def value_style(name: str, samples: Mapping[str, Array], look: Mapping[str, Any]) -> Ramp:
    """`samples` has finite values of the layer, and of the others that share its scale."""
    cmap = look.get("colours", palettes.red_then_blue() if look.get("parted") else None)
    limits, above = look.get("limits"), None
    if "ceiling" in look:
        limits, above = (0, look["ceiling"][0]), look["ceiling"][1]
    elif len(samples) > 1 and len(samples[name]):
        # Wide intervals would leave few colours of a linear scale for each layer. The prediction
        # counts twice, because it is the layer that most people look at.
        pooled = np.concatenate([*samples.values(), samples.get("prediction", [])])
        cmap, limits = palettes.quantile_scale(pooled, "viridis" if cmap is None else cmap)
    centred = look.get("centred", False)
    return Ramp.of(name, samples[name], cmap=cmap, limits=limits, centred=centred, above=above)


def plot_options(style: Style) -> dict[str, Any]:
    if isinstance(style, Categories):
        return {"palette": style.colors}
    ceiling = style.above and (style.limits[1], style.above)
    return {"colours": style.colormap, "limits": style.limits, "ceiling": ceiling}
