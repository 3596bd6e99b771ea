"""Styles in QGIS's QML format: beside a raster, and in the table `layer_styles` of a GeoPackage.

Each style ends with a checksum. QGIS drops it when a user saves the style, and any other edit
invalidates it. Only a style whose checksum is valid is ever replaced.
"""

import hashlib
import sqlite3
from itertools import pairwise
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd

from geosample.files.styles import Categories, Checklist, Ramp, Style
from geosample.files.transplant import fields_of, names_in
from geosample.files.xml_templates import render
from geosample.plotting.palettes import GREY, RED

_CHECKSUM = "\n<!-- Written by geosample, which replaces this style unless it is edited: "
_STYLE_NAME = "geosample"
_CREATE_TABLE = """
CREATE TABLE main.layer_styles (
    id INTEGER PRIMARY KEY AUTOINCREMENT NOT NULL, f_table_catalog TEXT(256),
    f_table_schema TEXT(256), f_table_name TEXT(256), f_geometry_column TEXT(256),
    styleName TEXT(30), styleQML TEXT, styleSLD TEXT, useAsDefault BOOLEAN, description TEXT,
    owner TEXT(30), ui TEXT(30), update_time DATETIME DEFAULT (strftime('%Y-%m-%dT%H:%M:%fZ','now'))
)"""


def raster_style(style: Style, band: int) -> str:
    """The QML that shows one band."""
    if isinstance(style, Categories):
        return _with_checksum(render("raster_classes.qml", style=style, band=band))
    values = np.linspace(*style.limits, len(style.colors)).tolist()
    stops = [(v, color, f"{v:.4g}") for v, color in zip(values, style.colors, strict=True)]
    if style.above:
        # Red starts just above the limit, and fills the last tenth of the legend.
        span = values[-1] - values[0] or 1.0
        label = f"over {values[-1]:.3g}: {style.above}"
        stops += [(values[-1] + span * step, RED, label) for step in (1e-6, 0.1)]
    return _with_checksum(render("raster_ramp.qml", stops=stops, band=band))


def vector_style(style: Style | Checklist, layer: gpd.GeoDataFrame) -> str:
    """The QML that colours the features of `layer`. Missing values are grey."""
    if isinstance(style, Checklist):
        hidden = layer.columns.drop([style.field, style.name_field, layer.geometry.name])
        return _with_checksum(render("checklist.qml", style=style, hidden=hidden))
    column = layer[style.field]
    shape = "".join(layer.geometry.head(1).geom_type)
    options = {"field": style.field, "shape": shape, "is_dense": len(layer) > 2_000}
    if isinstance(style, Categories):
        values = map(_as_qgis_text, style.values)
        classes = list(zip(values, style.labels, style.colors, strict=True))
        classes += [("", "No value", GREY)] * bool(column.isna().any())
        return _with_checksum(render("vector_classes.qml", classes=classes, **options))
    ranges = _ranges(style, column.astype(float))
    missing = None
    if column.isna().any():  # A graduated style hides NULL, so an expression replaces it.
        missing = 2 * min([-1.0, *(low for low, *_ in ranges)])
        ranges.append((missing, missing, "No value", GREY))
    options |= {"missing": missing, "name_field": style.name_field}
    return _with_checksum(render("vector_ramp.qml", ranges=ranges, **options))


def _as_qgis_text(value: object) -> str:
    """QGIS matches a feature to its category by this text."""
    if isinstance(value, bool | np.bool_):
        return str(value).lower()
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def _ranges(style: Ramp, column: pd.Series) -> list[tuple[float, float, str, str]]:
    """Classes with round bounds that cover the column: their bounds, label and colour."""
    from matplotlib.ticker import MaxNLocator

    known = column[np.isfinite(column)]
    if known.empty:
        return []
    low, high = np.clip([known.min(), known.max()], *style.limits).tolist()
    ticks = MaxNLocator(8, steps=[1, 2, 5, 10]).tick_values(low, high)
    breaks = [float(f"{tick:.12g}") for tick in ticks if low < tick < high]
    top = high if style.above else max(float(known.max()), high)
    bounds = pairwise([min(float(known.min()), low), *breaks, top])
    labels = [f"{a:,.12g} to {b:,.12g}" for a, b in pairwise(breaks)]
    if breaks:
        labels = [f"up to {breaks[0]:,.12g}", *labels, f"over {breaks[-1]:,.12g}"]
    colors = [style.color_at((a + b) / 2) for a, b in pairwise([low, *breaks, high])]
    # The numbers come first, because the list of layers is narrow.
    ranges = [
        (*bound, f"{label}: {style.title or style.field}", color)
        for bound, label, color in zip(bounds, labels or [f"{low:.4g}"], colors, strict=True)
    ]
    if style.above and known.max() > top:
        ranges.append((top, float(known.max()), style.above, RED))
    return ranges


def is_replaceable(path: Path) -> bool:
    """Whether a style file is absent, or is as geosample wrote it."""
    return not path.exists() or (
        path.is_file() and _is_unedited(path.read_text("utf-8", "replace"))
    )


def store_styles(db: sqlite3.Connection, styles: dict[str, str]) -> None:
    """Store a QML per layer. It becomes the layer's default, unless the user has set one."""
    if styles and "layer_styles" not in names_in(db):
        db.execute(_CREATE_TABLE)
        db.execute(
            "INSERT OR REPLACE INTO main.gpkg_contents (table_name, data_type, identifier, srs_id) "
            "VALUES ('layer_styles', 'attributes', 'layer_styles', 0)"
        )
    if "styleqml" not in map(str.lower, fields_of(db, "layer_styles")):
        return  # The table is not QGIS's.
    query = "SELECT rowid, styleQML, useAsDefault FROM main.layer_styles WHERE f_table_name = ?"
    for name, qml in styles.items():
        is_default = True
        for row, stored, was_default in db.execute(query, (name,)).fetchall():
            if _is_unedited(str(stored)):
                db.execute("DELETE FROM main.layer_styles WHERE rowid = ?", (row,))
            elif was_default:
                is_default = False
        db.execute(
            "INSERT INTO main.layer_styles (f_table_catalog, f_table_schema, f_table_name, "
            "f_geometry_column, styleName, styleQML, useAsDefault) "
            "VALUES ('', '', ?, 'geom', ?, ?, ?)",
            (name, _STYLE_NAME, qml, is_default),
        )


def _with_checksum(qml: str) -> str:
    return f"{qml}{_CHECKSUM}{hashlib.sha256(qml.encode()).hexdigest()[:16]} -->\n"


def _is_unedited(qml: str) -> bool:
    return qml == _with_checksum(qml.rpartition(_CHECKSUM)[0])
