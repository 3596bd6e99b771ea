"""The confusion matrix and the accuracy of each class, over all folds together."""

import numpy as np
import pandas as pd

from geosample.evaluation.run import EvaluationRun
from geosample.metrics.catalogue import class_rates


def confusion_matrix(run: EvaluationRun) -> pd.DataFrame:
    outcomes, weights = run.outcomes, run.held_out.row_weights
    if outcomes.classes is None:
        raise ValueError(
            "A regressor has no confusion matrix. Use plot_calibration() or plot_residuals()."
        )
    classes, size = outcomes.classes, len(outcomes.classes)
    counts = np.bincount(outcomes.observed * size + outcomes.predicted, weights, size**2)
    table = pd.DataFrame(
        counts.reshape(size, size), classes.rename("observed"), classes.rename("predicted")
    )
    return table.astype(np.int64) if (weights == 1).all() else table


def class_report(run: EvaluationRun) -> pd.DataFrame:
    matrix = confusion_matrix(run)
    counts = matrix.to_numpy()
    hit, observed, predicted = counts.diagonal(), counts.sum(axis=1), counts.sum(axis=0)
    found = class_rates(hit, observed, predicted)
    columns = {
        "n": observed,
        "producers_accuracy": found["sensitivity"],
        "users_accuracy": found["precision"],
        "f1": found["f1"],
        "unlearned_folds": run.held_out.unlearned_folds,
    }
    return pd.DataFrame(columns, matrix.index.rename("class"))
