"""How near the pooled AUC comes to a map's true AUC, with and without the correction for folds.

    GEOSAMPLE_DATA=folder python benchmarks/pooled_auc.py [--repeats 2] [--csv cases.csv]

Each landscape gives a target of classes: its own, or whether its quantity is in the top third.
The truth is the AUC, at 3,000 unsampled places, of the model fitted to all 300 sampled rows.
"""

import itertools
import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
from landscapes import DOMAIN_POINTS, print_table, read_options
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

import geosample as gs

DESIGNS = ["random", "clustered", "preferential", "repeated visits"]
MODELS = {
    "forest": RandomForestClassifier(30, min_samples_leaf=2, random_state=0),
    "logistic": make_pipeline(StandardScaler(), LogisticRegression(max_iter=500)),
    "tree": DecisionTreeClassifier(min_samples_leaf=10, random_state=0),
}


def with_two_classes(land):
    target = land.places["target"]
    classes = target == target.mode()[0] if land.has_classes else target > target.quantile(2 / 3)
    return replace(land, places=land.places.assign(target=classes.astype(int)), has_classes=True)


def cases(land, design, seed):
    sample, others = land.draw(design, 300, seed)
    others, features = others[:DOMAIN_POINTS], land.features
    if sample["target"].value_counts().reindex([0, 1], fill_value=0).min() < 10:
        return
    five = {"n_splits": 5, "random_state": seed}
    schemes = {
        "kNNDM": gs.spatial_knndm_cv(sample, others[:1000].geometry, **five),
        "blocks": gs.spatial_block_cv(sample, **five),
        "clusters": gs.spatial_clustering_cv(sample, **five),
    }
    found = gs.compare(MODELS, sample, schemes, target="target", features=features, progress=False)
    for name, model in MODELS.items():
        mapped = model.fit(sample[features], sample["target"]).predict_proba(others[features])
        truth = roc_auc_score(others["target"], mapped[:, 1])
        for scheme in schemes:
            rows, scores = found[name, scheme].predictions, found[name, scheme].summary()
            yield {"landscape": land.name, "design": design, "model": name, "scheme": scheme} | {
                "mean over folds": scores.loc["roc_auc", "mean"] - truth,
                "uncorrected": roc_auc_score(rows["observed"], rows["prob_1"]) - truth,
                "pooled": scores.loc["roc_auc", "pooled"] - truth,
            }


def cells(errors):
    return {
        name: f"{errors[name].abs().mean():.3f} ({errors[name].mean():+.3f})"
        for name in ("pooled", "uncorrected", "mean over folds")
    }


if __name__ == "__main__":
    options, landscapes = read_options(__doc__, repeats=2)
    warnings.simplefilter("ignore", UserWarning)  # Some folds lack a class.
    plan = itertools.product(map(with_two_classes, landscapes), DESIGNS, np.arange(options.repeats))
    table = pd.DataFrame(
        case
        for number, (land, design, _) in enumerate(plan)
        for case in cases(land, design, options.seed + number)
    )
    if options.csv:
        table.to_csv(options.csv, index=False)
    print(f"Mean absolute error (and bias) in {len(table):,} cases\n")
    for key in ("design", "scheme", "model", "landscape"):
        rows = {name: cells(errors) for name, errors in table.groupby(key, sort=False)}
        print_table(key, rows | {"all": cells(table)})
