"""The layers that hold folds in a GeoPackage. The format is described in docs/files.md."""

from dataclasses import asdict
from os import PathLike
from pathlib import Path
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import pyogrio
from pyogrio.errors import DataLayerError

from geosample.arrays import Array
from geosample.folds import geopackage, index_fields
from geosample.folds.alignment import check_same_rows
from geosample.folds.description import Provenance
from geosample.folds.layout import Layout
from geosample.folds.rule import NEVER_TESTED, Rule
from geosample.space.geometry import is_geometry
from geosample.space.grid import Blocks
from geosample.space.sites import Sites

_APART_FIELDS = ("location_code", "period_code")


def write(
    path: str | PathLike[str],
    rule: Rule,
    layout: Layout,
    provenance: Provenance,
    data: Any,
    overwrite: bool,
) -> None:
    sites = rule.sites
    fields = {"position": np.arange(len(sites))}
    fields |= dict(zip(_fold_fields(len(rule.labels)), rule.fold_numbers(), strict=True))
    fields |= dict(zip(_APART_FIELDS, rule.apart, strict=False))
    if layout.blocks is not None:
        fields["block"] = layout.blocks.of_row
    index, index_notes = index_fields.to_fields(sites.index, list(fields))
    rows = pd.DataFrame(fields | index)
    if data is not None:
        check_same_rows(sites, data, "data")
        attributes = [values for _, values in data.items() if not is_geometry(values)]
        rows = pd.concat([rows, *(values.reset_index(drop=True) for values in attributes)], axis=1)
    regions = layout.region_frame(provenance)
    regions["buffer"] = np.nan if rule.buffer is None else rule.buffer
    layers = {
        "rows": geopackage.layer(rows, sites.shapes, sites.crs),
        "regions": geopackage.as_multi(regions),
    }
    if layout.blocks is not None:
        layers["blocks"] = layout.block_frame()
    contents = {
        **asdict(provenance),
        "crs": None if sites.crs is None else sites.crs.to_wkt(),
        "fingerprint": rule.fingerprint(),
        "n_rows": len(sites),
        "n_repeats": len(rule.labels),
        "folds_per_repeat": rule.per_repeat,
        "radius": rule.radius,
        "apart": list(_APART_FIELDS[: len(rule.apart)]),
        "has_blocks": layout.blocks is not None,
        "index": index_notes,
    }
    geopackage.write(path, "folds", layers, contents, overwrite)


def read(path: str | PathLike[str]) -> tuple[Rule, Layout, Provenance]:
    source = Path(path).expanduser()
    contents = geopackage.read_contents(source, "folds")
    try:
        return _rebuild(source, contents)
    except (KeyError, DataLayerError) as error:
        raise ValueError(f"{source} is damaged: a layer or field is missing ({error}).") from error


def _fold_fields(n_repeats: int) -> list[str]:
    return ["fold", *(f"fold_repeat_{repeat}" for repeat in range(1, n_repeats))]


def _rebuild(source: Path, contents: dict[str, Any]) -> tuple[Rule, Layout, Provenance]:
    n_repeats, per_repeat = contents["n_repeats"], contents["folds_per_repeat"]
    rows = _numbered(source, "rows", "position", contents["n_rows"])
    index = index_fields.from_fields(rows, contents["index"])
    sites = Sites(gpd.GeoSeries(np.asarray(rows.geometry.array), index, contents["crs"]))
    numbers = rows[_fold_fields(n_repeats)].to_numpy().T
    labels = np.where(numbers < 0, numbers, numbers - per_repeat * np.arange(n_repeats)[:, None])
    if any(set(np.unique(repeat)) - {NEVER_TESTED} != set(range(per_repeat)) for repeat in labels):
        raise ValueError(
            f"{source} is damaged: its rows no longer fill folds 0 to {per_repeat - 1}."
        )
    buffers = _numbered(source, "regions", "fold", n_repeats * per_repeat)["buffer"]
    rule = Rule(
        sites,
        np.ascontiguousarray(labels),
        radius=contents["radius"],
        buffer=None if buffers.isna().all() else buffers.to_numpy(dtype=float),
        apart=tuple(rows[field].to_numpy() for field in contents["apart"]),
    )
    blocks = _blocks(source, rows["block"].to_numpy()) if contents["has_blocks"] else None
    provenance = Provenance(*(contents[key] for key in ("scheme", "settings", "seed", "names")))
    return rule, Layout(rule, blocks), provenance


def _blocks(source: Path, of_row: Array) -> Blocks:
    blocks = _numbered(source, "blocks", "block", of_row.max() + 1, repeated=True)
    names = blocks["name"].to_numpy() if "name" in blocks else None
    return Blocks.given(of_row, np.asarray(blocks.geometry.array), names)


def _numbered(source: Path, name: str, field: str, n: int, repeated: bool = False) -> Any:
    """A layer in the order of `field`, which must run from 0 to `n` - 1."""
    layer = pyogrio.read_dataframe(source, layer=name).sort_values(field)
    if repeated:
        layer = layer.drop_duplicates(field)
    if not np.array_equal(layer[field], np.arange(n)):
        raise ValueError(
            f"{source} is damaged: its layer {name!r} should hold {n:,} features, numbered by "
            f"{field!r}, but some were added, removed or renumbered."
        )
    return layer
