"""Interactive maps, drawn with GeoPandas' `explore`."""

import re
from collections.abc import Callable
from html import escape
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
from matplotlib.colors import to_hex

from geosample.core.arrays import Array, subsample
from geosample.core.errors import CRSError, needs_extra
from geosample.plotting import palettes, style
from geosample.plotting.maps import ROLES

# A browser becomes very slow with more features than this.
MAX_FEATURES = 20_000
MAX_LISTED_FOLDS = 100
_NO_FOLD = "In no fold"


def fold_map(
    rows: gpd.GeoSeries,
    labels: Array,
    names: list[str],
    blocks: gpd.GeoSeries,
    block_labels: Array,
    roles_of: Callable[[int], Array],
    options: dict[str, Any],
) -> Any:
    """Rows coloured by fold. `roles_of` gives each row's position in `ROLES` for a fold."""
    colours = [*palettes.ordered_colors(len(names)), style.GREY]
    texts = np.array([*map(as_text, names), _NO_FOLD], dtype=object)
    shown = subsample(len(rows), MAX_FEATURES, np.random.default_rng(0))
    table = {
        "fold": pd.Categorical(texts[labels[shown]], pd.unique(texts)),
        "row": [as_text(label) for label in rows.index[shown]],
    }
    defaults = {"column": "fold", "cmap": colours, "marker_kwds": {"radius": 3}, "name": "Rows"}
    marks = gpd.GeoDataFrame(table, geometry=rows.array[shown])
    web_map, layer = _explore(marks, {**defaults, **options, "legend": False})
    if options.get("legend", True):
        from geosample.plotting.leaflet import Script

        listed = range(0, len(names), -(-len(names) // MAX_LISTED_FOLDS))
        notes = [f"A sample of {len(shown):,} of {len(rows):,} rows"] * (len(shown) < len(rows))
        notes += [f"Listing {len(listed)} of {len(names):,} folds"] * (len(listed) < len(names))
        folds = [_fold_view(texts[fold], roles_of(fold), shown) for fold in listed]
        roles = [(role, to_hex(colour)) for role, colour in ROLES.items()]
        data = {"folds": folds, "roles": roles, "noFold": _NO_FOLD, "notes": notes}
        Script("fold_legend.js", data).add_to(layer)
    if 0 < len(blocks) <= MAX_FEATURES:
        outlines = gpd.GeoDataFrame({"fold": texts[block_labels]}, geometry=blocks.array)
        line = {"fill": False, "weight": 1}
        _explore(outlines, {"m": web_map, "name": "Blocks", "color": style.INK, "style_kwds": line})
    return web_map


def _fold_view(name: str, roles: Array, shown: Array) -> dict[str, Any]:
    digits = (roles[shown] + ord("0")).astype(np.uint8).tobytes().decode()
    counts = [f"{n:,}" for n in np.bincount(roles, minlength=len(ROLES))]
    return {"name": name, "roles": digits, "counts": counts}


def score_map(scores: gpd.GeoDataFrame, metric: str, options: dict[str, Any]) -> Any:
    if len(scores) > MAX_FEATURES:
        raise ValueError(f"{len(scores):,} folds exceed the web map's limit of {MAX_FEATURES:,}.")
    table = scores.rename(columns=as_text)
    if "name" in table:
        table["name"] = table["name"].map(as_text)
    colouring: dict[str, Any] = {"color": style.PALE}
    if scores[metric].notna().any():
        # The colour bar is drawn by a script, which would show the codes of `as_text` as they are.
        caption = "".join(c if c.isalnum() or c in " _-.%()" else " " for c in str(metric))
        colouring = {
            "column": as_text(metric),
            "cmap": "viridis",
            "missing_kwds": {"color": style.GREY, "label": "Undefined"},
            "legend_kwds": {"caption": caption},
        }
    line = {"color": "white", "weight": 1, "fillOpacity": 0.75}
    return _explore(table, {**colouring, "name": "Scores", "style_kwds": line, **options})[0]


def as_text(value: Any) -> str:
    """Escape the characters that have a special meaning in HTML, JavaScript or Jinja."""
    return re.sub(r"[`${}\\]", lambda found: f"&#{ord(found[0])};", escape(str(value)))


def _in_tooltip(value: Any) -> str:
    if pd.isna(value):
        return "undefined"
    return f"{value:.5g}" if isinstance(value, float) else str(value)


def _explore(frame: gpd.GeoDataFrame, options: dict[str, Any]) -> tuple[Any, Any]:
    """Returns the map and its new layer."""
    with needs_extra("explore", "explore"):
        import folium
        import mapclassify  # noqa: F401 - GeoPandas needs it for `explore`.

        from geosample.plotting.leaflet import LateLayerControl, Script

    frame = _in_lon_lat(frame.reset_index(drop=True))
    # Only some versions of folium escape tooltips and popups, and our text is escaped already.
    ours = {"tooltip": options.get("tooltip", True) is True, "popup": options.get("popup") is True}
    web_map = frame.explore(**options | {kind: False for kind, is_ours in ours.items() if is_ours})
    layer = [child for child in web_map._children.values() if isinstance(child, folium.GeoJson)][-1]
    texts = [
        "<br>".join(f"<b>{name}</b> {_in_tooltip(value)}" for name, value in row.items())
        for row in frame.drop(columns="geometry").to_dict("records")
    ]
    Script("tooltips.js", {"texts": texts, **ours}).add_to(layer)
    LateLayerControl().add_to(web_map)
    return web_map, layer


def _in_lon_lat(frame: gpd.GeoDataFrame) -> gpd.GeoDataFrame:
    if frame.crs is None or not (frame.crs.is_projected or frame.crs.is_geographic):
        raise CRSError("A web map needs a geographic or projected CRS. Use plot() instead.")
    frame = frame.to_crs(4326)
    west, _, east, _ = frame.total_bounds
    if east - west > 180:
        # Data across the antimeridian is compact on longitudes from 0 to 360.
        wrapped = frame.geometry.transform(lambda xy: np.column_stack([xy[:, 0] % 360, xy[:, 1]]))
        if np.ptp(wrapped.total_bounds[::2]) < 180:
            return frame.set_geometry(wrapped)
    return frame
