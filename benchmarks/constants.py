"""The error model's constants, chosen again for each landscape from the other landscapes alone."""

import copy
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import fields, replace
from typing import Any
from unittest import mock

import numpy as np
import pandas as pd
from scipy.optimize import minimize

from geosample.mapping.error import classes, classifier
from geosample.mapping.error.classes import ClassDistribution
from geosample.mapping.error.holdouts import CalibrationRows
from geosample.mapping.error.interval import ErrorInterval, Uncertainty
from geosample.mapping.error.losses import LOSSES
from geosample.mapping.error.model import ErrorModel, PlaceErrors
from geosample.mapping.error.quantities import QuantityDistribution

# The candidates are the package's constants, and each of these changes by itself.
IN_PACKAGE = "package"
Changes = list[tuple[Any, str, Any]]
_SPREAD = [(QuantityDistribution, "spread_prior", value) for value in (0.035, 0.14)]
_RATIO = [(CalibrationRows, "halfway_errors", value) for value in (2.5, 10)]
FOR_NUMBERS = _SPREAD + _RATIO
FOR_CELLS = _SPREAD + [(QuantityDistribution, "conformal_prior_rows", n) for n in (100, 900)]
# The variances of the classifier's kernel halved or doubled, or all its priors narrower.
_CLASSIFIER_PRIORS = [
    {
        name: (median * (1 if "range" in name else size), deviation * width)
        for name, (median, deviation) in classifier._PRIORS.items()
    }
    for size, width in [(0.5, 1), (2, 1), (1, 0.5)]
]
_REFITS = [
    *((classifier, "_PRIORS", priors) for priors in _CLASSIFIER_PRIORS),
    *((classifier, "_CLASSIFIED_ROWS", n) for n in (150, 500)),
]
FOR_CLASSES = [
    *((ClassDistribution, "kriging_prior", (centre, 0.7)) for centre in (2.2, 3.2)),
    *((ClassDistribution, "model_prior", (centre, 0.5)) for centre in (0.2, 1.0)),
    *((ClassDistribution, "classifier_weight", weight) for weight in (0, 0.3, 0.9)),
    *((classes, "_LARGEST_CLASSIFIER_RATIO", ratio) for ratio in (1.0, 1.5)),
    *((classes, "_CLEAR_SKILL", skill) for skill in (0.15, 0.5)),
    *((classifier, "_SMALL_TO_LARGE", sizes) for sizes in [(150, 500), (600, 2_000)]),
    *_REFITS,
    *_RATIO,
]
_NORMAL = {"deviations": 1.645, "kriging_weight": 1.0}
_INTERVAL_STARTS = {
    "regression": _NORMAL | {"uneven_deviations": 1.0, "tail_weight": 5.0},
    "classes": _NORMAL,
}
# Skewed numbers are covered less often than others. This level keeps them above 85%.
_FITTED_LEVELS = {"regression": 0.92, "classes": 0.9}


def recalibrated(
    call: Callable[[], Any], changes: Changes, metrics: list[str], levels: list[Any]
) -> Iterator[tuple[str, float | None, ErrorModel, PlaceErrors]]:
    """The error model of `call` for each candidate, metric and level, without fitting again."""
    with ExitStack() as stack:
        calibrate, predict = (
            stack.enter_context(
                mock.patch.object(
                    ErrorModel, name, autospec=True, side_effect=getattr(ErrorModel, name)
                )
            )
            for name in ("_calibrate", "predict")
        )
        call()
    predict.assert_called_once()
    model, chunk, predictions = predict.call_args.args
    posterior = model._posterior(chunk)
    model._posterior = lambda _: posterior
    for change in [None, *changes]:
        base = copy.copy(model)
        if change in _REFITS and model._small_sample:
            base._small_sample = replace(model._small_sample)  # Without its cached probabilities.
        for metric in metrics:
            for level in levels:
                variant = copy.copy(base)
                variant.metric, variant.loss = metric, LOSSES[metric]
                with mock.patch.object(*change) if change else ExitStack():
                    variant._calibrate(*calibrate.call_args.args[1:-1], level)
                name = f"{change[1]}={change[2]}" if change else IN_PACKAGE
                yield name, level, variant, variant.predict(chunk, predictions)


def best_elsewhere(cases: pd.DataFrame, cost: pd.Series) -> pd.DataFrame:
    """Each landscape's rows under the candidate with the least mean `cost` on all the others."""
    parts = []
    for name, own in cases.groupby("landscape", sort=False):
        others = cases["landscape"] != name
        best = cost[others].groupby(cases["candidate"]).mean().idxmin()
        parts.append(own[own["candidate"] == best])
    return pd.concat(parts).sort_index()


def uncertainty_of(cases: pd.DataFrame) -> Uncertainty:
    return Uncertainty(*(cases[field.name].to_numpy() for field in fields(Uncertainty)))


def fit_interval(cases: pd.DataFrame) -> ErrorInterval:
    """The constants with the best interval score for the logarithm of the error."""
    parts, power = uncertainty_of(cases), cases["power"].to_numpy()
    truth = -np.log1p(cases["estimate_map_error"].to_numpy().clip(-0.99))
    task = cases["task"].iloc[0]
    start, penalty = _INTERVAL_STARTS[task], 2 / (1 - _FITTED_LEVELS[task])

    def interval(values: np.ndarray) -> ErrorInterval:
        return ErrorInterval(**dict(zip(start, np.abs(values).tolist(), strict=True)))

    def score(values: np.ndarray) -> float:
        low, high = np.log(interval(values).factors(parts)) / power
        return np.mean(high - low + penalty * np.abs(truth - truth.clip(low, high)))

    return interval(minimize(score, list(start.values()), method="Nelder-Mead").x.round(3))
