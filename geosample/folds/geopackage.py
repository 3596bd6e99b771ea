"""Writing a set of layers into a GeoPackage atomically, beside whatever else it holds."""

import json
import os
import shutil
import sqlite3
import tempfile
import warnings
from contextlib import closing
from os import PathLike
from pathlib import Path
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import pyogrio
import shapely

from geosample.errors import listing

FORMAT_VERSION = 1
_RESERVED_FIELDS = {"fid", "geom", "geometry"}


def write(
    path: str | PathLike[str],
    kind: str,
    layers: dict[str, pd.DataFrame],
    contents: dict[str, Any],
    overwrite: bool,
) -> None:
    """Write `layers`, and a table ``geosample_<kind>`` that lists them and holds `contents`."""
    target = Path(path).expanduser().resolve()
    stale = check_writable(target, kind, list(layers), overwrite)
    _warn_of_other_folds(target, kind, contents["fingerprint"])
    manifest = {"format_version": [FORMAT_VERSION], "layers": [json.dumps([*layers, *stale])]}
    layers = {
        **layers,
        **{name: pyogrio.read_dataframe(target, layer=name, where="0 = 1") for name in stale},
        f"geosample_{kind}": pd.DataFrame({**manifest, "contents": [json.dumps(contents)]}),
    }
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".geosample-") as folder:
        draft = Path(folder) / "draft.gpkg"
        if _layer_names(target) is not None:
            shutil.copy2(target, draft)
        for name, layer in layers.items():
            with warnings.catch_warnings():
                # Random and grouped folds may have no CRS, and are stored as they are.
                warnings.filterwarnings("ignore", "'crs' was not provided")
                # Version 1.2 is the newest that older GIS programs open without a warning.
                pyogrio.write_dataframe(
                    layer, draft, layer=name, dataset_options={"VERSION": "1.2"}
                )
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        draft.replace(target)


def check_writable(target: Path, kind: str, names: list[str], overwrite: bool) -> list[str]:
    """Refuse a write that would lose something. Returns our earlier layers that it leaves stale."""
    if target.suffix.lower() != ".gpkg" or target.is_dir():
        raise ValueError(f"{target.name} must be a GeoPackage file, with a name ending in .gpkg.")
    if not target.parent.is_dir():
        raise FileNotFoundError(f"The folder {target.parent} does not exist. Create it first.")
    if not target.exists() or target.stat().st_size == 0:
        return []
    log = target.with_name(f"{target.name}-wal")
    if log.exists() and log.stat().st_size:
        raise OSError(f"{target} has edits pending in another program. Close it there first.")
    existing = _layer_names(target)
    has_ours = existing is not None and f"geosample_{kind}" in existing
    if (existing is None or has_ours) and not overwrite:
        holds = f"holds {kind} already" if has_ours else "exists and is not a GeoPackage"
        raise FileExistsError(f"{target} {holds}. Choose another name, or ask to overwrite it.")
    ours = json.loads(_manifest(target, kind)["layers"]) if has_ours else []
    if taken := [name for name in names if name in (existing or []) and name not in ours]:
        raise FileExistsError(
            f"{target} has a layer {listing(taken)} that geosample did not write, and will not "
            "replace. Choose another file."
        )
    return [name for name in ours if name not in names and name in (existing or [])]


def read_contents(path: Path, kind: str) -> dict[str, Any]:
    if not path.is_file():
        raise FileNotFoundError(f"There is no file {path}.")
    existing = _layer_names(path)
    if existing is None or f"geosample_{kind}" not in existing:
        found = (
            "it is not a GeoPackage" if existing is None else f"it has no table geosample_{kind}"
        )
        raise ValueError(
            f"{path} holds no {kind} written by geosample: {found}. Folds.to_file writes "
            "them. For folds made elsewhere, read the file and use gs.Folds.from_labels."
        )
    return json.loads(_manifest(path, kind)["contents"])


def field_names(wanted: list[Any], taken: list[str]) -> list[str]:
    """Names that differ from each other and from `taken` in any letter case, as SQLite needs."""
    used = _RESERVED_FIELDS | {name.lower() for name in taken}
    names = []
    for name in map(str, wanted):
        while name.lower() in used or not name:
            name += "_"
        used.add(name.lower())
        names.append(name)
    return names


def layer(columns: pd.DataFrame, geometry: Any, crs: Any) -> gpd.GeoDataFrame:
    table = columns.reset_index(drop=True).set_axis(field_names(list(columns), []), axis=1)
    for name, kind in table.dtypes.items():
        if kind.kind in "mc" or isinstance(kind, pd.PeriodDtype | pd.IntervalDtype):
            table[name] = table[name].astype("string")  # A GeoPackage has no such types.
    return gpd.GeoDataFrame(table, geometry=gpd.array.from_shapely(geometry, crs=crs))


def as_multi(areas: gpd.GeoDataFrame) -> gpd.GeoDataFrame:
    """Areas as multipolygons throughout, since ArcGIS needs one geometry type in a layer."""
    parts, owner = shapely.get_parts(np.asarray(areas.geometry.array), return_index=True)
    is_area = shapely.get_type_id(parts) == shapely.GeometryType.POLYGON
    multi = np.full(len(areas), shapely.MultiPolygon(), dtype=object)
    shapely.multipolygons(parts[is_area], indices=owner[is_area], out=multi)
    return areas.set_geometry(gpd.array.from_shapely(multi, crs=areas.crs))


def _warn_of_other_folds(target: Path, kind: str, fingerprint: str) -> None:
    other = "evaluation" if kind == "folds" else "folds"
    if f"geosample_{other}" not in (_layer_names(target) or []):
        return
    if read_contents(target, other)["fingerprint"] != fingerprint:
        warnings.warn(
            f"The folds and the scores in {target.name} are of different splits now, so their "
            f"fold numbers don't join. Write the matching {other} too.",
            stacklevel=4,
        )


def _manifest(path: Path, kind: str) -> pd.Series:
    table = pyogrio.read_dataframe(path, layer=f"geosample_{kind}")
    if len(table) != 1 or "format_version" not in table:
        raise ValueError(f"{path} is damaged: its table geosample_{kind} has been changed.")
    manifest = table.iloc[0]
    if manifest["format_version"] > FORMAT_VERSION:
        raise ValueError(
            f"{path} has format version {manifest['format_version']}, newer than this geosample "
            f"knows ({FORMAT_VERSION}). Upgrade geosample."
        )
    return manifest


def _layer_names(path: Path) -> list[str] | None:
    """The tables of a GeoPackage in lower case, raster ones too; None for any other file."""
    if not path.exists():
        return None
    try:
        with closing(sqlite3.connect(f"{path.resolve().as_uri()}?immutable=1", uri=True)) as file:
            return [
                name.lower() for (name,) in file.execute("SELECT table_name FROM gpkg_contents")
            ]
    except sqlite3.DatabaseError:
        return None
