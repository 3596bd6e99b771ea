"""Whether features and settings chosen on kNNDM folds give a better map than on random folds.

    python benchmarks/selection.py FOLDER   # holds index.json and a Parquet file per landscape

Each case samples 250 places from a landscape where the target is known everywhere, and offers up to
six of its covariates, with and without x and y. Both kinds of five folds choose features going
forward, the forest's settings, or one and then the other. The truth is the error of the resulting
map at 2,000 unsampled places: RMSE, or for classes the root of the Brier score.
"""

import argparse
import itertools
import json
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from accuracy import print_table
from scipy import stats
from scipy.spatial import KDTree
from sklearn import config_context
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, clone
from sklearn.tree import DecisionTreeRegressor
from tqdm import tqdm

import geosample as gs

N_ROWS, N_CLUSTERS, N_COVARIATES, N_UNSAMPLED, MAP_TREES = 250, 10, 6, 2_000, 60
SETTINGS = [{"leaf": leaf, "share": share} for leaf in (1, 5, 20) for share in (0.34, 1.0)]
CHOICES = ["features", "settings", "both"]


class Forest(BaseEstimator):
    """A random forest without scikit-learn's overhead per tree, which would be most of this run."""

    def __init__(self, n_trees=10, leaf=5, share=0.5):
        self.n_trees, self.leaf, self.share = n_trees, leaf, share

    def grow(self, X, y):
        X, rng = np.asarray(X, dtype=np.float32), np.random.RandomState(0)
        options = {"min_samples_leaf": self.leaf, "max_features": self.share, "random_state": rng}
        draws = rng.multinomial(len(X), np.full(len(X), 1 / len(X)), self.n_trees).astype(float)
        with config_context(skip_parameter_validation=True):
            self.trees_ = [
                DecisionTreeRegressor(**options).fit(X, y, weights, check_input=False).tree_
                for weights in draws
            ]
        return self

    def average(self, X):
        X = np.asarray(X, dtype=np.float32)
        return np.mean([tree.predict(X).reshape(len(X), -1) for tree in self.trees_], axis=0)


class Regressor(RegressorMixin, Forest):
    def fit(self, X, y):
        return self.grow(X, np.asarray(y, dtype=float))

    def predict(self, X):
        return self.average(X).ravel()


class Classifier(ClassifierMixin, Forest):
    def fit(self, X, y):
        self.classes_ = np.unique(y)
        return self.grow(X, (np.asarray(y)[:, None] == self.classes_).astype(float))

    def predict_proba(self, X):
        return self.average(X)

    def predict(self, X):
        return self.classes_[self.average(X).argmax(axis=1)]


def draw_sample(places, design, rng):
    log_odds = np.zeros(len(places))
    if design == "clustered":
        xy = places[["x", "y"]].to_numpy()
        spread = 0.025 * np.sqrt(np.ptp(xy, axis=0).prod())
        log_odds = -0.5 * (KDTree(rng.choice(xy, N_CLUSTERS)).query(xy)[0] / spread) ** 2
    return places.iloc[np.argsort(-log_odds - rng.gumbel(size=len(places)))[:N_ROWS]]


def true_error(model, sample, unsampled, features):
    fitted = clone(model).set_params(n_trees=MAP_TREES).fit(sample[features], sample["target"])
    truth = unsampled[["target"]].astype(float)
    if isinstance(model, Classifier):
        truth = pd.get_dummies(unsampled["target"], dtype=float)
    columns = getattr(fitted, "classes_", ["target"])
    predicted = pd.DataFrame(fitted.average(unsampled[features]), truth.index, columns)
    return (predicted.sub(truth, fill_value=0) ** 2).sum(axis=1).mean() ** 0.5


def run_case(places, about, design, seed):
    rng = np.random.default_rng(seed)
    sample = draw_sample(places, design, rng)
    unsampled = places.drop(sample.index).sample(N_UNSAMPLED, random_state=seed)
    covariates = rng.permutation(about["features"])[:N_COVARIATES].tolist()
    is_regression = about["task"] == "regression"
    model, metric = (Regressor(), "rmse") if is_regression else (Classifier(), "brier")
    study = {"target": "target", "progress": False}
    schemes = {
        "random": gs.vfold_cv(sample, n_splits=5, random_state=seed),
        "kNNDM": gs.spatial_knndm_cv(sample, unsampled.geometry, n_splits=5, random_state=seed),
    }

    def tuned(folds, features):
        models = [clone(model).set_params(**settings) for settings in SETTINGS]
        options = {"features": features, "metrics": metric, **study}
        scores = [gs.evaluate(m, sample, folds, **options).fold_scores.mean() for m in models]
        return models[np.argmin(scores)]

    for coordinates in ("without", "with"):
        offered = covariates + (["x", "y"] if coordinates == "with" else [])
        untouched = true_error(model, sample, unsampled, offered)
        for scheme, folds in schemes.items():
            found = gs.select_features(
                model, sample, folds, features=offered, metric=metric, **study
            )
            kept = found.features
            yield {
                "coordinates": coordinates,
                "scheme": scheme,
                "untouched": untouched,
                "features": true_error(model, sample, unsampled, kept),
                "settings": true_error(tuned(folds, offered), sample, unsampled, offered),
                "both": true_error(tuned(folds, kept), sample, unsampled, kept),
                "n_kept": len(kept),
                "kept_coordinate": bool({"x", "y"} & set(kept)),
                "claimed": found.score if is_regression else np.nan,
            }


def run_cases(folder, repeats):
    index = json.loads((folder / "index.json").read_text())
    landscapes = {
        name: gs.from_xy(pd.read_parquet(folder / f"{name}.parquet"), crs=about["crs"], keep=True)
        for name, about in index.items()
    }
    cases = list(itertools.product(range(repeats), index, ["random", "clustered"]))
    for seed, (_, name, design) in enumerate(tqdm(cases, unit="case", disable=None)):
        for row in run_case(landscapes[name], index[name], design, seed):
            yield {"landscape": name, "design": design, "seed": seed, **row}


def change(ratios):
    """The mean change and its 95% interval. Landscapes are the independent units, not samples."""
    logs = np.log(ratios.dropna()).groupby("landscape").mean()
    margin = stats.t.ppf(0.975, len(logs) - 1) * logs.sem()
    mean, low, high = 100 * np.expm1(logs.mean() + np.array([0, -margin, margin]))
    return f"{mean:+.1f}% ({low:+.1f} to {high:+.1f})"


def report(cases):
    keys = ["design", "coordinates", "landscape", "seed"]
    groups = {
        f"{design}, {coordinates} x and y": dict(list(part.set_index(keys).groupby("scheme")))
        for (design, coordinates), part in cases.groupby(keys[:2], sort=False)
    }
    print(
        "True error when chosen on kNNDM folds, against random folds; below zero favours kNNDM:\n"
    )
    rows = {
        name: {choice: change(by["kNNDM"][choice] / by["random"][choice]) for choice in CHOICES}
        for name, by in groups.items()
    }
    print_table("sample", rows)
    for choice in CHOICES:
        print(f"True error after choosing {choice}, against all features and default settings:\n")
        rows = {
            name: {scheme: change(part[choice] / part["untouched"]) for scheme, part in by.items()}
            for name, by in groups.items()
        }
        print_table("sample", rows)
    print("The selection's own RMSE against the true one; features kept; how often x or y is:\n")
    rows = {
        name: {
            scheme: f"{change(part['claimed'] / part['features'])}; {part['n_kept'].mean():.1f}; "
            f"{part['kept_coordinate'].mean():.0%}"
            for scheme, part in by.items()
        }
        for name, by in groups.items()
    }
    print_table("sample", rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--repeats", type=int, default=10, help="samples per landscape and design")
    parser.add_argument("--csv", help="also write each case's results to this file")
    options, rows = parser.parse_args(), []
    warnings.filterwarnings("ignore", "No row of class")  # Rare land covers, in any scheme.
    for row in run_cases(options.folder, options.repeats):
        rows.append(row)
        if options.csv:
            pd.DataFrame(rows).to_csv(options.csv, index=False)
    report(pd.DataFrame(rows))
    print(f"{len(rows) // 4} samples in {time.process_time() / 60:.0f} CPU minutes.")


if __name__ == "__main__":
    main()
