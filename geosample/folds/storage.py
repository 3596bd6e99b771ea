"""Writing and reading folds as layers of a GeoPackage. The format is described in docs/files.md."""

import tempfile
from collections.abc import Callable
from dataclasses import asdict, fields
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import geopandas as gpd
import numpy as np
import pandas as pd
import pyogrio
from pyogrio.errors import DataLayerError
from pyproj import CRS

from geosample.core.aliases import FilePath
from geosample.core.columns import is_geometry
from geosample.core.errors import warn
from geosample.files import geopackage, index_fields
from geosample.files.layers import as_multi, layer
from geosample.files.styles import Categories, Ramp, Style
from geosample.files.vector_paths import readable_path
from geosample.folds.alignment import check_same_rows
from geosample.folds.description import Provenance
from geosample.folds.layout import Layout
from geosample.folds.rule import DIGEST_LENGTH, Rule, label_digest
from geosample.folds.rule_fields import DamagedRuleError, RuleReader, RuleWriter, labels_from
from geosample.plotting.palettes import GREY, distinct_colors
from geosample.space.crs import crs_name, defined_crs
from geosample.space.grid import Blocks
from geosample.space.sites import Sites

_MAX_FOLD_CATEGORIES = 100
_Read: TypeAlias = Callable[..., pd.DataFrame]  # Takes the name of a layer.


def write(
    path: FilePath, rule: Rule, layout: Layout, provenance: Provenance, data: Any, overwrite: bool
) -> None:
    sites = rule.sites
    writer = RuleWriter()
    notes = writer.add(rule)
    own = {"position": np.arange(len(sites))} | writer.fields
    if layout.blocks is not None:
        own["block"] = layout.blocks.of_row
    index, index_notes = index_fields.to_fields(sites.index, list(own))
    rows = pd.DataFrame(own | index, copy=False)
    if data is not None:
        check_same_rows(sites, data, "data")
        attributes = [values for _, values in data.items() if not is_geometry(values)]
        rows = pd.concat([rows, *(values.reset_index(drop=True) for values in attributes)], axis=1)
    regions = layout.region_frame(provenance)
    regions["buffer"] = np.nan if rule.buffer is None else rule.buffer
    layers = {
        "rows": layer(rows, sites.shapes, sites.crs),
        "regions": as_multi(regions),
        **writer.tables,
    }
    if layout.blocks is not None:
        layers["blocks"] = layout.block_frame()
    contents = {
        **asdict(provenance),
        "crs": crs.to_wkt() if (crs := sites.crs or sites.unnamed_plane) else None,
        "fingerprint": rule.fingerprint(),
        "n_rows": len(sites),
        **notes,
        "has_blocks": layout.blocks is not None,
        "index": index_notes,
    }
    style = _fold_style(rule, provenance)
    styles = {name: style for name, table in layers.items() if "geometry" in table}
    others = geopackage.write(path, "folds", layers, contents, overwrite, styles)
    warn_of_other_splits(path, "folds", contents, others)


def _fold_style(rule: Rule, provenance: Provenance) -> Style:
    """Colours for the folds of the first repeat. Later repeats would cover them."""
    folds = range(rule.per_repeat)
    if len(folds) > _MAX_FOLD_CATEGORIES:
        return Ramp.of("fold", folds)
    labels = [f"Fold {name}" for name in folds] if provenance.names is None else provenance.names
    entries = list(zip(folds, map(str, labels), distinct_colors(len(folds)), strict=False))
    entries += [(-1, "In no fold", GREY)] * bool(rule.labels[0].min() < 0)
    return Categories("fold", *zip(*entries, strict=True))


def warn_of_other_splits(path: FilePath, kind: str, contents: Any, others: dict[str, Any]) -> None:
    """Warn if the file's other layer sets, which `geopackage.write` returns, use other folds."""
    for other, stored_contents in others.items():
        if "fingerprint" not in stored_contents:
            continue
        ours, stored = contents["fingerprint"], stored_contents["fingerprint"]
        # Format 1 stores only the digest of the labels, and records the buffer in the settings.
        settings_agree = (
            len(stored) > DIGEST_LENGTH or stored_contents.get("settings") == contents["settings"]
        )
        if not (ours.startswith(stored) and settings_agree):
            warn(
                f"The {kind} and the {other} in {Path(path).name} now come from different splits, "
                f"so their fold numbers do not match. Write the matching {other} too."
            )


def read(path: FilePath) -> tuple[Rule, Layout, Provenance]:
    source = Path(path).expanduser()
    contents = geopackage.read_contents(source, "folds")
    if contents is None:
        raise ValueError(
            f"{source} contains no folds written by Folds.to_file. For folds from other software, "
            f"read the file and use gs.Folds.from_labels."
        )
    try:
        with readable_path(source) as readable:
            return _rebuild(source, partial(pyogrio.read_dataframe, readable), contents)
    except DamagedRuleError as error:
        raise ValueError(f"{source} is damaged: {error}.") from error
    except (KeyError, DataLayerError) as error:
        raise ValueError(f"{source} is damaged: a layer or field is missing ({error}).") from error
    finally:
        if geopackage.read_contents(source, "folds") != contents:
            raise OSError(f"Other folds were written to {source} while it was read. Try again.")


def _rebuild(
    source: Path, read: _Read, contents: dict[str, Any]
) -> tuple[Rule, Layout, Provenance]:
    n_repeats, per_repeat = contents["n_repeats"], contents["folds_per_repeat"]
    rows = _read_layer(source, read, "rows", contents["crs"]).sort_values("position")
    _check_numbered("rows", rows["position"], contents["n_rows"])
    index = index_fields.from_fields(rows, contents["index"])
    sites = Sites(gpd.GeoSeries(np.asarray(rows.geometry.array), index, contents["crs"]))
    regions = read("regions", read_geometry=False)
    _check_numbered("regions", regions["fold"], n_repeats * per_repeat)
    buffers = regions["buffer"].to_numpy(dtype=float)
    rule = RuleReader(sites, rows, read).rule(contents, buffers)
    depends_on_geometry = not rule.is_labels_only or "buffer" in contents["settings"]
    if depends_on_geometry and not rule.fingerprint().endswith(
        contents["fingerprint"][DIGEST_LENGTH:]
    ):
        raise ValueError(
            f"The geometry, buffers, times or codes in {source} have been edited, so the splits "
            "would differ from the original ones. Build the folds again from the edited rows."
        )
    blocks = _blocks(source, read, rows, rule, contents) if contents["has_blocks"] else None
    provenance = Provenance(
        **{f.name: contents[f.name] for f in fields(Provenance) if f.name in contents}
    )
    return rule, Layout(rule, blocks), provenance


def _blocks(source: Path, read: _Read, rows: Any, rule: Rule, contents: dict[str, Any]) -> Blocks:
    of_row = rows["block"].to_numpy()
    stored = _read_layer(source, read, "blocks", contents["crs"])
    stored = stored.sort_values(["repeat", "block"] if len(rule.labels) > 1 else "block")
    n_blocks = of_row.max() + 1
    _check_numbered("blocks", stored["block"], n_blocks, len(rule.labels))
    numbers = stored["fold"].fillna(-2).to_numpy(dtype=np.int64).reshape(-1, n_blocks)
    labels = labels_from(numbers[:, of_row], rule.per_repeat)
    # Where the two layers disagree, the digest shows which one is unchanged.
    untouched = contents["fingerprint"].startswith(label_digest(labels, rule.radius))
    if not untouched and (labels != rule.labels).any():
        raise ValueError(
            f"The fold numbers in the layer 'blocks' of {source} have been edited, but folds are "
            "read from the layer 'rows'. Make the same edit there."
        )
    blocks = stored.iloc[:n_blocks]
    names = blocks["name"].to_numpy() if "name" in blocks else None
    return Blocks.given(of_row, np.asarray(blocks.geometry.array), names)


def _read_layer(source: Path, read: _Read, name: str, crs: str | None) -> gpd.GeoDataFrame:
    stored = read(name)
    if crs and defined_crs(CRS(crs)) and stored.crs != crs and stored.crs != _as_stored(crs):
        raise ValueError(
            f"The layer {name!r} of {source} has been converted to another CRS, "
            f"{crs_name(stored.crs)}, which changes its distances. Read the original file, or "
            f"build the folds again."
        )
    return stored


def _as_stored(crs: str) -> Any:
    """The CRS as it is read back from a GeoPackage, which cannot store every detail."""
    with tempfile.TemporaryDirectory() as folder:
        gpd.GeoDataFrame(geometry=[None], crs=crs).to_file(f"{folder}/crs.gpkg")
        return gpd.read_file(f"{folder}/crs.gpkg").crs


def _check_numbered(name: str, numbers: pd.Series, n: int, times: int = 1) -> None:
    if not np.array_equal(numbers, np.tile(np.arange(n), times)):
        raise DamagedRuleError(
            f"its layer {name!r} should have {n * times:,} features, numbered by {numbers.name!r}, "
            "but some were added, removed or renumbered. To move rows to another fold, edit the "
            "field 'fold' of the layer 'rows'"
        )
