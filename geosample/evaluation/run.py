"""The cross-validation of one model under one scheme: its predictions and their scores."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeAlias

import geopandas as gpd
import numpy as np
import pandas as pd

from geosample.core.arguments import one_of
from geosample.evaluation.out_of_fold import OutOfFold
from geosample.folds.fold_warnings import class_warning
from geosample.folds.folds import Folds, rule_of
from geosample.folds.rule import Rule
from geosample.folds.training_polygons import polygon_groups
from geosample.metrics.catalogue import (
    AT_A_THRESHOLD,
    METRICS,
    NEED_PRESENCES,
    PRESENCE_DEFAULTS,
    RATES_OF_A_CLASS,
    Metric,
)
from geosample.metrics.presence_metrics import MIN_PRESENCES, null_auc
from geosample.models.fitted import Fitted
from geosample.models.learner import Learner
from geosample.models.outcomes import Outcomes
from geosample.schemes.vfold import RANDOM

RunKey: TypeAlias = tuple[Hashable, Hashable]  # The names of a model and a scheme.

_OWN = "the model's own"
_FOLDS_CHECKED_FOR_POLYGONS = 10


@dataclass
class EvaluationRun:
    """The data behind an `Evaluation`, from which its tables, notes and plots are derived."""

    folds: Folds
    learner: Learner
    data: pd.DataFrame
    held_out: OutOfFold
    metrics: dict[str, Metric]
    has_background: bool
    fitted: list[Fitted] | None = None
    # A cache of the default interval of each metric.
    shown_intervals: dict[str, tuple[float, float]] = field(default_factory=dict, init=False)

    @property
    def rule(self) -> Rule:
        return rule_of(self.folds)

    @property
    def outcomes(self) -> Outcomes:
        return self.held_out.outcomes

    @property
    def is_presence_background(self) -> bool:
        """Whether the negative class is background, according to the folds or the metrics."""
        is_binary = self.outcomes.classes is not None and len(self.outcomes.classes) == 2
        return is_binary and (self.has_background or list(self.metrics) == PRESENCE_DEFAULTS)

    @cached_property
    def warnings(self) -> list[str]:
        classes, lacking = self.outcomes.classes, None
        if classes is not None:
            lacking = class_warning(self.rule, self.learner.classes[0], classes)
        split = self._splits_polygons() and (
            "Cells of the same polygon are in both the training and the test set, so the scores "
            "are optimistic. Build the folds with group='source'."
        )
        shifted = self.held_out.probe_error and (
            "The pooled scores could not be corrected for the shift between folds, and may be too "
            f"low. {self.held_out.probe_error}"
        )
        texts = [*self.folds.cautions, lacking, split or None, shifted]
        return list(dict.fromkeys(filter(None, texts)))

    def _splits_polygons(self) -> bool:
        # Random folds are meant to show leakage, and folds in time are meant to test known places.
        if self.folds.scheme == RANDOM or self.rule.timeline is not None:
            return False
        polygons = polygon_groups(self.data, self.rule.sites.xy)
        splits = map(self.rule.split, range(min(len(self.rule), _FOLDS_CHECKED_FOR_POLYGONS)))
        return polygons is not None and any(
            np.isin(polygons[test], polygons[train]).any() for train, test in splits
        )

    @cached_property
    def null_auc(self) -> pd.Series:
        """The mean and pooled AUC of distance alone, also if `null_auc` is not a chosen metric."""
        held = self.held_out
        if held.outcomes.to_presence is None:
            held = held.with_presence_distances(self.rule, self.learner.classes[0])
        by_fold = pd.Series([null_auc(held.in_fold(fold)) for fold in range(len(self.rule))])
        return pd.Series({"mean": by_fold.mean(), "pooled": null_auc(held.pooled())})

    @cached_property
    def n_presences(self) -> int:
        """The number of distinct test rows of the positive class."""
        present = self.outcomes.observed == self.outcomes.positive
        return len(np.unique(self.held_out.rows[present & (self.outcomes.row_weights > 0)]))

    @cached_property
    def unsupported(self) -> list[str]:
        """The metrics that are undefined because the data has too few presences."""
        names = self.names_of(NEED_PRESENCES)
        return names if names and self.n_presences < MIN_PRESENCES else []

    @cached_property
    def pooled_scores(self) -> pd.Series:
        return pd.Series(self.score(self.held_out.pooled()), list(self.metrics), dtype=float)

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
                # The RMSE of one row is its absolute error, so a plain mean would be the MAE.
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
        """Like `metric_name`, but the default avoids R² if one fold has an extreme value."""
        name = self.metric_name(metric)
        if metric is None and name in self.names_of(["r2"]) and self.fold_scores[name].min() < -1:
            return next(iter(self.names_of(["rmse", "mae"])), name)
        return name

    def names_of(self, built_in: Iterable[str]) -> list[str]:
        """The names under which the user requested any of these built-in metrics."""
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
        """The threshold of a binary classifier: a number, a rule, or the model's own."""
        o, given = self.outcomes, self.learner.threshold
        if self.held_out.thresholds is not None:
            rule = self.learner.default_threshold if given is None else given
            return rule if isinstance(rule, str) else f"{rule:g}"
        if o.classes is None or len(o.classes) != 2 or o.scores is None:
            return None
        usual = 0.5 if o.has_probabilities else 0
        margins = o.scores[:, o.positive] - usual
        agrees = ((margins > 0) == (o.predicted == o.positive)) | (np.abs(margins) < 1e-6)
        return f"{usual:g}" if agrees.all() else _OWN

    @property
    def at_threshold(self) -> str:
        """The suffix that names the threshold in a label."""
        if (name := self.threshold_name) is None:
            return ""
        return f" at {name} threshold" if name == _OWN else f" at threshold {name}"

    def detected_name(self, label: Any) -> str:
        """How a title names the class `label`."""
        found = self.detected(label)
        is_presence = self.is_presence_background and found == self.outcomes.pos_label
        return "presences against background" if is_presence else str(found)

    def detected(self, label: Any) -> Any:
        """The class named by `label`; by default the positive class."""
        return self.outcomes.against_rest(label, probabilities=False)[2]


def has_fold_means(*runs: EvaluationRun) -> bool:
    """False under leave-one-out, where the score of a single fold is meaningless."""
    return all(run.held_out.n_test.max() > 1 for run in runs)
