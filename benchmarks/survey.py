"""Precision, bias and coverage of design_sample and assess_map on landscapes with a known truth.

A random forest is fitted once for each landscape and training design. Many validation samples of
100, 200 and 400 points are then drawn from the locations that it was not fitted on. The baseline
is a stratified random sample: by mapped class, proportional with the same minimum for rare
classes, or by five quantiles of the prediction. Its variance is exact.
"""

import warnings
from collections.abc import Iterator
from dataclasses import replace

import geopandas as gpd
import numpy as np
import pandas as pd
from landscapes import Landscape, print_table, read_options
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

import geosample as gs
from geosample.survey import measures
from geosample.survey.allocation import allocate
from geosample.survey.candidates import Candidates
from geosample.survey.design import SpreadDesign
from geosample.survey.domains import find_candidates
from geosample.survey.estimator import Estimator

SIZES = [100, 200, 400]
LEVEL, Z, RARE = 0.9, 1.645, 0.05
TRAINING_ROWS = 200
OTHER_SAMPLES = [
    "map without an error layer",
    "map with a reversed error layer",
    "predictors",
    "stratified random",
]
MEASURES = {
    "mean": "mean",
    "rmse": "MSE (interval: RMSE)",
    "mae": "MAE",
    "r2": "R²",
    "accuracy": "accuracy",
    "area": "class areas",
    "rare area": "class areas under 5%",
    "users_accuracy": "user's accuracy",
    "producers_accuracy": "producer's accuracy",
}


def mapped_points(land: Landscape, training: str, seed: int) -> gpd.GeoDataFrame:
    """The locations outside the training sample, with their truth and the map's layers."""
    data, rest = land.draw(training, TRAINING_ROWS, seed)
    forest = RandomForestClassifier if land.has_classes else RandomForestRegressor
    layers = ["prediction", "expected_error"]
    with warnings.catch_warnings(action="ignore"):
        mapped = gs.predict_map(
            forest(50, min_samples_leaf=2, random_state=0),
            data,
            rest,
            target="target",
            features=land.features,
            layers=layers,
            random_state=seed,
        )
    points = rest.assign(**{name: mapped[name] for name in layers})
    return points.astype({"prediction": "category"}) if land.has_classes else points


def truths(observed: np.ndarray, mapped: np.ndarray, has_classes: bool) -> dict:
    """By (measure, class): the true value, and each location's term if it is a mean."""
    if not has_classes:
        errors = mapped - observed
        return {
            ("mean", 0): (observed.mean(), observed),
            ("rmse", 0): (np.mean(errors**2), errors**2),
            ("mae", 0): (np.abs(errors).mean(), np.abs(errors)),
            ("r2", 0): (1 - np.mean(errors**2) / observed.var(), None),
        }
    found = {("accuracy", 0): (np.mean(observed == mapped), observed == mapped)}
    for code in np.unique(observed):
        truly, as_mapped = observed == code, mapped == code
        found["area", code] = truly.mean(), truly
        if as_mapped.any():
            found["users_accuracy", code] = truly[as_mapped].mean(), None
            found["producers_accuracy", code] = as_mapped[truly].mean(), None
    return found


def estimates(design: Estimator, observed: np.ndarray, mapped: np.ndarray, keys: list) -> list:
    """What assess_map reports, without its tables. The RMSE is squared."""
    everywhere = np.ones(len(observed), dtype=bool)
    if ("mean", 0) in keys:
        found = measures.number_measures(design, observed, mapped, everywhere, LEVEL)
        root, std_err, low, high = found["rmse"]
        found["rmse"] = root**2, 2 * root * std_err, low**2, high**2
        return [found[name] for name, _ in keys]
    found = {("accuracy", 0): measures.accuracy(design, observed, mapped, everywhere, LEVEL)}
    for name, code in keys:
        if name == "area":
            found[name, code] = measures.class_share(design, observed == code, everywhere, LEVEL)
        elif name == "users_accuracy":
            both = measures.class_accuracies(design, observed, mapped, code, everywhere, LEVEL)
            found |= {(each, code): value for each, value in both.items()}
    return [found[key] for key in keys]


def baseline_strata(candidates: Candidates, n: int) -> tuple[list[np.ndarray], np.ndarray]:
    plain = replace(candidates, expected_error=None)
    if plain.classes is not None:
        return plain.by_stratum, allocate(plain, n, None)
    return np.array_split(np.argsort(plain.values, kind="stable"), 5), np.full(5, n // 5)


def spread_samples(
    candidates: Candidates, n: int, rng: np.random.Generator
) -> Iterator[tuple[np.ndarray, Estimator]]:
    design = SpreadDesign(candidates, n)
    while True:
        rows, neighbors = design.draw(rng)
        values = None if candidates.values is None else candidates.values[rows]
        known = {"map_values": values, "map_mean": candidates.mean_value}
        weights = design.areas / design.areas.sum()
        yield (
            rows,
            Estimator(weights, candidates.strata[rows], neighbors, 1 / design.areas, **known),
        )


def stratified_samples(
    candidates: Candidates, n: int, rng: np.random.Generator
) -> Iterator[tuple[np.ndarray, Estimator]]:
    strata, sizes = baseline_strata(candidates, n)
    weights = np.repeat([len(rows) for rows in strata] / sizes, sizes) / len(candidates)
    design = Estimator(weights, np.repeat(range(len(sizes)), sizes))
    while True:
        drawn = [rng.choice(*both, replace=False) for both in zip(strata, sizes, strict=True)]
        yield np.concatenate(drawn), design


def study(
    points: gpd.GeoDataFrame, features: list[str], kind: str, n: int, draws: int, seed: int
) -> list[dict]:
    """One map, one kind of sample and one size. A row for each measure."""
    of_map = find_candidates(points, "prediction", None, seed, False, n)
    has_classes, errors = of_map.classes is not None, of_map.expected_error
    mapped, observed = (points[name].to_numpy(dtype=float) for name in ("prediction", "target"))
    candidates = {
        "map without an error layer": replace(of_map, expected_error=None),
        "map with a reversed error layer": replace(of_map, expected_error=errors.max() - errors),
        "predictors": find_candidates(points[[*features, "geometry"]], None, None, seed, False, n),
    }.get(kind, of_map)
    draw = stratified_samples if kind == "stratified random" else spread_samples
    samples, true = (
        draw(candidates, n, np.random.default_rng(seed)),
        truths(observed, mapped, has_classes),
    )
    found = np.array(
        [
            estimates(design, observed[rows], mapped[rows], list(true))
            for _, (rows, design) in zip(range(draws), samples, strict=False)
        ]
    )
    strata, sizes = baseline_strata(of_map, n)
    rows = []
    for ((name, _), (value, terms)), results in zip(
        true.items(), found.swapaxes(0, 1), strict=True
    ):
        if not len(results := results[~np.isnan(results[:, 0])]):
            continue
        estimate, std_err, low, high = results.T
        baseline = np.nan
        if terms is not None:
            baseline = (
                sum(
                    len(at) * (len(at) - size) * terms[at].var(ddof=len(at) > 1) / size
                    for at, size in zip(strata, sizes, strict=True)
                )
                / len(terms) ** 2
            )
        rows.append(
            {
                "measure": "rare area" if name == "area" and value < RARE else name,
                "reported": np.mean(std_err**2) / baseline,
                "true": np.mean((estimate - value) ** 2) / baseline,
                "bias": (estimate.mean() - value) / (estimate.std() or np.nan),
                "covered": np.mean((low <= value + 1e-12) & (value - 1e-12 <= high)),
                "textbook": np.mean(np.abs(estimate - value) <= Z * std_err + 1e-12),
                "width": np.mean(high - low) / (2 * Z * estimate.std() or np.nan),
                "no width": np.mean(high <= low),
            }
        )
    return rows


def summary(results: pd.DataFrame) -> dict[str, str]:
    def ratio(name: str) -> str:
        values = results[name][results[name] > 0]
        return f"{np.exp(np.log(values).mean()):.2f}" if len(values) else ""

    return {
        "cases": str(len(results)),
        "reported variance": ratio("reported"),
        "true variance": ratio("true"),
        "bias / SD": f"{results['bias'].mean():+.2f}",
        "coverage": f"{results['covered'].mean():.1%}",
        "lowest coverage": f"{results['covered'].min():.0%}",
        "coverage of ± 1.645 SE": f"{results['textbook'].mean():.1%}",
        "width / true width": ratio("width"),
        "zero width": f"{results['no width'].mean():.1%}",
    }


def print_summaries(title: str, results: pd.DataFrame, by: str | None = None) -> None:
    rows = {}
    for measure, label in MEASURES.items():
        chosen = results[results["measure"] == measure]
        for key, part in chosen.groupby(by) if by else [(None, chosen)] * bool(len(chosen)):
            rows[f"{label}, {key}" if by else label] = summary(part)
    print_table(title, rows)


def main() -> None:
    options, lands = read_options(__doc__, repeats=300)
    rows = []
    for at, land in enumerate(lands):
        is_original = land.kind == "original"
        for offset, training in enumerate(["random", "clustered"][: 1 + is_original]):
            seed = options.seed + 2 * at + offset
            points = mapped_points(land, training, seed)
            runs = [("map", n) for n in (SIZES if is_original else [200])]
            for kind, n in runs + [(kind, 200) for kind in OTHER_SAMPLES * is_original]:
                about = {"landscape": land.name, "target": land.kind, "sample": kind, "n": n}
                found = study(points, land.features, kind, n, options.repeats, seed)
                rows += [about | {"training": training} | row for row in found]
    results = pd.DataFrame(rows)
    if options.csv:
        results.to_csv(options.csv, index=False)
    original = results[results["target"] == "original"]
    for kind, part in original.groupby("sample", sort=False):
        print_summaries(f"Sample: {kind}", part)
    goals = ["mean", "rmse", "accuracy", "area", "rare area"]
    of_maps = results[(results["sample"] == "map") & results["measure"].isin(goals)]
    is_original = of_maps["target"] == "original"
    print_summaries("By size", of_maps[is_original], "n")
    print_summaries("By landscape", of_maps[is_original], "landscape")
    print_summaries("Other targets", of_maps[~is_original], "target")


if __name__ == "__main__":
    main()
