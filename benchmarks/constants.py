"""The error model's constants, chosen anew for each landscape from the other landscapes alone."""

import copy
import itertools
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import Any
from unittest import mock

import numpy as np
import pandas as pd
from scipy.optimize import minimize

from geosample.mapping.error.classes import ClassDistribution
from geosample.mapping.error.interval import ErrorInterval
from geosample.mapping.error.model import ErrorModel, PlaceErrors
from geosample.mapping.error.quantities import QuantityDistribution

# The middle value of each is the one in the package.
_SPREAD = {"spread_prior": [0.035, 0.07, 0.14]}
FOR_NUMBERS = _SPREAD | {"ratio_prior": [0.03, 0.06, 0.12]}
FOR_CELL_INTERVALS = _SPREAD | {"conformal_prior_rows": [100, 300, 900]}
FOR_CLASSES = {
    "kriging_prior": [(1.0, 3.0), (1.0, 10.0), (1.0, 30.0)],
    "model_prior": [(0.1, 30.0), (0.2, 30.0), (0.3, 30.0)],
}
IN_PACKAGE = 4  # The position of the package's constants among the nine candidates.


def with_candidates(
    call: Callable[[], Any], grid: dict[str, list[Any]], level: float | None = None
) -> tuple[Any, Iterator[tuple[ErrorModel, PlaceErrors]]]:
    """The result of `call`, and its error model under each candidate, without fitting again."""
    kind = ClassDistribution if grid is FOR_CLASSES else QuantityDistribution
    with ExitStack() as stack:
        built, asked = (
            stack.enter_context(
                mock.patch.object(owner, name, autospec=True, side_effect=getattr(owner, name))
            )
            for owner, name in [(kind, "__init__"), (ErrorModel, "predict")]
        )
        result = call()
    asked.assert_called_once()
    (_, *given, held), (model, chunk, predictions) = built.call_args.args, asked.call_args.args
    posterior = model._posterior(model._scaling.features(chunk.table), chunk.xy)

    def variants() -> Iterator[tuple[ErrorModel, PlaceErrors]]:
        for values in itertools.product(*grid.values()):
            candidate = type("Candidate", (kind,), dict(zip(grid, values, strict=True)))
            variant = copy.copy(model)
            variant._distribution = candidate(*given, held)
            variant._posterior = lambda *_: posterior
            variant._measure_sampling(held)
            if level is not None:
                variant._deviations = variant._distribution.conformal_deviations(held, level)
            yield variant, variant.predict(chunk, predictions)

    return result, variants()


def best_elsewhere(cases: pd.DataFrame, cost: pd.Series) -> pd.DataFrame:
    """Each landscape's rows under the candidate with the least mean `cost` on all the others."""
    parts = []
    for name, own in cases.groupby("landscape", sort=False):
        others = cases["landscape"] != name
        best = cost[others].groupby(cases["candidate"]).mean().idxmin()
        parts.append(own[own["candidate"] == best])
    return pd.concat(parts).sort_index()


def fit_interval(cases: pd.DataFrame, *, is_skewed: bool) -> ErrorInterval:
    """The constants with the best interval score for the logarithm of the error."""
    columns = ["sampling", "kriging", "power", "estimate_map_error"]
    sampling, kriging, power, miss = cases[columns].to_numpy().T
    truth = -np.log1p(miss.clip(-0.99))

    def interval(constants: np.ndarray) -> ErrorInterval:
        weight, below, above = np.abs(constants)
        return ErrorInterval(weight, below, above if is_skewed else below)

    def score(constants: np.ndarray) -> float:
        low, high = np.log(interval(constants).factors(sampling, kriging)) / power
        return np.mean(high - low + 20 * np.abs(truth - truth.clip(low, high)))

    return interval(minimize(score, [1.0, 1.645, 1.645], method="Nelder-Mead").x)
