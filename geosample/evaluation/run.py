"""One model's cross-validation: what was fitted and predicted, and the scores that follow."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd

from geosample.core.arguments import one_of
from geosample.evaluation.training_shapes import shape_caution
from geosample.folds.cautions import class_caution
from geosample.folds.folds import Folds, rule_of
from geosample.folds.rule import Rule
from geosample.metrics.catalogue import (
    AT_A_THRESHOLD,
    METRICS,
    NEED_PRESENCES,
    RATES_OF_A_CLASS,
    Metric,
)
from geosample.metrics.presence_metrics import FEWEST_IN_ALL
from geosample.models.fitted import Fitted
from geosample.models.learner import Learner
from geosample.models.outcomes import Outcomes, OutOfFold
from geosample.schemes.vfold import RANDOM

_OWN, _MEAN = "the model's own", "the mean score"


@dataclass
class Run:
    folds: Folds
    learner: Learner
    data: pd.DataFrame
    held_out: OutOfFold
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
        parted = None if is_baseline else shape_caution(self.rule, self.data)
        shifted = self.held_out.probe_error and (
            "The pooled scores could not be corrected for the shift between folds, and may be too "
            f"low. {self.held_out.probe_error}"
        )
        return list(dict.fromkeys(filter(None, [*self.folds.cautions, lacking, parted, shifted])))

    @cached_property
    def n_presences(self) -> int:
        """The distinct rows of the positive class that were tested."""
        is_counted = (self.outcomes.observed == self.outcomes.positive) & (
            self.outcomes.row_weights > 0
        )
        return len(np.unique(self.held_out.rows[is_counted]))

    @cached_property
    def unsupported(self) -> list[str]:
        """The metrics that have too few presences to be defined anywhere."""
        names = self.names_of(NEED_PRESENCES)
        return names if names and self.n_presences < FEWEST_IN_ALL else []

    @cached_property
    def pooled_scores(self) -> pd.Series:
        return pd.Series(self.score(self.held_out.pooled()), list(self.metrics), dtype=float)

    @cached_property
    def shown_intervals(self) -> dict[str, tuple[float, float]]:
        """By metric, filled in as they are first shown."""
        return {}

    def score(self, outcomes: Outcomes | None) -> list[float]:
        return [
            np.nan if outcomes is None or name in self.unsupported else metric.score(outcomes)
            for name, metric in self.metrics.items()
        ]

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
            if metric == METRICS["rmse"] and not has_fold_means(self):
                # One row's RMSE is its absolute error, whose plain mean would be the MAE.
                root = (scores[name] ** 2).mean() ** 0.5
                table.loc[name] = root, (scores[name] ** 2).sem() / (2 * root) if root else 0.0
        table.insert(0, "pooled", self.pooled_scores)
        return table.assign(n=scores.count()).rename_axis("metric")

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
        if self.held_out.thresholds is not None:
            return _MEAN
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
        if name == _MEAN:
            return f" at {name} as threshold"
        return f" at {name} threshold" if name == _OWN else f" at threshold {name}"

    def detected(self, label: Any) -> Any:
        """The class that `label` means."""
        return self.outcomes.against_rest(label, probabilities=False)[2]


def has_fold_means(*runs: Run) -> bool:
    """False under leave-one-out, since one row has no score worth averaging."""
    return all(run.held_out.n_test.max() > 1 for run in runs)
