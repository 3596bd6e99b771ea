"""What each command does."""

import inspect
import math
import warnings
from argparse import Namespace
from collections.abc import Hashable
from pathlib import Path
from typing import Any

import geopandas as gpd
import pandas as pd

from geosample import plotting
from geosample.cli import inputs, models
from geosample.cli.parser import SCHEME_OPTIONS, SCHEMES, flag
from geosample.core.arguments import resolve_seed
from geosample.core.columns import is_measurement
from geosample.evaluation.compare import compare
from geosample.evaluation.default_features import choose_features, describe_left_out
from geosample.evaluation.evaluation import Evaluation, run_of
from geosample.evaluation.run import main_score
from geosample.files import geopackage
from geosample.files.atomic import check_replaceable, replacing
from geosample.folds.folds import Folds, design_columns
from geosample.schemes.vfold import vfold_cv
from geosample.space.crs import crs_name
from geosample.space.projection import project

_TABLE_OPTIONS = ("crs", "x", "y", "decimal", "encoding")
_PICTURES = (".png", ".pdf", ".svg", ".jpg", ".jpeg", ".tif", ".tiff")
_FOLD_LAYERS = ["rows", "regions"]
_BASELINE_FOLDS = 10


def run_folds(arguments: Namespace) -> None:
    if arguments.out:
        geopackage.check_writable(arguments.out, "folds", _FOLD_LAYERS, arguments.overwrite)
    if arguments.map:
        _check_picture(arguments.map, arguments.overwrite)
    data = _read(arguments)
    folds = _make_folds(data, arguments, resolve_seed(arguments.seed))
    print(folds)
    if arguments.out:
        folds.to_file(arguments.out, data=data, overwrite=arguments.overwrite)
        print(f"Wrote {arguments.out}")
    if arguments.map:
        _save(folds.plot, arguments.map, arguments.overwrite)


def run_evaluate(arguments: Namespace) -> None:
    out = arguments.out
    if out and out.exists():
        if not out.is_dir():
            raise ValueError(f"--out must be a folder, but {out} is a file.")
        _check_picture(out / "folds.png", arguments.overwrite)
        _check_picture(out / "scores.png", arguments.overwrite)
        for kind, layers in (("folds", _FOLD_LAYERS), ("evaluation", ["scores", "predictions"])):
            geopackage.check_writable(out / "results.gpkg", kind, layers, arguments.overwrite)
    data, seed = _read(arguments), resolve_seed(arguments.seed)
    folds = _make_folds(data, arguments, seed)
    results = _evaluate(data, folds, arguments, seed)
    print(f"{folds}\n\n{_side_by_side(results)}\n")
    if out:
        result = results[arguments.scheme]
        out.mkdir(parents=True, exist_ok=True)
        _save(folds.plot, out / "folds.png", arguments.overwrite)
        _save(result.plot_scores, out / "scores.png", arguments.overwrite)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The folds and the evaluation")  # Those come next.
            folds.to_file(out / "results.gpkg", data=data, overwrite=arguments.overwrite)
        result.to_file(out / "results.gpkg", overwrite=arguments.overwrite)
        print(f"Wrote {out / 'results.gpkg'}")


def _table_options(arguments: Namespace) -> dict[str, Any]:
    return {name: getattr(arguments, name) for name in _TABLE_OPTIONS}


def _read(arguments: Namespace) -> gpd.GeoDataFrame:
    def named(*options: str) -> list[tuple[str, str]]:
        given = [(flag(option), getattr(arguments, option, [])) for option in options]
        return [
            (o, n) for o, names in given for n in ([names] if isinstance(names, str) else names)
        ]

    data = inputs.read_input(
        arguments.input,
        **_table_options(arguments),
        layer=arguments.layer,
        missing=arguments.missing,
        categorical=arguments.categorical,
        drop_incomplete=arguments.drop_incomplete,
        labels=[name for _, name in named("group", "time")],
        quantities=[name for _, name in named("time", "where", "cluster_on")],
        required=named("target", "group", "time", "stratify", "where", "cluster_on"),
    )
    projected = project(data)
    if projected.crs != data.crs:
        print(f"Projected from {crs_name(data.crs)} to {crs_name(projected.crs)}")
    return projected


def _make_folds(data: gpd.GeoDataFrame, arguments: Namespace, seed: int) -> Folds:
    scheme = SCHEMES[arguments.scheme]
    accepted = inspect.signature(scheme).parameters
    options: dict[str, Any] = {"random_state": seed} if "random_state" in accepted else {}
    for name in filter(vars(arguments).__contains__, SCHEME_OPTIONS):
        keyword, value = "features" if name == "cluster_on" else name, getattr(arguments, name)
        if keyword not in accepted:
            raise ValueError(f"{flag(name)} can't apply to --scheme {arguments.scheme}.")
        if isinstance(value, Path):
            value = inputs.read_areas(value, _table_options(arguments))
        elif name == "cluster_on":
            value = [inputs.find_column(data, column, flag(name)) for column in value]
        elif SCHEME_OPTIONS[name]["metavar"] == "COLUMN":
            value = inputs.label_column(data, value, flag(name))
        options[keyword] = value
    for name, parameter in list(accepted.items())[1:]:
        if parameter.default is parameter.empty and name not in options:
            raise ValueError(f"--scheme {arguments.scheme} needs {flag(name)}.")
    return scheme(data, **options)


def _evaluate(
    data: gpd.GeoDataFrame, folds: Folds, arguments: Namespace, seed: int
) -> dict[str, Evaluation]:
    target = inputs.label_column(data, arguments.target, "--target")
    observed = models.as_target(data[target], arguments.task)
    classify = (
        arguments.task == "classification" if arguments.task else not is_measurement(observed)
    )
    table = pd.DataFrame(
        {str(n): models.as_feature(data[n]) for n in _features(data, observed, folds, arguments)},
        data.index,
    )
    if arguments.use_location:
        centres = data.centroid
        table["location x"], table["location y"] = centres.x, centres.y
    if table.columns.empty:
        raise ValueError(
            "There is nothing to predict from. Name --features, or add --use-location."
        )
    if (
        "where" in arguments
        and "radius" not in arguments
        and observed[folds.labels().to_numpy() >= 0].nunique() == 1
    ):
        raise ValueError(
            "--where alone tests one class only. Add --radius to test the rows around."
        )
    task = "Classification" if classify else "Regression"
    print(f"{task} of {target} by a {arguments.model} model, seed {seed}")
    print(f"Features: {', '.join(table.columns)}\n")
    schemes = {arguments.scheme: folds}
    if arguments.scheme != "random":
        n_splits = len(folds.in_repeat(0))
        if not 2 <= n_splits < _BASELINE_FOLDS:
            n_splits = min(_BASELINE_FOLDS, len(data))
        schemes = {"random": vfold_cv(data, n_splits=n_splits, random_state=seed), **schemes}
    comparison = compare(
        {"model": models.make_model(arguments.model, classify=classify, seed=seed, table=table)},
        table,
        schemes,
        target=observed,
        features=list(table),
        metrics=arguments.metrics,
        pos_label=models.as_label(arguments.pos_label, observed),
        n_jobs=arguments.jobs,
    )
    return {name: comparison["model", name] for name in schemes}


def _features(
    data: gpd.GeoDataFrame, observed: pd.Series, folds: Folds, arguments: Namespace
) -> list[Hashable]:
    excluded = {inputs.find_column(data, name, "--exclude") for name in arguments.exclude}
    if arguments.features:
        named = [inputs.find_column(data, name, "--features") for name in arguments.features]
        return [name for name in named if name not in excluded]
    candidates = data.copy()
    for name in data:
        candidates[name] = models.as_meant(data[name])
    given = {inputs.find_column(data, name, "--x") for name in (arguments.x, arguments.y) if name}
    design = design_columns(folds)
    features, left_out = choose_features(candidates, observed, design, skip=excluded | given)
    if left_out:
        print(describe_left_out(left_out))
    return features


def _side_by_side(results: dict[str, Evaluation]) -> str:
    def shown(value: float, error: float = math.nan) -> str:
        if math.isnan(value):
            return "undefined"
        return f"{value:.3f}" + ("" if math.isnan(error) else f" +/- {error:.3f}")

    summaries = {name: result.summary() for name, result in results.items()}
    columns, notes = {}, ["pooled: all out-of-fold predictions scored together"]
    if (positive := next(iter(results.values())).pos_label) is not None:
        notes.append(f"Positive class: {positive}")
    if main_score(*map(run_of, results.values())) == "mean":
        notes.insert(0, "mean: the average over folds, +/- its standard error")
        for name, summary in summaries.items():
            columns[f"{name} mean"] = summary["mean"].combine(summary["std_err"], shown)
            short = len(results[name].folds) - summary["n"]
            notes += [f"{m} is undefined in {n:,} {name} folds" for m, n in short.items() if n]
    columns |= {
        f"{name} pooled": summary["pooled"].map(shown) for name, summary in summaries.items()
    }
    return "\n".join([pd.DataFrame(columns).rename_axis(None).to_string(col_space=16), "", *notes])


def _check_picture(path: Path, overwrite: bool) -> None:
    if path.suffix.lower() not in _PICTURES:
        raise ValueError(f"{path.name} must end in one of {', '.join(_PICTURES)}.")
    check_replaceable(path, overwrite)


def _save(draw: Any, path: Path, overwrite: bool) -> None:
    import matplotlib.pyplot as plt

    plt.switch_backend("agg")  # No window, and no need for a display.
    with replacing(path, overwrite) as draft:
        plotting.saving.save(draw, draft, dpi=150)
    print(f"Wrote {path}")
