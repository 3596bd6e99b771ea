"""Scoring a built-in model on the chosen folds and on random folds."""

import math
import warnings
from argparse import ArgumentParser, Namespace
from collections.abc import Hashable
from typing import Any

import geopandas as gpd
import pandas as pd

import geosample as gs
from geosample.cli import conversion, models
from geosample.cli.data_summary import DataSummary
from geosample.cli.schemes import Scheme
from geosample.cli.training_data import TrainingData
from geosample.core.columns import LOST_CLASSES, is_measurement
from geosample.core.errors import count, in_prose
from geosample.core.result import Result
from geosample.evaluation.evaluation import run_of
from geosample.evaluation.headline import headline
from geosample.evaluation.run import has_fold_means
from geosample.evaluation.views import notes
from geosample.files.tables.names import find_column, matching_columns
from geosample.folds.design import design_columns
from geosample.metrics.catalogue import AT_A_THRESHOLD, PRESENCE_DEFAULTS
from geosample.models.default_features import choose_features, describe_left_out
from geosample.models.thresholds import LEARNED_ON_FOLDS, PRESENCE_THRESHOLD

LOCATION = ("location x", "location y")
_THRESHOLD_RULES = (*LEARNED_ON_FOLDS, "prevalence")
_BASELINE_FOLDS = 10


def threshold(text: str) -> float | str:
    return text if text in _THRESHOLD_RULES else float(text)


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("model").add_argument
    add("--model", choices=models.MODELS, default="forest", help="the type of model (forest)")
    add(
        "--task",
        choices=["classification", "regression"],
        help="by default, inferred from --target",
    )
    add("--features", nargs="+", metavar="NAME", help="the columns or bands to predict from")
    add("--exclude", nargs="+", default=[], metavar="NAME", help="columns or bands not to use")
    add("--use-location", action="store_true", help="add the projected x and y as features")
    add(
        "--select",
        nargs="?",
        const="forward",
        choices=["forward", "backward", "exhaustive"],
        help="select features within each fold (forward)",
    )
    add("--metrics", nargs="+", metavar="NAME", help="such as rmse; the first leads the scores")
    add("--pos-label", metavar="CLASS", help="the positive class (presence, or the last class)")
    rules = ", ".join(_THRESHOLD_RULES)
    add("--threshold", type=threshold, metavar="VALUE", help=f"a probability, or one of {rules}")
    add("--jobs", type=int, metavar="N", help="how many folds to fit at once; -1 for all cores")


class ModelSetup:
    """The model, folds and feature table that the options describe.

    `bands` are the features of a map. Without them, the features are columns of the input.
    `options` are the arguments that `compare` and `predict_map` share.
    """

    def __init__(
        self,
        training: TrainingData,
        scheme: Scheme,
        arguments: Namespace,
        bands: list[str] | None = None,
    ) -> None:
        data, task = training.data, arguments.task
        self._training, self._scheme, self._arguments = training, scheme, arguments
        self.folds = scheme.split(data)
        self.observed = conversion.as_target(data[training.target], task)
        self.classifies = task == "classification" if task else not is_measurement(self.observed)
        self.has_background = training.presence == training.target and self.classifies
        self._check_tested_classes()
        if arguments.model == "maxent":
            self._check_maxent_target()
        table = self._feature_table(bands)
        self.table = gpd.GeoDataFrame(table, geometry=data.geometry.array)
        self.table.attrs[LOST_CLASSES] = {str(training.target): training.lost_classes}
        self._estimator = models.make_model(
            arguments.model, classify=self.classifies, seed=scheme.seed, table=table
        )
        self.model = self._fit_selected if arguments.select else self._estimator
        self._selections: dict[tuple[Hashable, ...], gs.Selection] = {}
        self._metrics = arguments.metrics or (PRESENCE_DEFAULTS if self.has_background else None)
        self.options: dict[str, Any] = {
            "target": self.observed,
            "features": list(table),
            "pos_label": conversion.as_label(arguments.pos_label, self.observed),
            "threshold": arguments.threshold,
            "n_jobs": arguments.jobs,
        }
        if self.has_background and arguments.threshold is None:
            self.options["threshold"] = PRESENCE_THRESHOLD

    def score(self) -> tuple[gs.Evaluation, list[str], list[Result]]:
        """The scheme's evaluation, the lines to print about it, and the sections of a report."""
        arguments, training, features = self._arguments, self._training, self.options["features"]
        schemes = {arguments.scheme: self.folds}
        if arguments.scheme != "random":
            schemes["random"] = self._random_folds()
        comparison = gs.compare(
            {arguments.model: self.model},
            self.table,
            schemes,
            metrics=self._metrics,
            **self.options,
        )
        results = {name: comparison[arguments.model, name] for name in schemes}
        evaluation = results[arguments.scheme]
        task = "Classification" if self.classifies else "Regression"
        lines = [
            headline(run_of(evaluation)),
            f"{task} of {training.target} with a {arguments.model} model, seed {arguments.seed}",
            f"Features: {', '.join(features)}\n",
            _score_table(results),
        ]
        is_inferred = self.classifies and not arguments.task and self.observed.dtype.kind in "iuf"
        if is_inferred and self.observed.nunique() > 2:
            training.notes.append("If the target is a count, add --task regression")
        training.notes += [self.folds.title, *self.folds.notes]
        training.notes += notes.of_runs(
            {(arguments.model, s): run_of(r) for s, r in results.items()}
        )
        if arguments.select:
            chosen = self._selection(self.table, arguments.jobs).features
            training.record(
                f"On all rows, {arguments.select} selection for the {arguments.model} model chose "
                f"{in_prose(chosen, 100)} from {count(len(features), 'feature')}. The selection "
                "was repeated on the training rows of each fold, so the scores account for it"
            )
        summary = DataSummary(arguments.input.name, training.data[training.target], training.steps)
        return evaluation, lines, [summary, self.folds, comparison, evaluation]

    def _random_folds(self) -> gs.Folds:
        """The baseline. It keeps training polygons whole, so it has at most one fold for each."""
        data, n_splits = self._training.data, len(self.folds.in_repeat(0))
        if not 2 <= n_splits < _BASELINE_FOLDS:
            n_splits = min(_BASELINE_FOLDS, len(data))
        group = None if "group" in self._arguments else self._training.group
        try:
            return gs.vfold_cv(data, n_splits=n_splits, group=group, random_state=self._scheme.seed)
        except gs.FoldError:
            return gs.vfold_cv(data, n_splits=None, group=group)

    def _fit_selected(self, train: gpd.GeoDataFrame) -> Any:
        return self._selection(train).model

    def _selection(self, train: gpd.GeoDataFrame, n_jobs: int | None = None) -> gs.Selection:
        """Select features using only these rows."""
        if (key := tuple(train.index)) not in self._selections:
            metric = next((name for name in self._metrics or () if name != "null_auc"), None)
            target, method = self.observed.loc[train.index], self._arguments.select
            options: dict[str, Any] = self.options | {"target": target, "n_jobs": n_jobs}
            if metric not in AT_A_THRESHOLD:
                options["threshold"] = None  # It would need more fits and change no score.
            # Warnings would be about the inner folds, which the user never sees.
            with warnings.catch_warnings(action="ignore", category=UserWarning):
                folds = self._scheme.inner_folds(self._training.data.loc[train.index])
                self._selections[key] = gs.select_features(
                    self._estimator, train, folds, metric=metric, method=method, **options
                )
        return self._selections[key]

    def _feature_table(self, bands: list[str] | None) -> pd.DataFrame:
        data = self._training.data
        if bands is None:
            columns = {str(name): conversion.as_feature(data[name]) for name in self._columns()}
        else:
            columns = {name: data[name] for name in bands}
        if self._arguments.use_location:
            columns |= dict(zip(LOCATION, (data.centroid.x, data.centroid.y), strict=True))
        if not columns:
            raise ValueError("There are no features. Use --features or --use-location.")
        return pd.DataFrame(columns)

    def _columns(self) -> list[Hashable]:
        data, arguments = self._training.data, self._arguments
        excluded = {find_column(data, name, "--exclude") for name in arguments.exclude}
        if arguments.features:
            named = [find_column(data, name, "--features") for name in arguments.features]
            return [name for name in named if name not in excluded]
        candidates = data.copy()
        for name in data:
            candidates[name] = conversion.as_probable_type(data[name])
        coordinates = matching_columns(data, filter(None, (arguments.x, arguments.y)))
        skip = excluded | coordinates | {self._training.presence}
        design = design_columns(self.folds)
        features, left_out = choose_features(candidates, self.observed, design, skip=skip)
        if left_out:
            self._training.notes.append(describe_left_out(left_out))
        return features

    def _check_maxent_target(self) -> None:
        if not self.classifies or self.observed.nunique() != 2:
            raise ValueError(
                "--model maxent needs a target of two classes, presence and background, but "
                f"{self._training.target!r} has {count(self.observed.nunique(), 'value')}."
            )
        if not self.has_background:
            self._training.notes.append("If the other class is background, add --presence")

    def _check_tested_classes(self) -> None:
        if "where" not in self._arguments or "radius" in self._arguments:
            return
        if self.observed[self.folds.labels().to_numpy() >= 0].nunique() == 1:
            raise ValueError("--where selects only one class. Add --radius to test nearby rows.")


def _score_table(results: dict[str, gs.Evaluation]) -> str:
    """The pooled scores of each scheme, then the means over folds, then a legend."""

    def shown(value: float, error: float = math.nan) -> str:
        if math.isnan(value):
            return "undefined"
        return f"{value:.3f}" + ("" if math.isnan(error) else f" +/- {error:.3f}")

    summaries = {name: result.summary() for name, result in results.items()}
    columns = {f"{name} pooled": table["pooled"].map(shown) for name, table in summaries.items()}
    legend = ["pooled: all out-of-fold predictions scored together; report these"]
    if has_fold_means(*map(run_of, results.values())):
        legend.append("mean: the average over folds, +/- its standard error")
        for name, summary in summaries.items():
            columns[f"{name} mean"] = summary["mean"].combine(summary["std_err"], shown)
            undefined = len(results[name].folds) - summary["n"]
            legend += [f"{m} is undefined in {n:,} {name} folds" for m, n in undefined.items() if n]
    return "\n".join([pd.DataFrame(columns).rename_axis(None).to_string(col_space=16), *legend])
