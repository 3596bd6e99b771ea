"""A ready-made model on the user's rows, scored on random folds and on the scheme's."""

import math
import warnings
from argparse import Namespace
from collections.abc import Hashable
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd

from geosample.cli import models
from geosample.cli.sample import Sample
from geosample.cli.schemes import Scheme
from geosample.core.columns import is_measurement
from geosample.core.errors import FoldError, count, in_prose
from geosample.core.result import Result
from geosample.evaluation.compare import compare
from geosample.evaluation.evaluation import Evaluation, run_of
from geosample.evaluation.headline import headline
from geosample.evaluation.run import has_fold_means
from geosample.evaluation.selection.result import Selection
from geosample.evaluation.selection.search import select_features
from geosample.evaluation.views import notes
from geosample.files.layers import field_names
from geosample.files.tables import inputs
from geosample.folds.design import design_columns
from geosample.folds.folds import Folds
from geosample.metrics.catalogue import AT_A_THRESHOLD, PRESENCE_DEFAULTS
from geosample.models.default_features import choose_features, describe_left_out
from geosample.schemes.vfold import vfold_cv

LOCATION = ("location x", "location y")
_BASELINE_FOLDS = 10


class Study:
    """`bands` are the features of a map. Without them, features are columns of the sample."""

    def __init__(
        self, sample: Sample, scheme: Scheme, arguments: Namespace, bands: list[str] | None = None
    ) -> None:
        data = sample.data
        self._sample, self._scheme, self._arguments = sample, scheme, arguments
        self.folds = scheme(data)
        self.observed = models.as_target(data[sample.target], arguments.task)
        task = arguments.task
        self.classifies = task == "classification" if task else not is_measurement(self.observed)
        if bands is None:
            columns = {str(name): models.as_feature(data[name]) for name in self._columns()}
        else:
            columns = {name: data[name] for name in bands}
        if arguments.use_location:
            centres = data.centroid
            columns |= dict(zip(LOCATION, (centres.x, centres.y), strict=True))
        if not columns:
            raise ValueError(
                "There is nothing to predict from. Name --features, or add --use-location."
            )
        self._check_tested_classes()
        self.features, table = list(columns), pd.DataFrame(columns, data.index)
        (self._position,) = field_names(["position"], self.features)  # The index may repeat.
        self.table = gpd.GeoDataFrame(
            table.assign(**{self._position: np.arange(len(data))}), geometry=data.geometry.array
        )
        self._estimator = models.make_model(
            arguments.model, classify=self.classifies, seed=scheme.seed, table=table
        )
        self._selections: dict[bytes, Selection] = {}
        self._metrics, self._threshold = arguments.metrics, arguments.threshold
        self.has_background = sample.presence == sample.target and self.classifies
        if self.has_background:
            self._metrics = self._metrics or PRESENCE_DEFAULTS
            # Background outnumbers presences at will, so a half is no natural cut.
            self._threshold = "prevalence" if self._threshold is None else self._threshold

    @property
    def model(self) -> Any:
        return self.select_features if self._arguments.select else self._estimator

    @property
    def options(self) -> dict[str, Any]:
        """What scoring and mapping share."""
        return {
            "target": self.observed,
            "features": self.features,
            "pos_label": models.as_label(self._arguments.pos_label, self.observed),
            "threshold": self._threshold,
            "n_jobs": self._arguments.jobs,
        }

    def select_features(self, train: gpd.GeoDataFrame) -> Any:
        """The model on the features that these rows alone would choose."""
        return self._selection(train).model

    def score(self) -> tuple[Evaluation, list[Result]]:
        """Print the scores. Gives the scheme's evaluation, and all that a report should show."""
        arguments, seed, data = self._arguments, self._scheme.seed, self._sample.data
        task = "Classification" if self.classifies else "Regression"
        print(f"{task} of {self._sample.target} by a {arguments.model} model, seed {seed}")
        is_guessed = self.classifies and not arguments.task and self.observed.dtype.kind in "iuf"
        if is_guessed and self.observed.nunique() > 2:
            print("Its numbers are taken as classes. For counts, add --task regression.")
        print(f"Features: {', '.join(self.features)}\n\n{self.folds}\n")
        schemes = {arguments.scheme: self.folds}
        if arguments.scheme != "random":
            n_splits = len(self.folds.in_repeat(0))
            if not 2 <= n_splits < _BASELINE_FOLDS:
                n_splits = min(_BASELINE_FOLDS, len(data))
            shapes = None if "group" in arguments else self._sample.group
            schemes["random"] = _random_folds(data, n_splits, shapes, seed)
        comparison = compare(
            {arguments.model: self.model},
            self.table,
            schemes,
            metrics=self._metrics,
            **self.options,
        )
        results = {name: comparison[arguments.model, name] for name in reversed(schemes)}
        result = results[arguments.scheme]
        remarks = notes.of_runs({(arguments.model, k): run_of(r) for k, r in results.items()})
        print(f"{headline(run_of(result))}\n\n{_side_by_side(results, remarks)}\n")
        if arguments.select:
            chosen = self._selection(self.table, arguments.jobs).features
            self._sample.say(
                f"On all rows, {arguments.select} selection for the {arguments.model} model chose "
                f"{in_prose(chosen, 100)}, of {count(len(self.features), 'feature')}. Each fold "
                "chose anew on its training rows, so the scores allow for the choice"
            )
        return result, [self.folds, comparison, result]

    def _selection(self, train: gpd.GeoDataFrame, n_jobs: int | None = None) -> Selection:
        rows = train[self._position].to_numpy()
        if (key := rows.tobytes()) not in self._selections:
            metric = next((name for name in self._metrics or () if name != "null_auc"), None)
            own = {"target": self.observed.iloc[rows], "n_jobs": n_jobs}
            if metric not in AT_A_THRESHOLD:
                own["threshold"] = None  # It would take more fits, and change no score.
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", UserWarning)  # Of folds that the user never sees.
                self._selections[key] = select_features(
                    self._estimator,
                    train,
                    self._scheme.inner(self._sample.data.iloc[rows]),
                    metric=metric,
                    method=self._arguments.select,
                    **self.options | own,
                )
        return self._selections[key]

    def _columns(self) -> list[Hashable]:
        data, arguments = self._sample.data, self._arguments
        excluded = {inputs.find_column(data, name, "--exclude") for name in arguments.exclude}
        if arguments.features:
            named = [inputs.find_column(data, name, "--features") for name in arguments.features]
            return [name for name in named if name not in excluded]
        candidates = data.copy()
        for name in data:
            candidates[name] = models.as_meant(data[name])
        given = {inputs.find_column(data, n, "--x") for n in (arguments.x, arguments.y) if n}
        skip = excluded | given | {self._sample.presence}
        design = design_columns(self.folds)
        features, left_out = choose_features(candidates, self.observed, design, skip=skip)
        if left_out:
            print(describe_left_out(left_out))
        return features

    def _check_tested_classes(self) -> None:
        if "where" not in self._arguments or "radius" in self._arguments:
            return
        if self.observed[self.folds.labels().to_numpy() >= 0].nunique() == 1:
            raise ValueError(
                "--where alone tests one class only. Add --radius to test the rows around."
            )


def _random_folds(data: gpd.GeoDataFrame, n_splits: int, group: Hashable, seed: int) -> Folds:
    """The baseline. It keeps training polygons whole, so it has at most a fold for each."""
    try:
        return vfold_cv(data, n_splits=n_splits, group=group, random_state=seed)
    except FoldError:
        return vfold_cv(data, n_splits=None, group=group)


def _side_by_side(results: dict[str, Evaluation], remarks: list[str]) -> str:
    def shown(value: float, error: float = math.nan) -> str:
        if math.isnan(value):
            return "undefined"
        return f"{value:.3f}" + ("" if math.isnan(error) else f" +/- {error:.3f}")

    summaries = {name: result.summary() for name, result in results.items()}
    columns, legend = {}, ["pooled: all out-of-fold predictions scored together; report these"]
    if has_fold_means(*map(run_of, results.values())):
        legend.append("mean: the average over folds, +/- its standard error")
        for name, summary in summaries.items():
            columns[f"{name} mean"] = summary["mean"].combine(summary["std_err"], shown)
            short = len(results[name].folds) - summary["n"]
            legend += [f"{m} is undefined in {n:,} {name} folds" for m, n in short.items() if n]
    columns |= {
        f"{name} pooled": summary["pooled"].map(shown) for name, summary in summaries.items()
    }
    table = pd.DataFrame(columns).rename_axis(None).to_string(col_space=16)
    return "\n".join([table, "", *legend, *remarks])
