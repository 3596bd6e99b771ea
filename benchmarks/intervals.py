"""How good each cell's prediction interval is, beside conformal intervals and a quantile forest.

    python benchmarks/intervals.py  # takes the options of accuracy.py

Each case fits 25 extra trees to 300 rows, and judges the intervals on up to 3,000 unsampled places.
The interval score is the width plus 2 / (1 - level) times any miss, so lower is better. It is given
relative to conformal intervals from random folds, as a geometric mean over the cases. Each
landscape is judged with constants that were fitted on the other landscapes.
"""

import time
from collections.abc import Iterator
from functools import partial
from typing import Any

import constants
import numpy as np
import pandas as pd
from landscapes import DOMAIN_POINTS, SPREAD_DESIGNS, Landscape, print_table, read_options
from quantile_forest import ExtraTreesQuantileRegressor
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.model_selection import cross_val_predict
from tqdm import tqdm

import geosample as gs

ROWS, TREES = 300, 25
LEVELS = [0.9, 0.5]
BASELINE, OURS = "conformal, random folds", "predict_map"
# Enough places that predict_map takes its low-rank form, as it does on a raster.
LARGE_DOMAIN = 20_000
_FOR_OTHER_TARGETS = ["random", "clustered"]


def run_case(land: Landscape, design: str, seed: int) -> Iterator[dict[str, Any]]:
    sample, unsampled = land.draw(design, ROWS, seed)
    places = unsampled[[*land.features, "geometry"]]
    domain, truth = places.head(DOMAIN_POINTS), unsampled["target"].to_numpy()[:DOMAIN_POINTS]
    X, y, table = sample[land.features], sample["target"], domain[land.features]
    model = ExtraTreesRegressor(TREES, random_state=0)
    forest = ExtraTreesQuantileRegressor(TREES, min_samples_leaf=5, max_samples_leaf=None)
    forest.set_params(random_state=0).fit(X, y)
    schemes = {
        BASELINE: gs.vfold_cv(sample, random_state=seed),
        "conformal, kNNDM folds": gs.spatial_knndm_cv(sample, domain, random_state=seed),
    }
    misses = {
        name: (y - cross_val_predict(model, X, y, cv=list(folds.split()))).abs()
        for name, folds in schemes.items()
    }
    predicted = model.fit(X, y).predict(table)

    first = domain[land.features[0]].to_numpy()
    is_top = first >= np.quantile(first, 0.9)  # The noisiest tenth of a heteroscedastic target.

    def ours(where: pd.DataFrame, level: float) -> gs.Map:
        study = {"target": "target", "features": land.features, "layers": ["lower", "upper"]}
        return gs.predict_map(
            model, sample, where, level=level, random_state=seed, progress=False, **study
        )

    def judged(lower: np.ndarray, upper: np.ndarray, level: float) -> dict[str, float]:
        outside = np.abs(truth - truth.clip(lower, upper))
        score = np.mean(upper - lower + 2 / (1 - level) * outside)
        return {
            "score": score,
            "coverage": np.mean(outside == 0),
            "top": np.mean(outside[is_top] == 0),
        }

    is_original = land.kind == "original"
    for level in LEVELS if is_original else LEVELS[:1]:
        rank = level * (len(y) + 1) / len(y)
        intervals = {
            (name, None): predicted
            + np.quantile(miss, rank, method="higher") * np.array([[-1], [1]])
            for name, miss in misses.items()
        }
        tails = [0.5 - level / 2, 0.5 + level / 2]
        intervals["quantile forest", None] = forest.predict(table, quantiles=tails).T
        call = partial(ours, domain, level)
        variants = constants.with_candidates(call, constants.FOR_CELL_INTERVALS, level)[1]
        for candidate, (_, errors) in enumerate(variants):
            intervals[OURS, candidate] = errors.lower, errors.upper
        if level == LEVELS[0] and is_original:
            repeated = places.iloc[np.arange(LARGE_DOMAIN) % len(places)].reset_index(drop=True)
            mapped = ours(repeated, level)
            ends = np.array([mapped["lower"], mapped["upper"]])
            intervals[f"{OURS}, low-rank", None] = ends[:, : len(truth)]
        baseline = judged(*intervals[BASELINE, None], level)["score"]
        for (method, candidate), ends in intervals.items():
            case = {"landscape": land.name, "target": land.kind, "design": design, "level": level}
            case |= {"method": method, "candidate": candidate} | judged(*ends, level)
            yield case | {"score": case["score"] / baseline}


def summarise(cases: pd.DataFrame) -> dict[str, str]:
    return {
        "cases": str(len(cases)),
        "interval score": f"{np.exp(np.log(cases['score']).mean()):.2f}",
        "coverage": f"{cases['coverage'].mean():.1%}",
        "mean miss, points": f"{100 * (cases['coverage'] - cases['level']).abs().mean():.1f}",
        "lowest coverage": f"{cases['coverage'].min():.0%}",
    }


def report(cases: pd.DataFrame) -> None:
    def table(title: str, rows: pd.DataFrame, column: str) -> None:
        parts = rows.groupby(column, sort=False)
        print_table(title, {name: summarise(part) for name, part in parts})

    ours = cases[cases["method"] == OURS]
    chosen = constants.best_elsewhere(ours, np.log(ours["score"]))
    cases = pd.concat([cases[cases["method"] != OURS], chosen]).sort_index()
    for level, rows in cases[cases["target"] == "original"].groupby("level", sort=False):
        table(f"level {level:.0%}", rows, "method")
    chosen = chosen[chosen["level"] == LEVELS[0]]
    table("design", chosen[chosen["target"] == "original"], "design")
    table("landscape", chosen[chosen["target"] == "original"], "landscape")
    table("target", chosen, "target")
    top = cases[cases["target"] == "heteroscedastic"].groupby("method")["top"].mean()
    print(f"Coverage in the noisiest tenth of heteroscedastic targets:\n{top.round(2)}\n")


def main() -> None:
    (options, lands), start = read_options(__doc__, repeats=1), time.process_time()
    numeric = [land for land in lands if not land.has_classes]
    plan = [
        (land, design)
        for land in numeric
        for design in (SPREAD_DESIGNS * 2 if land.kind == "original" else _FOR_OTHER_TARGETS)
    ] * options.repeats
    cases = pd.DataFrame(
        row
        for seed, (land, design) in enumerate(tqdm(plan, disable=None), options.seed)
        for row in run_case(land, design, seed)
    )
    if options.csv:
        cases.to_csv(options.csv, index=False)
    report(cases)
    print(f"{len(plan)} cases in {(time.process_time() - start) / 60:.0f} minutes.")


if __name__ == "__main__":
    main()
