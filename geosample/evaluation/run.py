"""One model's cross-validation: what was fitted and predicted, and the scores that follow."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import geopandas as gpd
import numpy as np
import pandas as pd

from geosample.core.arguments import one_of
from geosample.evaluation.fitted import Fitted
from geosample.evaluation.learner import Learner
from geosample.evaluation.metrics import AT_A_THRESHOLD, METRICS, RATES_OF_A_CLASS, Metric
from geosample.evaluation.outcomes import HeldOut, Outcomes
from geosample.evaluation.training_shapes import shape_caution
from geosample.folds.cautions import class_caution
from geosample.folds.folds import Folds, rule_of
from geosample.folds.rule import Rule
from geosample.schemes.vfold import RANDOM

_OWN = "the model's own"


@dataclass
class Run:
    folds: Folds
    learner: Learner
    data: pd.DataFrame
    held_out: HeldOut
    metrics: dict[str, Metric]
    fitted: list[Fitted] | None
    null_aucs: dict[str, float] | None = None  # Measured when first shown.

    @property
    def rule(self) -> Rule:
        return rule_of(self.folds)

    @property
    def outcomes(self) -> Outcomes:
        return self.held_out.outcomes

    @cached_property
    def cautions(self) -> list[str]:
        classes, lacking = self.outcomes.classes, None
        if classes is not None:
            lacking = class_caution(self.rule, self.learner.classes[0], classes)
        is_baseline = self.folds.scheme == RANDOM  # Its leak is what it is there to show.
        parted = None if is_baseline else shape_caution(self.rule, self.data, self.learner.y)
        return list(dict.fromkeys(filter(None, [*self.folds.cautions, lacking, parted])))

    def score(self, outcomes: Outcomes | None) -> list[float]:
        return [np.nan if outcomes is None else m.score(outcomes) for m in self.metrics.values()]

    @cached_property
    def fold_scores(self) -> pd.DataFrame:
        scores = [self.score(self.held_out.in_fold(fold)) for fold in range(len(self.folds))]
        table = pd.DataFrame(scores, pd.RangeIndex(len(scores), name="fold"), list(self.metrics))
        table[self.held_out.on_model.columns] = self.held_out.on_model
        return table

    @property
    def scores(self) -> gpd.GeoDataFrame:
        regions = self.folds.regions
        sizes = {"n_train": self.held_out.n_train, "n_test": self.held_out.n_test}
        if (thresholds := self.held_out.thresholds) is not None:
            sizes["threshold"] = thresholds
        table = regions.assign(**sizes).join(self.fold_scores)
        return table[[*table.columns.drop("geometry"), "geometry"]]

    def summary(self) -> pd.DataFrame:
        scores = self.fold_scores
        independent = (scores.count() / self.folds.n_repeats).clip(lower=1)
        table = pd.DataFrame({"mean": scores.mean(), "std_err": scores.std() / independent**0.5})
        for name, metric in self.metrics.items():
            if metric == METRICS["rmse"] and main_score(self) == "pooled":
                # One row's RMSE is its absolute error, whose plain mean would be the MAE.
                root = (scores[name] ** 2).mean() ** 0.5
                table.loc[name] = root, (scores[name] ** 2).sem() / (2 * root) if root else 0.0
        pooled = self.score(self.held_out.pooled())
        return table.assign(n=scores.count(), pooled=pooled).rename_axis("metric")

    def metric_name(self, metric: str | None) -> str:
        if metric is None:
            return str(self.fold_scores.notna().any().idxmax())
        one_of("metric", metric, list(self.metrics))
        return metric

    def drawn_metric(self, metric: str | None) -> str:
        """As `metric_name`, but not R² by default if a uniform fold's would dwarf the others."""
        name = self.metric_name(metric)
        if metric is None and name in self.names_of(["r2"]) and self.fold_scores[name].min() < -1:
            return next(iter(self.names_of(["rmse", "mae"])), name)
        return name

    def names_of(self, built_in: Iterable[str]) -> list[str]:
        """The names under which some of the built-in metrics were asked for."""
        wanted = [METRICS[name] for name in built_in]
        return [name for name, metric in self.metrics.items() if metric in wanted]

    def metric_label(self, name: str, *, with_threshold: bool = True) -> str:
        label, positive = self.metrics[name].label, self.outcomes.pos_label
        if positive is not None and name in self.names_of(RATES_OF_A_CLASS):
            label += f" for {positive}"
        if with_threshold and name in self.names_of(AT_A_THRESHOLD):
            label += self.at_threshold
        return label

    @cached_property
    def threshold_name(self) -> str | None:
        """What parts two classes: a number, a rule, or the model's own `predict`."""
        o, given = self.outcomes, self.learner.threshold
        if given is not None:
            return given if isinstance(given, str) else f"{given:g}"
        if o.classes is None or len(o.classes) != 2 or o.scores is None:
            return None
        usual = 0.5 if o.has_probabilities else 0
        margins = o.scores[:, o.positive] - usual
        agrees = ((margins > 0) == (o.predicted == o.positive)) | (np.abs(margins) < 1e-6)
        return f"{usual:g}" if agrees.all() else _OWN

    @property
    def at_threshold(self) -> str:
        """The end of a rate's label."""
        if (name := self.threshold_name) is None:
            return ""
        return f" at {name} threshold" if name == _OWN else f" at threshold {name}"

    def detected(self, label: Any) -> Any:
        """The class that `label` means."""
        return self.outcomes.against_rest(label, probabilities=False)[2]


def main_score(*runs: Run) -> Literal["mean", "pooled"]:
    """The column of their summaries to compare runs by. One row has no score worth averaging."""
    return "pooled" if any(run.held_out.n_test.max() == 1 for run in runs) else "mean"
