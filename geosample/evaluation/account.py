"""What a cross-validation tells a reviewer."""

import sys
from collections.abc import Hashable, Mapping

import numpy as np
import pandas as pd

from geosample.core.errors import count, in_prose
from geosample.core.result import Account, number
from geosample.evaluation import notes
from geosample.evaluation.learner import Learner
from geosample.evaluation.run import Run, main_score
from geosample.folds.folds import folds_in_prose

_LONGEST_REPR = 120


def describe_model(learner: Learner) -> str:
    """The start of a sentence: which model learned what from which features."""
    final = model = learner.model
    while hasattr(final, "steps"):
        final = final.steps[-1][1]
    if not hasattr(final, "fit"):
        name = f"A model built by the function {getattr(final, '__name__', type(final).__name__)}"
    else:
        shown, library = " ".join(repr(final).split()), type(final).__module__.partition(".")[0]
        name = (
            shown if len(shown) <= _LONGEST_REPR and " at 0x" not in shown else type(final).__name__
        )
        if library != "sklearn" and (release := getattr(sys.modules[library], "__version__", "")):
            name += f" from {library} {release}"
        name += "" if final is model else ", after a pipeline's preprocessing,"
    features = f"{count(len(learner.features), 'feature')} ({in_prose(learner.features)})"
    weighted = "" if learner.weights is None else ", with weighted rows"
    return f"{name} predicted {learner.target} from {features}{weighted}"


def of_runs(runs: Mapping[tuple[Hashable, Hashable], Run]) -> Account:
    """For runs by model and scheme."""
    column, account = main_score(*runs.values()), Account()
    n_models = len({model for model, _ in runs})
    for (model, _), run in runs.items():
        labels = [run.metric_label(name) for name in run.metrics]
        scores = (
            f"{label} {_score(row, column)}"
            for label, (_, row) in zip(labels, run.summary().iterrows(), strict=True)
        )
        whose = f"{run.learner.target}{f' by {model}' if n_models > 1 else ''}"
        how = "Pooled" if column == "pooled" else "Mean ± standard error"
        positive = run.outcomes.pos_label
        method = [
            f"{describe_model(run.learner)}.",
            f"Held-out predictions were scored by {in_prose(labels)}"
            + ("." if positive is None else f", with {positive} as the positive class."),
        ]
        baselines = [f"{note}." for note in notes.baselines(run)]
        quality = " ".join(
            [
                f"{how} for {whose} over {folds_in_prose(run.folds)}: {', '.join(scores)}.",
                *baselines,
            ]
        )
        account += run.folds._account() + Account([quality], method, run.cautions)
    reach = (
        "A cross-validated score describes predictions made as far from the training rows as the "
        "test rows were, in conditions that the sample holds."
    )
    return account + Account(limits=[reach])


def _score(row: pd.Series, column: str) -> str:
    if np.isnan(row[column]):
        return "undefined"
    shown = number(row[column], 3)
    if column != "mean" or not np.isfinite(row["std_err"]):
        return shown
    like_mean = ".2g" if "e" in shown else f",.{len(shown.partition('.')[2])}f"
    return f"{shown} ± {row['std_err']:{like_mean}}"
