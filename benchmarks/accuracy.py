"""How near each way of validating comes to the true error of the map.

    python benchmarks/accuracy.py            # the full run
    python benchmarks/accuracy.py --every 7  # a seventh of the cases

Each case draws its own sample, fits a model, and scores it on 3,000 unsampled places, which is the
truth. The estimates see those places' features but not their target. Schemes have ten folds, their
default options, and pooled scores. Accuracy is judged as the share of wrong classes.
"""

import argparse
import itertools
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
from scipy.spatial import KDTree
from sklearn import ensemble, linear_model, metrics, neighbors
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from tqdm import tqdm

import geosample as gs

DESIGNS = ["random", "clustered", "preferential"]
MODELS = ["forest", "boosting", "linear", "neighbours"]
METRICS = ["rmse", "mae", "brier", "accuracy"]
OURS = "estimate_map_error"
METHODS = ["random", "block", "cluster", "kNNDM", OURS]
DOMAIN_POINTS = 3_000


@dataclass(frozen=True)
class Study:
    """Every place, a sample of them, and the columns to use."""

    places: gpd.GeoDataFrame
    sample: gpd.GeoDataFrame
    features: list[str]
    quantity: str
    label: str


def simulated(design: str, seed: int, *, n: int, camps: int, **settings: Any) -> Study:
    land = gs.datasets.make_landscape(random_state=seed, **settings)
    n_clusters = camps if design == "clustered" else None
    sample = land.sample(n, design=design, n_clusters=n_clusters, random_state=seed)
    return Study(land.grid, sample, land.features, "biomass", "forest")


def skewed(design: str, seed: int) -> Study:
    """Far from Gaussian: counts with many zeros, and three uneven classes."""
    study = simulated(design, seed, n=400, camps=20, hidden=0.25, noise=0.05, patch_size="45 km")
    vigour = (study.places["biomass"] - 200) / 40
    places = study.places.assign(
        stems=np.random.default_rng(seed).poisson(np.exp(0.5 + 0.7 * vigour)),
        stage=np.array(["open", "young", "old"])[np.digitize(vigour, [-0.3, 0.9])],
    )
    return Study(places, places.loc[study.sample.index], study.features, "stems", "stage")


def with_coordinates(design: str, seed: int) -> Study:
    """The model is given x and y, and so can learn places by heart."""
    study = simulated(design, seed, n=300, camps=15, hidden=0.45, noise=0.15, patch_size="80 km")
    places = study.places.join(study.places.get_coordinates())
    features = [*study.features, "x", "y"]
    return Study(places, places.loc[study.sample.index], features, "biomass", "forest")


@cache
def forested(state: str) -> gpd.GeoDataFrame:
    return gs.project(gs.datasets.fetch_forested(state))


def real(design: str, seed: int, *, state: str = "ga", n: int = 400) -> Study:
    """Inventory plots: canopy cover, and whether the plot is forested, from terrain and climate."""
    plots, rng = forested(state), np.random.default_rng(seed)
    log_odds = np.zeros(len(plots))
    if design == "clustered":
        xy = plots.get_coordinates().to_numpy()
        log_odds = -0.5 * (KDTree(rng.choice(xy, 15)).query(xy)[0] / 12_000) ** 2
    elif design == "preferential":
        log_odds = -2 * plots["elevation"].to_numpy() / plots["elevation"].std()
    sample = plots.iloc[np.argsort(-log_odds - rng.gumbel(size=len(plots)))[:n]]
    features = list(plots.filter(regex="elevation|ness|temp|precip|vapor"))
    return Study(plots, sample, features, "canopy_cover", "forested")


# By name: how to draw a study, and how many to draw for each design, model and metric.
LANDSCAPES: dict[str, tuple[Callable[[str, int], Study], int]] = {
    "fine patches": (
        partial(simulated, n=400, camps=10, hidden=0.4, noise=0.15, patch_size="15 km"),
        2,
    ),
    "broad patches": (
        partial(simulated, n=300, camps=16, size="800 km", hidden=0.3, patch_size="400 km"),
        2,
    ),
    "noisy, 120 rows": (partial(simulated, n=120, camps=10, hidden=0.2, noise=0.4), 2),
    "2,500 rows": (partial(simulated, n=2_500, camps=30, resolution=260, hidden=0.45), 1),
    "skewed, 3 classes": (skewed, 2),
    "x and y as features": (with_coordinates, 2),
    "Georgia plots": (real, 3),
}


def make_model(name: str, classify: bool) -> Any:
    trees = {"n_estimators": 20, "max_features": 0.5, "random_state": 0}
    if name == "forest":
        kind = ensemble.RandomForestClassifier if classify else ensemble.RandomForestRegressor
        return kind(min_samples_leaf=3, **trees)
    if name == "boosting":
        kind = (
            ensemble.GradientBoostingClassifier if classify else ensemble.GradientBoostingRegressor
        )
        return kind(learning_rate=0.25, **trees)
    if name == "linear":
        kind = linear_model.LogisticRegression if classify else linear_model.Ridge
        return make_pipeline(StandardScaler(), kind())
    kind = neighbors.KNeighborsClassifier if classify else neighbors.KNeighborsRegressor
    return make_pipeline(StandardScaler(), kind(10))


def true_score(fitted: Any, table: pd.DataFrame, observed: pd.Series, metric: str) -> float:
    if metric == "brier":
        probabilities = pd.DataFrame(fitted.predict_proba(table), table.index, fitted.classes_)
        misses = probabilities.sub(pd.get_dummies(observed.astype(str), dtype=float), fill_value=0)
        return (misses**2).sum(axis=1).mean() / (2 if misses.shape[1] == 2 else 1)
    score = {
        "rmse": metrics.root_mean_squared_error,
        "mae": metrics.mean_absolute_error,
        "accuracy": metrics.accuracy_score,
    }[metric]
    return score(observed, fitted.predict(table))


def run_case(study: Study, model_name: str, metric: str, seed: int) -> dict[str, float]:
    """Each method's signed relative error, and whether the interval holds the truth."""
    classify = metric in ("brier", "accuracy")
    model, target = make_model(model_name, classify), study.label if classify else study.quantity
    sample, features = study.sample, study.features
    unsampled = study.places.drop(sample.index).sample(DOMAIN_POINTS, random_state=seed)
    domain = unsampled[[*features, "geometry"]]
    options = {"target": target, "features": features, "progress": False}
    schemes = {
        "random": gs.vfold_cv(sample, random_state=seed),
        "block": gs.spatial_block_cv(sample, random_state=seed),
        "cluster": gs.spatial_clustering_cv(sample, random_state=seed),
        "kNNDM": gs.spatial_knndm_cv(sample, domain, random_state=seed),
    }
    scores = {
        name: gs.evaluate(model, sample, folds, metrics=metric, **options)
        .summary()["pooled"]
        .item()
        for name, folds in schemes.items()
    }
    error = gs.estimate_map_error(
        model, sample, domain, metric=metric, random_state=seed, **options
    )
    scores[OURS] = error.estimate
    fitted = clone(model).fit(sample[features], sample[target])
    truth = true_score(fitted, domain[features], unsampled[target], metric)
    perfect = 1 if metric == "accuracy" else 0
    low, high = error.interval
    return {
        **{name: (score - perfect) / (truth - perfect) - 1 for name, score in scores.items()},
        "covered": low <= truth <= high,
        "width": (high - low) / abs(truth - perfect),
    }


def run_cases(first_seed: int, every: int) -> Iterator[dict[str, Any]]:
    cases = [
        (landscape, *choice)
        for landscape, (_, repeats) in LANDSCAPES.items()
        for choice in list(itertools.product(DESIGNS, MODELS, METRICS)) * repeats
    ]
    numbered = list(enumerate(cases, first_seed))[::every]
    try:
        forested("ga")
    except (ImportError, OSError) as error:
        print(f"Skipping the Georgia plots: {error}\n")
        numbered = [(seed, case) for seed, case in numbered if case[0] != "Georgia plots"]
    for seed, (landscape, design, model, metric) in tqdm(numbered, unit="case", disable=None):
        try:
            result = run_case(LANDSCAPES[landscape][0](design, seed), model, metric, seed)
        except gs.FoldError as error:
            print(f"Skipping seed {seed} ({landscape}, {design}, {model}, {metric}): {error}\n")
            continue
        yield {"landscape": landscape, "design": design, "model": model, "metric": metric, **result}


def print_table(title: str, rows: dict[str, dict[str, str]]) -> None:
    header = [title, *next(iter(rows.values()))]
    lines = [header, ["---"] + ["---:"] * (len(header) - 1)]
    lines += [[name, *cells.values()] for name, cells in rows.items()]
    print("\n".join(f"| {' | '.join(line)} |" for line in lines), end="\n\n")


def summarise(cases: pd.DataFrame) -> dict[str, str]:
    misses = cases[METHODS].abs().mean()
    return {
        "cases": str(len(cases)),
        **{name: f"{miss:.1%}" for name, miss in misses.items()},
        "ratio to kNNDM": f"{misses[OURS] / misses['kNNDM']:.2f}",
        "coverage": f"{cases['covered'].mean():.0%}",
    }


def report(cases: pd.DataFrame) -> None:
    print("Mean absolute relative error in the estimate of the map's error:\n")
    for column in ["design", "landscape", "metric", "model"]:
        rows = {name: summarise(part) for name, part in cases.groupby(column, sort=False)}
        print_table(column, rows | ({"all": summarise(cases)} if column == "design" else {}))
    print("Mean signed relative error (below zero is optimistic), and median interval width:\n")
    print_table(
        "design",
        {
            name: {method: f"{part[method].mean():+.1%}" for method in METHODS}
            | {"width": f"{part['width'].median():.0%}"}
            for name, part in cases.groupby("design", sort=False)
        },
    )
    draws = np.random.default_rng(0).integers(len(cases), size=(2_000, len(cases)))
    ours, knndm = (cases[name].abs().to_numpy()[draws].mean(axis=1) for name in (OURS, "kNNDM"))
    low, high = np.quantile(ours / knndm, [0.025, 0.975])
    print(f"95% bootstrap interval of the overall ratio to kNNDM: {low:.2f} to {high:.2f}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seed", type=int, default=20_000, help="the first case's seed")
    parser.add_argument("--every", type=int, default=1, help="run only every nth case")
    parser.add_argument("--csv", help="also write each case's results to this file")
    options, start = parser.parse_args(), time.perf_counter()
    cases = pd.DataFrame(run_cases(options.seed, options.every))
    if options.csv:
        cases.to_csv(options.csv, index=False)
    report(cases)
    print(f"{len(cases)} cases in {(time.perf_counter() - start) / 60:.0f} minutes.")


if __name__ == "__main__":
    main()
