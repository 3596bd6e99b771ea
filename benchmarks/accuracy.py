"""How near each way of validating comes to the true error of the map.

    python benchmarks/accuracy.py              # the real landscapes in $GEOSAMPLE_DATA/landscapes
    python benchmarks/accuracy.py --simulated  # needs no data

Each case draws its own sample, fits a model, and scores it by two metrics on up to 3,000 unsampled
places, which gives the truth. The estimates see those places' features but not their target.
Accuracy is judged as the share of wrong classes. Each landscape is judged with constants that were
fitted on the other landscapes. With --csv, an interrupted run can be continued.
"""

import warnings
from collections.abc import Callable, Iterator
from typing import Any

import constants
import numpy as np
import pandas as pd
import sklearn
from landscapes import (
    DESIGNS,
    DOMAIN_POINTS,
    OPTIONS,
    PROBABILITY_DESIGNS,
    SEPARABLE,
    SHAPES,
    SPREAD_DESIGNS,
    Landscape,
    in_rounds,
    print_table,
    read_options,
    run_study,
)
from sklearn import ensemble, linear_model
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import geosample as gs
from geosample.mapping.error.classes import ClassDistribution
from geosample.mapping.error.interval import ErrorInterval
from geosample.mapping.error.quantities import QuantityDistribution

MODELS = ["forest", "boosting", "linear"]
SIZES = [100, 150, 200, 300, 400, 600, 1_000]
OURS = "estimate_map_error"
METHODS = ["random", "kNNDM", OURS]
FRESH = "independent sample"
# The study of coverage needs many cases, so it has only the smaller samples, which are the harder.
_COVERAGE_SIZES = SIZES[:4]


def make_model(name: str, classify: bool) -> Any:
    trees = {"n_estimators": 20, "max_features": 0.5, "random_state": 0}
    if name == "forest":
        kind = ensemble.RandomForestClassifier if classify else ensemble.RandomForestRegressor
        return kind(**trees)
    if name == "boosting":
        kind = (
            ensemble.GradientBoostingClassifier if classify else ensemble.GradientBoostingRegressor
        )
        return kind(learning_rate=0.25, min_samples_leaf=5, **trees)
    kind = linear_model.LogisticRegression if classify else linear_model.Ridge
    return make_pipeline(StandardScaler(), kind())


def fit_model(model: Any, X: pd.DataFrame, y: pd.Series, weights: pd.Series | None) -> Any:
    step = f"{model.steps[-1][0]}__" if hasattr(model, "steps") else ""
    return clone(model).fit(X, y, **{f"{step}sample_weight": weights})


def true_losses(fitted: Any, table: pd.DataFrame, observed: pd.Series, metric: str) -> pd.Series:
    if metric == "brier":
        given = pd.DataFrame(fitted.predict_proba(table), table.index, fitted.classes_)
        misses = given.sub(pd.get_dummies(observed, dtype=float), fill_value=0)
        return (misses**2).sum(axis=1) / (2 if misses.shape[1] == 2 else 1)
    predicted = fitted.predict(table)
    if metric == "accuracy":
        return (observed != predicted).astype(float)
    return (observed - predicted).abs() ** (2 if metric == "rmse" else 1)


def run_case(
    seed: int, study: str, land: Landscape, design: str, *, refit: bool = True
) -> Iterator[dict[str, Any]]:
    """Each method's signed relative error by metric; with `refit`, also for other constants."""
    rng = np.random.default_rng([seed, 1])
    n, name = rng.choice(SIZES if study == "designs" else _COVERAGE_SIZES), rng.choice(MODELS)
    model, features = make_model(name, land.has_classes), land.features
    metrics = ["brier", "accuracy"] if land.has_classes else ["rmse", "mae"]
    sample, unsampled = land.draw(design, n, seed)
    if sample["target"].nunique() == 1:
        raise gs.FoldError("The sample has only one class.")
    unsampled = unsampled.head(DOMAIN_POINTS)
    domain = unsampled[[*features, "geometry"]]
    weight, group = (OPTIONS.get(design, {}).get(key) for key in ("sample_weight", "group"))
    options = {"target": "target", "features": features, "sample_weight": weight, "progress": False}
    knndm = pd.Series(np.nan, metrics)
    if study == "designs":
        folds = gs.spatial_knndm_cv(sample, domain, group=group, random_state=seed)
        knndm = gs.evaluate(model, sample, folds, metrics=metrics, **options).summary()["pooled"]
    fitted = fit_model(model, sample[features], sample["target"], sample.get(weight))
    losses = {
        metric: true_losses(fitted, domain[features], unsampled["target"], metric).to_numpy()
        for metric in metrics
    }
    # An independent random sample with as many places as the training data has sites or polygons.
    n_sites = sample["polygon"].nunique() if "polygon" in sample else sample.geometry.nunique()
    fresh = rng.integers(len(domain), size=(50, n_sites))
    case = {"study": study, "landscape": land.name, "target": land.kind, "design": design}
    case |= {"task": "classes" if land.has_classes else "regression", "model": name, "rows": n}
    changes = constants.FOR_CLASSES if land.has_classes else constants.FOR_NUMBERS
    for candidate, _, variant, errors in constants.recalibrated(
        lambda: gs.estimate_map_error(
            model, sample, domain, metric=metrics[0], group=group, random_state=seed, **options
        ),
        changes if refit else [],
        metrics,
        [None],
    ):
        metric = variant.metric
        power, perfect = 2 if metric == "rmse" else 1, 1 if metric == "accuracy" else 0
        truth = losses[metric].mean() ** (1 / power)
        scores = {"random": variant.random_cv, "kNNDM": knndm[metric]}
        scores[OURS] = variant.estimate(errors.loss.mean(), len(domain))[0]
        yield {
            **case,
            **{"metric": metric, "power": power, "candidate": candidate},
            **{method: abs(score - perfect) / truth - 1 for method, score in scores.items()},
            FRESH: np.abs(losses[metric][fresh].mean(axis=1) ** (1 / power) / truth - 1).mean(),
            **vars(variant.uncertainty(len(domain))),
        }


def kinds_of_case(lands: list[Landscape]) -> dict[str, list[tuple[str, Landscape, str]]]:
    kinds: dict[str, list[tuple[str, Landscape, str]]] = {"classes": [], "numbers": []}
    for land in lands:
        designs = SPREAD_DESIGNS[1:] if land.kind in SHAPES else [*DESIGNS, *OPTIONS]
        repeats = 2 if land.kind == "original" else 1
        task = "classes" if land.has_classes else "numbers"
        kinds[task] += [("designs", land, design) for design in designs] * repeats
    kinds["coverage"] = [
        ("coverage", land, design)
        for land in lands
        if land.has_classes or land.kind in SHAPES
        for design in PROBABILITY_DESIGNS
    ]
    kinds["separable"] = [
        ("coverage", target, design)
        for land in lands
        if land.kind == "original"
        for target in land.separable_targets()
        for design in PROBABILITY_DESIGNS
    ]
    return kinds


def with_interval(cases: pd.DataFrame, interval: ErrorInterval) -> pd.DataFrame:
    factors = interval.factors(constants.uncertainty_of(cases))
    low, high = (1 + cases[OURS].to_numpy()) * factors ** (1 / cases["power"].to_numpy())
    return cases.assign(covered=(low <= 1) & (high >= 1), width=high - low)


def with_own_intervals(cases: pd.DataFrame) -> pd.DataFrame:
    kinds = {"regression": QuantityDistribution, "classes": ClassDistribution}
    parts = cases.groupby("task")
    return pd.concat(with_interval(part, kinds[task].error_interval) for task, part in parts)


def leave_each_landscape_out(cases: pd.DataFrame) -> Iterator[pd.DataFrame]:
    for _, candidates in cases.groupby("task"):
        chosen = constants.best_elsewhere(candidates, candidates[OURS].abs())
        for name, own in chosen.groupby("landscape"):
            is_alike = candidates["candidate"] == own["candidate"].iloc[0]
            others = candidates[is_alike & (candidates["landscape"] != name)]
            yield with_interval(own, constants.fit_interval(others))


def summarise(cases: pd.DataFrame) -> dict[str, str]:
    misses = cases[[*METHODS, FRESH]].abs().mean()
    return {
        "cases": str(cases["seed"].nunique()),
        **{name: f"{miss:.1%}" for name, miss in misses.items()},
        "ratio to kNNDM": f"{misses[OURS] / misses['kNNDM']:.2f}",
        "bias": f"{cases[OURS].mean():+.0%}",
        "coverage": f"{cases['covered'].mean():.0%}",
        "width": f"{cases['width'].median():.0%}",
    }


def beside_random_folds(cases: pd.DataFrame) -> dict[str, str]:
    return {
        "cases": str(cases["seed"].nunique()),
        **{name: f"{cases[name].abs().mean():.1%}" for name in ("random", OURS)},
        "bias of random": f"{cases['random'].mean():+.1%}",
        "bias": f"{cases[OURS].mean():+.1%}",
        "coverage": f"{cases['covered'].mean():.0%}",
        "width": f"{cases['width'].median():.0%}",
    }


def print_by(cases: pd.DataFrame, columns: list[str], row: Callable[..., dict[str, str]]) -> None:
    parts = cases.groupby(columns)
    print_table(", ".join(columns), {", ".join(map(str, key)): row(part) for key, part in parts})


def print_designs(designs: pd.DataFrame, tables: list[str]) -> None:
    """A table by task, and one for each of `tables`, whose words name the columns to group by."""
    for task, part in designs.groupby("task"):
        misses = part[[OURS, "kNNDM"]].abs().groupby(part["seed"]).mean().to_numpy()
        draws = np.random.default_rng(0).integers(len(misses), size=(2_000, len(misses)))
        ours, knndm = misses[draws].mean(axis=1).T
        low, high = np.quantile(ours / knndm, [0.025, 0.975])
        print(f"95% bootstrap interval of the ratio, {task}: {low:.2f} to {high:.2f}.\n")
    is_spread = designs["design"].isin(SPREAD_DESIGNS)
    designs = designs.assign(sample=np.where(is_spread, "single points", "other"))
    for columns in ["task", *tables]:
        print_by(designs, columns.split(), summarise)


def report(candidates: pd.DataFrame) -> None:
    print("Mean absolute relative error in the estimate, with each landscape left out:\n")
    cases = pd.concat(leave_each_landscape_out(candidates)).sort_index()
    tables = ["task sample", "task target", "task design", "landscape", "metric", "model", "rows"]
    print_designs(cases[cases["study"] == "designs"], tables)
    print("On probability samples:\n")
    probability = cases[cases["design"].isin(PROBABILITY_DESIGNS)]
    shape = probability["target"].where(
        probability["target"].isin([*SHAPES, SEPARABLE]), probability["task"]
    )
    probability = probability.assign(target=shape)
    print_by(probability, ["target", "design"], beside_random_folds)
    print_by(probability, ["metric", "target", "design"], beside_random_folds)
    print("With the package's own constants, which were fitted on these landscapes:\n")
    own = candidates[candidates["candidate"] == constants.IN_PACKAGE]
    print_by(with_own_intervals(own).query("study == 'designs'"), ["task"], summarise)
    for task, part in own.groupby("task"):
        print(f"Fitted on all landscapes, {task}: `{constants.fit_interval(part)}`\n")


def main() -> None:
    options, lands = read_options(__doc__, classes=1440, numbers=585, coverage=2190, separable=486)
    sklearn.set_config(skip_parameter_validation=True)
    warnings.simplefilter("ignore", UserWarning)  # About rare classes that lie in one fold.
    cases = [
        case
        for at, (name, kinds) in enumerate(kinds_of_case(lands).items(), 1)
        for case in in_rounds(kinds, getattr(options, name), options.seed + 1_000_000 * at)
    ]
    report(run_study(cases, run_case, options.csv))


if __name__ == "__main__":
    main()
