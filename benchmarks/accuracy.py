"""How near each way of validating comes to the true error of the map.

    python benchmarks/accuracy.py              # the real landscapes in $GEOSAMPLE_DATA/landscapes
    python benchmarks/accuracy.py --simulated  # needs no data

Each case draws its own sample, fits a model, and scores it on up to 3,000 unsampled places, which
is the truth. The estimates see those places' features but not their target. Schemes have their
default options and pooled scores. Accuracy is judged as the share of wrong classes.
"""

import itertools
import time
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import sklearn
from landscapes import DESIGNS, DOMAIN_POINTS, Landscape, print_table, read_options
from sklearn import ensemble, linear_model, metrics
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from tqdm import tqdm

import geosample as gs

MODELS = ["forest", "boosting", "linear"]
SIZES = [100, 150, 200, 300, 400, 600, 1_000]
OURS = "estimate_map_error"
METHODS = ["random", "kNNDM", OURS]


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
    land: Landscape, design: str, model_name: str, metric: str, n: int, seed: int
) -> dict[str, float]:
    """Each method's signed relative error, and whether the interval holds the truth."""
    model, features = make_model(model_name, land.has_classes), land.features
    sample, unsampled = land.draw(design, n, seed)
    unsampled = unsampled.head(DOMAIN_POINTS)
    domain = unsampled[[*features, "geometry"]]
    options = {"target": "target", "features": features, "progress": False}
    folds = gs.spatial_knndm_cv(sample, domain, random_state=seed)
    knndm = gs.evaluate(model, sample, folds, metrics=metric, **options).summary()["pooled"].item()
    error = gs.estimate_map_error(
        model, sample, domain, metric=metric, random_state=seed, **options
    )
    scores = {"random": error.random_cv, "kNNDM": knndm, OURS: error.estimate}
    fitted = clone(model).fit(sample[features], sample["target"])
    truth = true_score(fitted, domain[features], unsampled["target"], metric)
    perfect = 1 if metric == "accuracy" else 0
    low, high = error.interval
    return {
        **{name: (score - perfect) / (truth - perfect) - 1 for name, score in scores.items()},
        "covered": low <= truth <= high,
        "width": (high - low) / abs(truth - perfect),
    }


def run_cases(lands: list[Landscape], first_seed: int, repeats: int) -> Iterator[dict[str, Any]]:
    # Landscapes of classes are fewer, so each is drawn twice as often.
    cases = [
        (land, *choice)
        for land in lands
        for choice in itertools.product(
            DESIGNS, MODELS, ["brier", "accuracy"] * 2 if land.has_classes else ["rmse", "mae"]
        )
    ] * repeats
    for seed, (land, design, model, metric) in enumerate(tqdm(cases, disable=None), first_seed):
        n = SIZES[seed % len(SIZES)]
        case = {"landscape": land.name, "design": design, "model": model, "metric": metric}
        case |= {"task": "classes" if land.has_classes else "regression", "rows": n}
        try:
            yield case | run_case(land, design, model, metric, n, seed)
        except gs.FoldError as error:
            print(f"Skipping seed {seed}, {case}: {error}\n")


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


def report(cases: pd.DataFrame) -> None:
    print("Mean absolute relative error in the estimate of the map's error:\n")
    tasks = dict(list(cases.groupby("task", sort=False))) | {"all": cases}
    print_table("task", {task: summarise(part) for task, part in tasks.items()})
    for task, part in tasks.items():
        draws = np.random.default_rng(0).integers(len(part), size=(2_000, len(part)))
        ours, knndm = (part[name].abs().to_numpy()[draws].mean(axis=1) for name in (OURS, "kNNDM"))
        low, high = np.quantile(ours / knndm, [0.025, 0.975])
        print(f"95% bootstrap interval of the ratio, {task}: {low:.2f} to {high:.2f}.\n")
    for columns in [["task", "design"], ["landscape"], ["metric"], ["model"], ["rows"]]:
        parts = cases.groupby(columns, sort=columns != ["task", "design"])
        rows = {", ".join(map(str, key)): summarise(part) for key, part in parts}
        print_table(", ".join(columns), rows)


def main() -> None:
    (options, lands), start = read_options(__doc__, repeats=2), time.process_time()
    sklearn.set_config(skip_parameter_validation=True)
    warnings.simplefilter("ignore", UserWarning)  # Of rare classes that a fold takes whole.
    cases = pd.DataFrame(run_cases(lands, options.seed, options.repeats))
    if options.csv:
        cases.to_csv(options.csv, index=False)
    report(cases)
    print(f"{len(cases)} cases in {(time.process_time() - start) / 60:.0f} minutes.")


if __name__ == "__main__":
    main()
