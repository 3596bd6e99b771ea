"""Interactive maps, through GeoPandas' own `explore`."""

import re
from html import escape
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.colors import to_hex

from geosample.core.arrays import Array, subsample
from geosample.core.errors import CRSError, needs_extra
from geosample.plotting import style

# A browser becomes very slow with more features than this.
MAX_FEATURES = 20_000


def fold_map(
    rows: gpd.GeoSeries,
    labels: Array,
    names: list[str],
    blocks: gpd.GeoSeries,
    block_labels: Array,
    options: dict[str, Any],
) -> Any:
    few = len(names) <= len(style.PALETTE)
    shades = style.PALETTE if few else colormaps["viridis"](np.linspace(0, 1, len(names)))
    colours = [*map(to_hex, shades[: len(names)]), style.GREY]
    texts = np.array([*map(as_text, names), "in no fold"], dtype=object)
    shown = subsample(len(rows), MAX_FEATURES, np.random.default_rng(0))
    table = {"fold": texts[labels[shown]], "row": [as_text(label) for label in rows.index[shown]]}
    marks = gpd.GeoDataFrame(table, geometry=rows.array[shown])
    look: dict[str, Any] = {"color": [colours[label] for label in labels[shown]]}
    if few:
        used = len(names) + int(labels.min() < 0)
        marks["fold"] = pd.Categorical(marks["fold"], pd.unique(texts[:used]))
        caption = "Fold" + f" (a sample of {len(shown):,} rows)" * (len(shown) < len(rows))
        look = {"column": "fold", "cmap": colours[:used], "legend_kwds": {"caption": caption}}
    canvas = _explore(marks, {**look, "marker_kwds": {"radius": 3}, **options})
    if 0 < len(blocks) <= MAX_FEATURES:
        outlines = gpd.GeoDataFrame({"fold": texts[block_labels]}, geometry=blocks.array)
        line = {"fill": False, "weight": 1}
        _explore(outlines, {"m": canvas, "color": style.INK, "style_kwds": line})
    return canvas


def score_map(scores: gpd.GeoDataFrame, metric: str, options: dict[str, Any]) -> Any:
    if len(scores) > MAX_FEATURES:
        raise ValueError(f"{len(scores):,} folds exceed the web map's limit of {MAX_FEATURES:,}.")
    table = scores.rename(columns=as_text)
    if "name" in table:
        table["name"] = table["name"].map(as_text)
    look: dict[str, Any] = {"color": style.PALE}
    if scores[metric].notna().any():
        # The colour bar is drawn by a script, which would show the codes of `as_text` as they are.
        caption = "".join(c if c.isalnum() or c in " _-.%()" else " " for c in str(metric))
        look = {
            "column": as_text(metric),
            "cmap": "viridis",
            "missing_kwds": {"color": style.GREY, "label": "Undefined"},
            "legend_kwds": {"caption": caption},
        }
    line = {"color": "white", "weight": 1, "fillOpacity": 0.75}
    return _explore(table, {**look, "style_kwds": line, **options})


def as_text(value: Any) -> str:
    """Escape the characters that have a special meaning in HTML, JavaScript or Jinja."""
    return re.sub(r"[`${}\\]", lambda found: f"&#{ord(found[0])};", escape(str(value)))


def _in_tooltip(value: Any) -> str:
    if pd.isna(value):
        return "undefined"
    return f"{value:.5g}" if isinstance(value, float) else str(value)


def _explore(frame: gpd.GeoDataFrame, options: dict[str, Any]) -> Any:
    with needs_extra("explore", "explore"):
        import folium
        import mapclassify  # noqa: F401

    if frame.crs is None or not (frame.crs.is_projected or frame.crs.is_geographic):
        raise CRSError("A web map needs a CRS with a place on the Earth. Use plot() instead.")
    frame = frame.to_crs(4326)
    west, _, east, _ = frame.total_bounds
    if east - west > 180:
        # Data across the antimeridian is compact on longitudes from 0 to 360.
        wrapped = frame.geometry.transform(lambda xy: np.column_stack([xy[:, 0] % 360, xy[:, 1]]))
        if np.ptp(wrapped.total_bounds[::2]) < 180:
            frame = frame.set_geometry(wrapped)
    if "tooltip" not in options:
        # Our own, since only some versions of folium escape theirs, and text is escaped already.
        fields = frame.drop(columns="geometry").to_dict("records")
        about = [
            "<br>".join(f"<b>{name}</b> {_in_tooltip(value)}" for name, value in row.items())
            for row in fields
        ]
        bind = folium.JsCode("(f, layer) => layer.bindTooltip(f.properties.about, {sticky: true})")
        frame = frame.assign(about=about)
        options = {"tooltip": False, "on_each_feature": bind, **options}
    return frame.explore(**options)
