"""Fitting and predicting the folds of one model under one scheme."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from geosample.core.arrays import Array
from geosample.core.errors import FoldError
from geosample.diagnostics.auc import roc_auc
from geosample.evaluation import prior_shift
from geosample.evaluation.out_of_fold import OutOfFold
from geosample.folds.alignment import check_same_rows
from geosample.folds.design import has_presences
from geosample.folds.folds import Folds, rule_of
from geosample.folds.rule import Rule
from geosample.metrics import catalogue
from geosample.metrics.custom_metrics import needs_model
from geosample.models.fitted import Fitted
from geosample.models.learner import Learner
from geosample.models.outcomes import Outcomes, Predictions
from geosample.models.selected_rows import refuse_selected
from geosample.models.thresholds import PRESENCE_THRESHOLD, tenth_percentile


def make_learner(
    model: Any, data: Any, schemes: list[Folds], metrics: dict[str, Any] | None, **options: Any
) -> Learner:
    """A learner whose rows match the folds, with the default threshold for presences if needed."""
    rules = [rule_of(folds) for folds in schemes]
    # Learning the threshold takes five more fits per fold, so it is skipped if no score uses it.
    if any(map(has_presences, schemes)) and (not metrics or catalogue.uses_threshold(metrics)):
        options["default_threshold"] = PRESENCE_THRESHOLD
    if isinstance(data, pd.DataFrame):  # Learner has the error for other types.
        for rule in rules:
            check_same_rows(rule.sites, data, "data")
    return Learner(model, data, schemes=schemes, **options)


@dataclass
class FoldResult:
    """`class_totals` has the training weight of each class."""

    test: Array
    outcomes: Outcomes
    n_train: int
    fitted: Fitted | None
    threshold: float | None
    on_model: dict[str, float] = field(default_factory=dict)
    class_totals: Array | None = None
    probes: Predictions | FoldError | None = None


@dataclass
class FoldJob:
    """One model under one scheme. Prior shift is only measured if `is_pooled`."""

    learner: Learner
    rule: Rule
    metrics: dict[str, Any] | None
    keep_models: bool = False
    has_background: bool = False
    is_pooled: bool = True
    is_selecting: bool = False

    def fit(self, fold: int) -> FoldResult:
        learner, (train, test) = self.learner, self.rule.split(fold)
        fitted = learner.fit(train, f"fold {fold}")
        if not self.is_selecting:
            refuse_selected(fitted.estimator, learner, self.rule.sites.xy, train, test)
        given = (self.metrics or {}).values()
        outcomes = learner.test(fitted, test, f"fold {fold}", decision=any(map(callable, given)))
        if self._needs(outcomes, "training_auc") or self._needs(outcomes, "training_p10"):
            training = learner.test(fitted, train, "its training rows")
            auc = roc_auc(*training.presence_scores, training.weights)
            outcomes = replace(
                outcomes,
                training_auc=np.full(len(test), auc),
                training_p10=np.full(len(test), tenth_percentile(training)),
            )
        kept = fitted if self.keep_models else None
        result = FoldResult(test, outcomes, len(train), kept, fitted.threshold)
        if fold == 0 or any(map(needs_model, given)):
            for name, metric in catalogue.choose_metrics(self.metrics, outcomes).items():
                if metric.on_model is not None:
                    estimator, X = fitted.with_own_labels, learner.table(test)
                    result.on_model[name] = metric.on_model(estimator, X, outcomes)
                elif fold == 0 and not metric.reads:
                    metric.score(outcomes)  # If a metric fails, stop before the other fits.
        if fitted.classes is not None:
            weights = None if learner.weights is None else learner.weights[train]
            codes = learner.classes[0][train]
            result.class_totals = np.bincount(codes, weights, len(fitted.classes))
            if self.is_pooled and len(self.rule) > 1:
                result.probes = self._predict_probes(fitted, fold)
        return result

    def combine(self, results: list[FoldResult]) -> OutOfFold:
        held = OutOfFold(
            [result.test for result in results],
            Outcomes.join([result.outcomes for result in results]),
            np.array([result.n_train for result in results]),
            pd.DataFrame([result.on_model for result in results]),
        )
        if self._needs(held.outcomes, "to_presence"):
            held = held.with_presence_distances(self.rule, self.learner.classes[0])
        if results[0].class_totals is not None:
            held.unlearned_folds = np.sum([result.class_totals == 0 for result in results], axis=0)
        if results[0].threshold is not None:
            held.thresholds = np.array([result.threshold for result in results])
        probes = [result.probes for result in results if isinstance(result.probes, Predictions)]
        if len(probes) == len(results):
            held.outcomes = prior_shift.without_shift(held, probes)
        errors = (str(result.probes) for result in results if isinstance(result.probes, FoldError))
        held.probe_error = next(errors, None)
        return held

    def _needs(self, outcomes: Outcomes, name: str) -> bool:
        """Whether a metric reads this optional field of the outcomes."""
        defaults = catalogue.PRESENCE_DEFAULTS if self.has_background else []
        given = self.metrics.values() if self.metrics else defaults
        return any(
            metric.reads == name and key in given and not metric.unmet_need(outcomes)
            for key, metric in catalogue.METRICS.items()
        )

    @cached_property
    def _probes(self) -> pd.DataFrame:
        return prior_shift.probe_rows(self.learner.X, len(self.rule))

    def _predict_probes(self, fitted: Fitted, fold: int) -> Predictions | FoldError:
        try:
            with self.learner.naming_failure(f"on new combinations of features in fold {fold}"):
                return fitted.predict(self._probes.copy())
        except FoldError as error:
            return error
