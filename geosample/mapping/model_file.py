"""The file that holds a map model. The format is described in docs/files.md."""

import contextvars
import json
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import pyogrio

from geosample.core.arrays import Array, subsample
from geosample.core.errors import argument, listing
from geosample.files import index_fields, typed_columns
from geosample.files.atomic import replacing
from geosample.files.draft import write_draft
from geosample.files.layers import field_names, layer
from geosample.folds.folds import read_folds
from geosample.mapping.applicability import Dissimilarity
from geosample.mapping.error.holdouts import Holdout, Holdouts
from geosample.mapping.schema import FeatureSchema
from geosample.mapping.state import FittedState
from geosample.models.description import ModelDescription
from geosample.models.fitted import Fitted
from geosample.models.learner import Learner
from geosample.models.outcomes import Predictions
from geosample.space.sites import Sites

FORMAT, FORMAT_VERSION = "geosample map model", 1
_MANIFEST, _ESTIMATOR, _ARRAYS = "manifest.json", "estimator.skops", "arrays.npz"
_TRAINING, _FOLDS = "training.gpkg", "folds.gpkg"
_SETTINGS = (
    "layers",
    "level",
    "metric",
    "seed",
    "has_background",
    "threshold_rule",
    "tuned_parameters",
    "selection_warning",
    "class_colors",
    "lost_classes",
    "presence_score",
)
_LIBRARIES = ("scikit-learn", "xgboost", "xgboost-cpu", "lightgbm", "elapid", "skops")
_CHECKED_ROWS = 200


def write(state: FittedState, path: Path, overwrite: bool) -> None:
    from geosample.models import persistence

    with replacing(path, overwrite) as draft, TemporaryDirectory() as temporary:
        folder, learner = Path(temporary), state.learner
        rows = subsample(len(learner.y), _CHECKED_ROWS, np.random.default_rng(0))
        arrays: dict[str, Any] = {
            "check_rows": rows,
            "check": _predictions(state.fitted, learner.table(rows)),
        }
        try:
            estimator = persistence.dumps(state.fitted.estimator, learner.X)
            restored = persistence.loads(estimator, persistence.types_in(estimator))
            _check_predictions(_fitted(restored, _describe_fitted(state), learner), learner, arrays)
        except Exception as error:
            raise ValueError(
                f"The model cannot be stored with skops, so {path.name} was not written. Replace "
                f"any lambda or local function in it with an importable one. The cause: {error}"
            ) from error
        manifest = {"format": FORMAT, "format_version": FORMAT_VERSION, "libraries": _versions()}
        manifest |= _describe(state) | {"training": _write_training(state, folder / _TRAINING)}
        (folder / _MANIFEST).write_text(json.dumps(manifest, indent=1), encoding="utf-8")
        (folder / _ESTIMATOR).write_bytes(estimator)
        np.savez(folder / _ARRAYS, **arrays, **_holdout_arrays(state.holdouts))
        if state.folds is not None:
            # An empty context, so that this file is written now and not with the run's outputs.
            contextvars.Context().run(state.folds.to_file, folder / _FOLDS)
        with zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            for member in sorted(folder.iterdir()):
                archive.write(member, member.name)


def read(path: Path, trusted: Iterable[str]) -> FittedState:
    from geosample.models import persistence

    with TemporaryDirectory() as temporary:
        folder = Path(temporary)
        manifest = _unpack(path, folder)
        with _reporting_damage(path):
            data = _read_training(manifest["training"], folder / _TRAINING)
            with np.load(folder / _ARRAYS, allow_pickle=False) as stored:
                arrays = dict(stored)
            has_folds = manifest["applicability"] is not None
            folds = read_folds(folder / _FOLDS) if has_folds else None
            stored_estimator = (folder / _ESTIMATOR).read_bytes()
    try:
        estimator = persistence.loads(stored_estimator, trusted)
        learner = _learner(estimator, data, manifest)
        fitted = _fitted(estimator, manifest["fitted"], learner)
        _check_predictions(fitted, learner, arrays)
    except persistence.UntrustedTypesError as error:
        in_python = f"gs.read_map_model(path, trusted={error.names})"
        raise TypeError(
            f"{path.name} contains types that are not trusted by default: "
            f"{listing(error.names, 30)}. "
            "Loading a type imports its module and runs its code. If you know these types and "
            f"trust the file, use {argument('trusted', ' '.join(error.names), python=in_python)}."
        ) from None
    except Exception as error:
        libraries = ", ".join(
            f"{name} {release}" for name, release in manifest["libraries"].items()
        )
        raise ValueError(
            f"The model in {path.name} cannot be restored: {error}. The file is damaged, or needs "
            f"the libraries it was saved with ({libraries}). To fit the model again, take the "
            f"training data from the file, which is a zip archive that contains {_TRAINING}."
        ) from error
    with _reporting_damage(path):
        return _state(manifest, data, learner, fitted, arrays, folds)


def _unpack(path: Path, folder: Path) -> dict[str, Any]:
    """Check the format and every checksum, and return the manifest."""
    foreign = f"{path} is not a map model. Such files are written by MapModel.to_file."
    if not _starts_with(path, b"PK"):
        raise ValueError(foreign)
    with _reporting_damage(path), zipfile.ZipFile(path) as archive:
        names = archive.namelist()
        manifest = json.loads(archive.read(_MANIFEST)) if _MANIFEST in names else {}
        is_ours = isinstance(manifest, dict) and manifest.get("format") == FORMAT
        if is_ours and manifest["format_version"] <= FORMAT_VERSION:
            archive.extractall(folder, {_ESTIMATOR, _ARRAYS, _TRAINING, _FOLDS} & set(names))
            for member in folder.glob("*.gpkg"):
                # GDAL opens a file by its contents, and other formats can refer to other files.
                if not _starts_with(member, b"SQLite format 3"):
                    raise ValueError(f"{member.name} is not a GeoPackage")
            return manifest
    if not is_ours:
        raise ValueError(foreign)
    raise ValueError(
        f"{path} has format version {manifest['format_version']}, newer than the supported "
        f"version {FORMAT_VERSION}. Upgrade geosample."
    )


def _starts_with(path: Path, signature: bytes) -> bool:
    with path.open("rb") as file:
        return file.read(len(signature)) == signature


@contextmanager
def _reporting_damage(path: Path) -> Iterator[None]:
    of_contents = (LookupError, TypeError, ValueError, RuntimeError, EOFError, FileNotFoundError)
    try:
        yield
    except (zipfile.BadZipFile, zlib.error, *of_contents) as error:
        raise ValueError(f"{path} is damaged ({type(error).__name__}: {error}).") from error


def _versions() -> dict[str, str]:
    found = {}
    for name in _LIBRARIES:
        try:
            found[name] = version(name)
        except PackageNotFoundError:
            continue
    return found


def _describe(state: FittedState) -> dict[str, Any]:
    schema, positions = state.schema, {name: at for at, name in enumerate(state.schema.names)}
    applicability = None
    if state.dissimilarity is not None and state.weights is not None:
        threshold = state.dissimilarity.threshold
        applicability = {"threshold": threshold, "weights": state.weights.tolist()}
    return {
        "settings": {name: getattr(state, name) for name in _SETTINGS},
        "fitted": _describe_fitted(state),
        "description": asdict(state.learner.description),
        "left_out": typed_columns.to_json(state.learner.left_out),
        "left_out_reasons": list(state.learner.left_out.values()),
        "applicability": applicability,
        "n_features": len(positions),
        "categorical": [positions[name] for name in schema.categorical],
        "coordinates": typed_columns.to_json(schema.coordinates),
        "constants": [positions[name] for name in schema.constants],
        "constant_values": typed_columns.to_json(schema.constants.values()),
        "has_weights": state.learner.weights is not None,
        "has_groups": state.groups is not None,
    }


def _state(
    manifest: dict[str, Any],
    data: gpd.GeoDataFrame,
    learner: Learner,
    fitted: Fitted,
    arrays: dict[str, Array],
    folds: Any,
) -> FittedState:
    categorical, constants = (
        [learner.features[at] for at in manifest[role]] for role in ("categorical", "constants")
    )
    values = dict(zip(constants, typed_columns.from_json(manifest["constant_values"]), strict=True))
    coordinates = typed_columns.from_json(manifest["coordinates"])
    schema = FeatureSchema(
        learner.X, learner.weighted_rows, Sites(data), categorical, values, tuple(coordinates)
    )
    weights, dissimilarity = None, None
    if stored := manifest["applicability"]:
        weights = pd.Series(stored["weights"], learner.X.columns, name="weight")
        table, rows = schema.declared_table, learner.weighted_rows
        dissimilarity = Dissimilarity(table, weights, float(stored["threshold"]), rows)
    return FittedState(
        learner=learner,
        fitted=fitted,
        schema=schema,
        groups=data.iloc[:, -2].to_numpy() if manifest["has_groups"] else None,
        holdouts=_holdouts(arrays, learner, fitted),
        folds=folds,
        weights=weights,
        dissimilarity=dissimilarity,
        **{name: value for name, value in manifest["settings"].items() if name in _SETTINGS},
    )


def _write_training(state: FittedState, path: Path) -> dict[str, Any]:
    data, sites = state.data, state.schema.sites
    columns = data.drop(columns=data.active_geometry_name)
    names = field_names(list(columns), [])
    encoded = [typed_columns.to_field(values) for _, values in columns.items()]
    fields = {name: field for name, (field, _) in zip(names, encoded, strict=True)}
    index, index_notes = index_fields.to_fields(sites.index, names)
    rows = layer(pd.DataFrame(fields | index), sites.shapes, sites.crs)
    write_draft(path, {"training": rows})
    return {
        "columns": typed_columns.to_json(columns.columns),
        "fields": {name: note for name, (_, note) in zip(names, encoded, strict=True)},
        "index": index_notes,
        "geometry": data.active_geometry_name,
        "crs": sites.crs and sites.crs.to_wkt(),
    }


def _read_training(notes: dict[str, Any], path: Path) -> gpd.GeoDataFrame:
    """The columns are in the order of `FittedState.data`."""
    rows = pyogrio.read_dataframe(path, layer="training")
    values = (typed_columns.from_field(rows[name], note) for name, note in notes["fields"].items())
    columns = dict(zip(typed_columns.from_json(notes["columns"]), values, strict=True))
    table = pd.DataFrame(columns, index_fields.from_fields(rows, notes["index"]))
    table[notes["geometry"]] = np.asarray(rows.geometry.array)
    return gpd.GeoDataFrame(table, geometry=notes["geometry"], crs=notes["crs"])


def _learner(estimator: Any, data: gpd.GeoDataFrame, manifest: dict[str, Any]) -> Learner:
    names, n = list(data.columns), manifest["n_features"]
    weight = names[n + 1] if manifest["has_weights"] else None
    learner = Learner(estimator, data, target=names[n], features=names[:n], sample_weight=weight)
    learner.description = ModelDescription(**manifest["description"])
    left_out = typed_columns.from_json(manifest["left_out"])
    learner.left_out = dict(zip(left_out, manifest["left_out_reasons"], strict=True))
    return learner


def _describe_fitted(state: FittedState) -> dict[str, Any]:
    fitted, learned = state.fitted, state.fitted.learned or {}
    return {
        "positive": fitted.positive,
        "threshold": None if fitted.threshold is None else float(fitted.threshold),
        "learned": list(learned.values()),
        "learned_codes": list(learned) == list(range(len(learned))),
    }


def _fitted(estimator: Any, stored: dict[str, Any], learner: Learner) -> Fitted:
    if not (positions := stored["learned"]):
        return Fitted(estimator)
    classes = learner.classes[1]
    labels = range(len(positions)) if stored["learned_codes"] else classes[positions]
    learned = dict(zip(labels, positions, strict=True))
    return Fitted(estimator, classes, stored["positive"], learned, stored["threshold"])


def _predictions(fitted: Fitted, table: pd.DataFrame) -> Array:
    predictions = fitted.predict(table)
    # Scores, since rounding may change the class of a row that lies on the threshold.
    return predictions.predicted if predictions.scores is None else predictions.scores


def _check_predictions(fitted: Fitted, learner: Learner, arrays: dict[str, Array]) -> None:
    found, expected = _predictions(fitted, learner.table(arrays["check_rows"])), arrays["check"]
    tolerance = 1e-5 * np.abs(expected[np.isfinite(expected)]).max()
    if not np.allclose(found, expected, rtol=0, atol=tolerance):
        raise ValueError("it gives other predictions for its training rows than it did before")


def _holdout_arrays(holdouts: Holdouts | None) -> dict[str, Any]:
    if holdouts is None:
        return {}
    arrays: dict[str, Any] = {"is_random": [fold.is_random for fold in holdouts.folds]}
    arrays["groups"] = holdouts.groups
    for at, fold in enumerate(holdouts.folds):
        own: dict[str, Any] = {"is_training": fold.is_training, "test": fold.test}
        if fold.outcomes is not None:
            kind = "probabilities" if fold.outcomes.has_probabilities else "decision_values"
            own |= {"predicted": fold.outcomes.predicted, kind: fold.outcomes.scores}
        arrays |= {f"{name}_{at}": values for name, values in own.items()}
    return {name: values for name, values in arrays.items() if values is not None}


def _holdouts(arrays: dict[str, Array], learner: Learner, fitted: Fitted) -> Holdouts | None:
    if "is_random" not in arrays:
        return None
    folds = []
    for at, is_random in enumerate(arrays["is_random"].tolist()):
        test, outcomes = arrays[f"test_{at}"], None
        if f"predicted_{at}" in arrays:
            predictions = Predictions(
                predicted=arrays[f"predicted_{at}"],
                classes=fitted.classes,
                positive=fitted.positive,
                scores=arrays.get(f"probabilities_{at}", arrays.get(f"decision_values_{at}")),
                has_probabilities=f"probabilities_{at}" in arrays,
            )
            outcomes = learner.observe(predictions, learner.weighted_rows[test])
        folds.append(Holdout(arrays[f"is_training_{at}"], test, is_random, outcomes))
    return Holdouts(folds, arrays.get("groups"))
