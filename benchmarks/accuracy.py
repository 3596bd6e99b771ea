"""How near each way of validating comes to the true error of the map.

    python benchmarks/accuracy.py              # the real landscapes in $GEOSAMPLE_DATA/landscapes
    python benchmarks/accuracy.py --simulated  # needs no data

Each case draws its own sample, fits a model, and scores it on up to 3,000 unsampled places, which
is the truth. The estimates see those places' features but not their target. Schemes have their
default options and pooled scores. Accuracy is judged as the share of wrong classes. Each landscape
is judged with constants that were fitted on the other landscapes.
"""

import time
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
    SHAPES,
    SPREAD_DESIGNS,
    Landscape,
    print_table,
    read_options,
)
from sklearn import ensemble, linear_model, metrics
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from tqdm import tqdm

import geosample as gs
from geosample.mapping.error.classes import ClassDistribution
from geosample.mapping.error.interval import ErrorInterval
from geosample.mapping.error.quantities import QuantityDistribution

MODELS = ["forest", "boosting", "linear"]
SIZES = [100, 150, 200, 300, 400]
OURS = "estimate_map_error"
METHODS = ["random", "kNNDM", OURS]
_SHAPE_REPEATS = 8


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


def true_score(fitted: Any, table: pd.DataFrame, observed: pd.Series, metric: str) -> float:
    if metric == "brier":
        given = pd.DataFrame(fitted.predict_proba(table), table.index, fitted.classes_)
        misses = given.sub(pd.get_dummies(observed, dtype=float), fill_value=0)
        return (misses**2).sum(axis=1).mean() / (2 if misses.shape[1] == 2 else 1)
    score = {
        "rmse": metrics.root_mean_squared_error,
        "mae": metrics.mean_absolute_error,
        "accuracy": metrics.accuracy_score,
    }[metric]
    return score(observed, fitted.predict(table))


def run_case(
    land: Landscape, design: str, model_name: str, metric: str, n: int, seed: int, *, knndm: bool
) -> Iterator[dict[str, float]]:
    """Each method's signed relative error, once for each candidate set of constants."""
    model, features = make_model(model_name, land.has_classes), land.features
    sample, unsampled = land.draw(design, n, seed)
    unsampled = unsampled.head(DOMAIN_POINTS)
    domain = unsampled[[*features, "geometry"]]
    weight, group = (OPTIONS.get(design, {}).get(name) for name in ("sample_weight", "group"))
    options = {"target": "target", "features": features, "sample_weight": weight, "progress": False}
    error, variants = constants.with_candidates(
        lambda: gs.estimate_map_error(
            model, sample, domain, metric=metric, group=group, random_state=seed, **options
        ),
        constants.FOR_CLASSES if land.has_classes else constants.FOR_NUMBERS,
    )
    scores = {"random": error.random_cv, "kNNDM": np.nan}
    if knndm:
        folds = gs.spatial_knndm_cv(sample, domain, group=group, random_state=seed)
        summary = gs.evaluate(model, sample, folds, metrics=metric, **options).summary()
        scores["kNNDM"] = summary["pooled"].item()
    fitted = fit_model(model, sample[features], sample["target"], sample.get(weight))
    truth = true_score(fitted, domain[features], unsampled["target"], metric)
    perfect = 1 if metric == "accuracy" else 0
    for candidate, (variant, errors) in enumerate(variants):
        scores[OURS] = variant.estimate(errors.loss.mean(), len(domain))[0]
        misses = {name: (score - perfect) / (truth - perfect) - 1 for name, score in scores.items()}
        sampling, kriging = variant.variances(len(domain))
        yield misses | {"candidate": candidate, "sampling": sampling, "kriging": kriging}


def plan_cases(lands: list[Landscape]) -> Iterator[tuple[str, Landscape, str, str]]:
    """The study, target, design and metric of each case."""
    rng = np.random.default_rng(0)
    for land in lands:
        metrics = ["brier", "accuracy"] if land.has_classes else ["rmse", "mae"]
        designs = SPREAD_DESIGNS[1:] if land.kind in SHAPES else [*DESIGNS, *OPTIONS]
        for design in designs:
            # Targets of classes are fewer, so they are drawn twice as often.
            for _ in range((1 + land.has_classes) * (1 + (land.kind == "original"))):
                yield "designs", land, design, metrics[rng.integers(2)]
        if land.kind in SHAPES:  # The RMSE is the harder metric on these.
            for design in PROBABILITY_DESIGNS * _SHAPE_REPEATS:
                yield "shapes", land, design, "rmse"


def run_cases(lands: list[Landscape], first_seed: int, repeats: int) -> Iterator[dict[str, Any]]:
    cases = list(plan_cases(lands)) * repeats
    for seed, (study, land, design, metric) in enumerate(tqdm(cases, disable=None), first_seed):
        n, model = SIZES[seed % len(SIZES)], MODELS[seed % len(MODELS)]
        case = {"study": study, "landscape": land.name, "target": land.kind, "design": design}
        case |= {"task": "classes" if land.has_classes else "regression", "model": model}
        case |= {"metric": metric, "power": 2 if metric == "rmse" else 1, "rows": n, "seed": seed}
        try:
            for row in run_case(land, design, model, metric, n, seed, knndm=study == "designs"):
                yield case | row
        except gs.FoldError as error:
            print(f"Skipping {case}: {error}\n")


def with_interval(cases: pd.DataFrame, interval: ErrorInterval) -> pd.DataFrame:
    factors = interval.factors(cases["sampling"].to_numpy(), cases["kriging"].to_numpy())
    low, high = (1 + cases[OURS].to_numpy()) * factors ** (1 / cases["power"].to_numpy())
    return cases.assign(covered=(low <= 1) & (high >= 1), width=high - low)


def leave_each_landscape_out(cases: pd.DataFrame) -> Iterator[pd.DataFrame]:
    for task, candidates in cases.groupby("task"):
        chosen = constants.best_elsewhere(candidates, candidates[OURS].abs())
        for name, own in chosen.groupby("landscape"):
            is_alike = candidates["candidate"] == own["candidate"].iloc[0]
            others = candidates[is_alike & (candidates["landscape"] != name)]
            yield with_interval(own, constants.fit_interval(others, is_skewed=task != "classes"))


def summarise(cases: pd.DataFrame) -> dict[str, str]:
    misses = cases[METHODS].abs().mean()
    return {
        "cases": str(len(cases)),
        **{name: f"{miss:.1%}" for name, miss in misses.items()},
        "ratio to kNNDM": f"{misses[OURS] / misses['kNNDM']:.2f}",
        "bias": f"{cases[OURS].mean():+.0%}",
        "coverage": f"{cases['covered'].mean():.0%}",
        "width": f"{cases['width'].median():.0%}",
    }


def beside_random_folds(cases: pd.DataFrame) -> dict[str, str]:
    return {
        "cases": str(len(cases)),
        **{name: f"{cases[name].abs().mean():.1%}" for name in ("random", OURS)},
        "bias of random": f"{cases['random'].mean():+.1%}",
        "bias": f"{cases[OURS].mean():+.1%}",
        "coverage": f"{cases['covered'].mean():.0%}",
    }


def print_by(cases: pd.DataFrame, columns: list[str], row: Callable[..., dict[str, str]]) -> None:
    parts = cases.groupby(columns, sort=False)
    print_table(", ".join(columns), {", ".join(map(str, key)): row(part) for key, part in parts})


def report(candidates: pd.DataFrame) -> None:
    print("Mean absolute relative error in the estimate, with each landscape left out:\n")
    cases = pd.concat(leave_each_landscape_out(candidates)).sort_index()
    designs = cases[cases["study"] == "designs"]
    for task, part in designs.groupby("task"):
        draws = np.random.default_rng(0).integers(len(part), size=(2_000, len(part)))
        ours, knndm = (part[name].abs().to_numpy()[draws].mean(axis=1) for name in (OURS, "kNNDM"))
        low, high = np.quantile(ours / knndm, [0.025, 0.975])
        print(f"95% bootstrap interval of the ratio, {task}: {low:.2f} to {high:.2f}.\n")
    for columns in ["task", "task target", "task design", "landscape", "metric", "model", "rows"]:
        print_by(designs, columns.split(), summarise)
    print("On probability samples:\n")
    probability = cases[cases["design"].isin(PROBABILITY_DESIGNS)]
    print_by(probability, ["task", "target", "design"], beside_random_folds)
    print("With the package's own constants, which were fitted on these landscapes:\n")
    own = candidates[candidates["candidate"] == constants.IN_PACKAGE].query("study == 'designs'")
    kinds = {"regression": QuantityDistribution, "classes": ClassDistribution}
    parts = [with_interval(part, kinds[task].error_interval) for task, part in own.groupby("task")]
    print_by(pd.concat(parts), ["task"], summarise)


def main() -> None:
    (options, lands), start = read_options(__doc__, repeats=1), time.process_time()
    sklearn.set_config(skip_parameter_validation=True)
    warnings.simplefilter("ignore", UserWarning)  # Of rare classes that a fold takes whole.
    cases = pd.DataFrame(run_cases(lands, options.seed, options.repeats))
    if options.csv:
        cases.to_csv(options.csv, index=False)
    report(cases)
    print(f"{cases['seed'].nunique()} cases in {(time.process_time() - start) / 60:.0f} minutes.")


if __name__ == "__main__":
    main()
