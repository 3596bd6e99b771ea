"""How good each cell's prediction interval is, beside conformal intervals and a quantile forest.

    python benchmarks/intervals.py  # see --help for the options

Each case fits 25 extra trees to 300 rows, and judges the intervals on up to 3,000 unsampled places.
The interval score is the width plus 2 / (1 - level) times any miss, so lower is better. It is given
relative to conformal intervals from random folds, as a geometric mean over the cases. Each
landscape is judged with constants that were fitted on the other landscapes.
"""

from collections.abc import Iterator
from typing import Any

import constants
import numpy as np
import pandas as pd
from landscapes import (
    DOMAIN_POINTS,
    SPREAD_DESIGNS,
    Landscape,
    in_rounds,
    print_table,
    read_options,
    run_study,
)
from quantile_forest import ExtraTreesQuantileRegressor
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.model_selection import cross_val_predict

import geosample as gs

ROWS, TREES = 300, 25
LEVELS = [0.9, 0.95, 0.5]
BASELINE, OURS = "conformal, random folds", "predict_map"
# Enough places that predict_map takes its low-rank form, as it does on a raster.
LARGE_DOMAIN = 20_000
_FOR_OTHER_TARGETS = ["random", "clustered"]


def run_case(seed: int, land: Landscape, design: str) -> Iterator[dict[str, Any]]:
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

    def ours(where: pd.DataFrame) -> gs.Map:
        study = {"target": "target", "features": land.features, "layers": ["lower", "upper"]}
        return gs.predict_map(model, sample, where, random_state=seed, progress=False, **study)

    def judged(lower: np.ndarray, upper: np.ndarray, level: float) -> dict[str, float]:
        outside = np.abs(truth - truth.clip(lower, upper))
        score = np.mean(upper - lower + 2 / (1 - level) * outside)
        return {
            "score": score,
            "coverage": np.mean(outside == 0),
            "top": np.mean(outside[is_top] == 0),
        }

    intervals = {}
    for level in LEVELS:
        rank, tails = level * (len(y) + 1) / len(y), [0.5 - level / 2, 0.5 + level / 2]
        for name, miss in misses.items():
            width = np.quantile(miss, rank, method="higher")
            intervals[name, None, level] = predicted - width, predicted + width
        intervals["quantile forest", None, level] = forest.predict(table, quantiles=tails).T
    variants = constants.recalibrated(lambda: ours(domain), constants.FOR_CELLS, ["rmse"], LEVELS)
    for candidate, level, _, errors in variants:
        intervals[OURS, candidate, level] = errors.lower, errors.upper
    if land.kind == "original":
        mapped = ours(places.iloc[np.arange(LARGE_DOMAIN) % len(places)].reset_index(drop=True))
        ends = np.array([mapped["lower"], mapped["upper"]])
        intervals[f"{OURS}, low-rank", None, 0.9] = ends[:, : len(truth)]
    for (method, candidate, level), ends in intervals.items():
        case = {"landscape": land.name, "target": land.kind, "design": design, "level": level}
        case |= {"method": method, "candidate": candidate} | judged(*ends, level)
        baseline = judged(*intervals[BASELINE, None, level], level)["score"]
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
    noisy = cases[(cases["target"] == "heteroscedastic") & (cases["level"] == LEVELS[0])]
    top = noisy.groupby("method")["top"].mean()
    print(f"Coverage in the noisiest tenth of heteroscedastic targets:\n{top.round(2)}\n")


def main() -> None:
    options, lands = read_options(__doc__, original=24, other=20)
    numeric = [land for land in lands if not land.has_classes]
    original = [(land, d) for land in numeric if land.kind == "original" for d in SPREAD_DESIGNS]
    other = [(land, d) for land in numeric if land.kind != "original" for d in _FOR_OTHER_TARGETS]
    cases = in_rounds(original, options.original, options.seed + 4_000_000)
    cases += in_rounds(other, options.other, options.seed + 5_000_000)
    report(run_study(cases, run_case, options.csv))


if __name__ == "__main__":
    main()
