"""How much new training plots reduce a map's true error, by the way that they are chosen.

A random forest is fitted on each landscape and training design, new plots are added, and it is
fitted again. The error is the RMSE, or the share of wrong classes, at the remaining locations. It
is compared with the first map's error at the same locations. It needs the package clhs,
whose version 1.0.2 runs with NumPy 2.0 but not with 2.4.
"""

import warnings

import numpy as np
import pandas as pd
from clhs import clhs
from landscapes import SPREAD_DESIGNS, Landscape, print_table, read_options
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

import geosample as gs

NEW_PLOTS = 30
DOMAIN_POINTS = 5_000
SUGGESTED = "30 suggested"


def error_reductions(land: Landscape, design: str, n: int, seed: int) -> dict[str, float]:
    data, rest = land.draw(design, n, seed)
    domain, rng = rest.iloc[:DOMAIN_POINTS].reset_index(drop=True), np.random.default_rng(seed)
    forest = RandomForestClassifier if land.has_classes else RandomForestRegressor
    model, features = forest(50, min_samples_leaf=2, random_state=0), domain[land.features]
    with warnings.catch_warnings(action="ignore"):
        mapped = gs.predict_map(
            model, data, domain, target="target", features=land.features, random_state=seed
        )
        hypercube = clhs(
            features.to_numpy(float),
            NEW_PLOTS,
            max_iterations=2_000,
            progress=False,
            random_state=seed,
        )
    chosen = {
        SUGGESTED: gs.suggest_plots(mapped, NEW_PLOTS, random_state=seed).index,
        "30 random": rng.choice(len(domain), NEW_PLOTS, replace=False),
        "60 random": rng.choice(len(domain), 2 * NEW_PLOTS, replace=False),
        "30 by cLHS": hypercube["sample_indices"],
        "30 with the highest error": mapped["expected_error"].nlargest(NEW_PLOTS).index,
    }

    def error(predicted: pd.Series, new: np.ndarray) -> float:
        observed, predicted = domain["target"].drop(new), predicted.drop(new)
        if land.has_classes:
            return np.mean(observed != predicted)
        return np.sqrt(np.mean((observed - predicted) ** 2))

    reductions = {}
    for name, new in chosen.items():
        rows = pd.concat([data, domain.loc[new]])
        refitted = pd.Series(
            clone(model).fit(rows[land.features], rows["target"]).predict(features)
        )
        reductions[name] = 1 - error(refitted, new) / error(mapped["prediction"], new)
    return reductions


def main() -> None:
    options, lands = read_options(__doc__, repeats=2)
    cases, seed = {}, options.seed
    for land in (land for land in lands if land.kind == "original"):
        for design in SPREAD_DESIGNS:
            for repeat in range(options.repeats):
                n, seed = [100, 200][repeat % 2], seed + 1
                cases[land.name, design, repeat] = error_reductions(land, design, n, seed)
    results = 100 * pd.DataFrame(cases).T.rename_axis(["landscape", "design", "repeat"])
    if options.csv:
        results.to_csv(options.csv)
    leads = results.rsub(results[SUGGESTED], axis=0).drop(columns=SUGGESTED)
    overall = {
        f"mean of {len(results)} cases": results.mean().map("{:.1f}".format),
        "median": results.median().map("{:.1f}".format),
        "lead of the suggested plots ± SE": {SUGGESTED: ""}
        | {name: f"{lead.mean():.1f} ± {lead.sem():.1f}" for name, lead in leads.items()},
    }
    print_table("Error reduction (%)", {name: dict(row) for name, row in overall.items()})
    for level in ["design", "landscape"]:
        means = results.groupby(level).mean().map("{:.1f}".format)
        print_table(f"By {level}", means.to_dict("index"))


if __name__ == "__main__":
    main()
