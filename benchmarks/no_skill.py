"""What the scores and their intervals say of models that have no skill.

    GEOSAMPLE_DATA=folder python benchmarks/no_skill.py [--repeats 8] [--csv cases.csv]

The places and classes are clustered samples of real landscapes, and the features are pure noise.
A 90% interval should miss the score of chance in 10% of cases, and so should the interval of the
difference between a forest and a constant model.
"""

import itertools
import warnings

import numpy as np
import pandas as pd
from landscapes import print_table, read_options
from pooled_auc import with_two_classes
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import roc_auc_score

import geosample as gs

CHANCE = {"roc_auc": 0.5, "matched_auc": 0.5, "boyce": 0, "tss": 0, "kappa": 0}
NOISE = ["a", "b", "c", "d"]
MODELS = {"constant": DummyClassifier(), "forest": RandomForestClassifier(20, min_samples_leaf=3)}


def cases(land, seed):
    sample, others = land.draw("clustered", 300, seed)
    if sample["target"].value_counts().reindex([0, 1], fill_value=0).min() < 30:
        return
    sample[NOISE] = np.random.default_rng([seed, 1]).normal(size=(len(sample), len(NOISE)))
    five = {"n_splits": 5, "random_state": seed}
    schemes = {
        "random": gs.vfold_cv(sample, **five),
        "blocks": gs.spatial_block_cv(sample, **five),
        "kNNDM": gs.spatial_knndm_cv(sample, others[:1000].geometry, **five),
    }
    MODELS["forest"].set_params(random_state=seed)
    study = {"target": "target", "features": NOISE, "metrics": list(CHANCE), "progress": False}
    found = gs.compare(MODELS, sample, schemes, **study)
    differences = found.differences("constant", n_resamples=199)
    for scheme in schemes:
        forest = found["forest", scheme]
        rows, intervals = forest.predictions, forest.intervals(n_resamples=199)
        plain = roc_auc_score(rows["observed"], rows["prob_1"])
        for metric, chance in CHANCE.items():
            yield {"scheme": scheme, "metric": metric} | {
                "constant": found["constant", scheme].summary().loc[metric, "pooled"],
                "forest": intervals.loc[metric, "estimate"],
                "forest, uncorrected": plain if metric == "roc_auc" else np.nan,
                "forest, mean over folds": forest.summary().loc[metric, "mean"],
                "interval misses": misses(intervals.loc[metric], chance),
                "false difference": misses(differences.loc["forest", scheme, metric], 0),
            }


def misses(row, value):
    return np.nan if row.isna().any() else float(not row["low"] <= value <= row["high"])


if __name__ == "__main__":
    options, landscapes = read_options(__doc__, repeats=8)
    warnings.simplefilter("ignore", UserWarning)  # Some folds lack a class.
    plan = itertools.product(map(with_two_classes, landscapes), range(options.repeats))
    table = pd.DataFrame(
        case for number, (land, _) in enumerate(plan) for case in cases(land, options.seed + number)
    )
    if options.csv:
        table.to_csv(options.csv, index=False)
    print(f"Means of {len(table) // len(CHANCE) // table['scheme'].nunique()} samples\n")
    for keys in (["metric", "scheme"], ["metric"]):
        means = table.groupby(keys, sort=False).mean(numeric_only=True).map("{:.3f}".format)
        print_table("Score", means.to_dict("index"))
