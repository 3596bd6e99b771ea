"""How often block bootstrap intervals hold the truth: the tables of docs/score-uncertainty.md.

python benchmarks/bootstrap_coverage.py fields --cases 1000
python benchmarks/bootstrap_coverage.py years --cases 100
GEOSAMPLE_DATA=folder python benchmarks/bootstrap_coverage.py landscapes --cases 50
GEOSAMPLE_DATA=folder python benchmarks/bootstrap_coverage.py scores --cases 15
"""

import argparse
import json
import os
import warnings
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.spatial import KDTree
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import ExtraTreesClassifier, ExtraTreesRegressor

import geosample as gs
from geosample.diagnostics.resampling import resample
from geosample.space.sites import Sites

SIDE, N_ROWS, LEVEL = 100_000, 400, 0.9


def field(xy, reach, model, rng):
    """A Gaussian field of mean 0 and variance 1, whose correlation is 5% at `reach`."""
    if not reach:
        return rng.normal(size=len(xy))
    # A sum of random waves, with frequencies from the covariance's spectrum.
    waves = rng.normal(size=(300, 2)) / reach
    waves *= 6**0.5 if model == "gaussian" else 3 / np.abs(rng.normal(size=(300, 1)))
    return np.cos(xy @ waves.T + rng.uniform(0, 2 * np.pi, 300)).sum(axis=1) * (2 / 300) ** 0.5


def draw(xy, design, rng):
    """The positions of a sample of the places `xy`."""
    if design == "random":
        return rng.choice(len(xy), N_ROWS, replace=False)
    if design == "visits":
        return rng.choice(len(xy), N_ROWS // 10, replace=False).repeat(10)
    n_clusters = int(design.split()[0])
    size = N_ROWS // n_clusters
    near = KDTree(xy).query(xy[rng.choice(len(xy), n_clusters)], max(len(xy) // 100, size))[1]
    return rng.permuted(near, axis=1)[:, :size].ravel()


def judge(data, values, truth, rng):
    """`block_bootstrap` of a mean, from block totals for speed, beside a plain bootstrap."""

    def mean(block_of, counts):
        return (counts @ np.bincount(block_of, values) / (counts @ np.bincount(block_of)))[:, None]

    options = {"cellsize": None, "n_resamples": 999, "level": LEVEL, "seed": rng.integers(2**31)}
    found = resample(Sites(data), np.arange(len(data)), mean, **options)
    _, low, high = found.spread()[0]
    plain = np.quantile(rng.choice(values, (499, len(values))).mean(axis=1), [0.05, 0.95])
    return {
        "plain": plain[0] <= truth <= plain[1],
        "blocks": low <= truth <= high,
        "width ratio": (high - low) / (np.ptp(plain) or np.nan),
        "n_blocks": len(found.block_sizes),
    }


def fields(n_cases, rng):
    settings = [("random", 0, "none")]
    settings += [("random", n, m) for n in (20, 7, 3) for m in ("gaussian", "exponential")]
    settings += [(d, 7, "exponential") for d in ("12 clusters", "4 clusters", "visits")]
    for design, parts, model in settings:
        for _ in range(n_cases):
            xy = rng.uniform(0, SIDE, (4_000, 2))
            xy = xy[draw(xy, design, rng)]
            values = field(xy, parts and SIDE / parts, model, rng)
            data = gs.from_xy({"x": xy[:, 0] + 450_000, "y": xy[:, 1] + 5e6}, crs=32633)
            case = f"{design}, {model}, range 1/{parts}" if parts else "independent"
            yield {"case": case, **judge(data, values, 0, rng)}


def samples(n_cases, rng):
    folder = Path(os.environ["GEOSAMPLE_DATA"]) / "landscapes"
    for name, about in json.loads((folder / "index.json").read_text()).items():
        table = pd.read_parquet(folder / f"{name}.parquet")
        land = gs.project(gs.from_xy(table, crs=about["crs"]))
        for design in ("random", "12 clusters", "visits"):
            for _ in range(n_cases):
                yield design, about, land, draw(table[["x", "y"]].to_numpy(), design, rng)


def landscapes(n_cases, rng):
    for design, about, land, rows in samples(n_cases, rng):
        values = land["target"]
        if about["task"] != "regression":
            values = values == values.mode()[0]
        values = values.to_numpy(float)
        yield {"case": design, **judge(land.iloc[rows], values[rows], values.mean(), rng)}


def scores(n_cases, rng):
    """The truth is the score, over the landscape, of the model fitted to the whole sample."""
    for design, about, land, rows in samples(n_cases, rng):
        is_numeric, features = about["task"] == "regression", about["features"]
        forest = ExtraTreesRegressor if is_numeric else ExtraTreesClassifier
        model, metric = forest(15, random_state=0), "rmse" if is_numeric else "accuracy"
        data, rest = land.iloc[rows], land.drop(land.index[rows])
        folds = gs.spatial_knndm_cv(data, rest, n_splits=5, random_state=0)
        result = gs.evaluate(model, data, folds, target="target", features=features, metrics=metric)
        _, low, high = result.intervals(level=LEVEL).loc[metric]
        predicted = model.fit(data[features], data["target"]).predict(rest[features])
        if is_numeric:
            truth = ((predicted - rest["target"]) ** 2).mean() ** 0.5
        else:
            truth = (predicted == rest["target"]).mean()
        mean, std_err = result.summary().loc[metric, ["mean", "std_err"]]
        yield {
            "case": f"{metric}, {design}",
            "folds' std_err": abs(mean - truth) <= 1.645 * std_err,
            "blocks": low <= truth <= high,
        }


def years(n_cases, rng):
    """Forecasts at 60 stations over 24 years, by a model that says 0 and so has a known MAE."""
    zero, year = DummyRegressor(strategy="constant", constant=0), np.arange(24).repeat(60)
    for effect, n_years, _ in product((0, 0.3, 1), (5, 18), range(n_cases)):
        x, y = np.tile(rng.uniform(0, SIDE, (2, 60)), 24)
        values = rng.normal(0, effect, 24)[year] + rng.normal(0, 0.5, len(year))
        data = gs.from_xy({"x": x + 450_000, "y": y + 5e6, "year": year, "z": values}, crs=32633)
        folds = gs.forecast_cv(data, "year", n_splits=n_years, horizon=1)
        result = gs.evaluate(zero, data, folds, target="z", features="year", metrics="mae")
        _, low, high = result.intervals(level=LEVEL).loc["mae"]
        truth = np.hypot(effect, 0.5) * np.sqrt(2 / np.pi)
        yield {"case": f"year effect {effect}, {n_years} years", "blocks": low <= truth <= high}


if __name__ == "__main__":
    studies = {study.__name__: study for study in (fields, landscapes, scores, years)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=studies)
    parser.add_argument("--cases", type=int, default=100, help="for each setting")
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)
    cases = pd.DataFrame(studies[given.study](given.cases, np.random.default_rng(given.seed)))
    by_case = cases.groupby("case", sort=False)
    print(by_case.mean().assign(cases=by_case.size()).round(3).to_string())
