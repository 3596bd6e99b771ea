"""How near each way of validating a presence-background model comes to independent surveys.

    GEOSAMPLE_DATA=folder python benchmarks/presence.py [--cache scores.csv] [--jobs 2]

The folder holds disdat/, three regions of the NCEAS benchmark (Elith et al. 2020). Each species
with 20 records or more is fitted against 2,000 of its region's background points, which also stand
for the domain. The reference is the AUC of the model of all rows on the presence-absence surveys.
Schemes have five folds. NNDM takes a fit per record, so it runs on species with up to 100.
"""

import argparse
import json
import os
import warnings
from pathlib import Path

import pandas as pd
from joblib import Parallel, delayed
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import SplineTransformer
from tqdm import tqdm

import geosample as gs

FEWEST_RECORDS, MOST_FOR_NNDM, BACKGROUND = 20, 100, 2_000
METRICS = ["roc_auc", "matched_auc", "null_auc"]
MODELS = {
    "forest": RandomForestClassifier(
        50, min_samples_leaf=3, max_samples=0.5, class_weight="balanced", random_state=0
    ),
    "splines": make_pipeline(
        SplineTransformer(n_knots=3),
        LogisticRegression(class_weight="balanced", solver="newton-cholesky"),
    ),
}


def studies(folder):
    """Each species' rows, its survey, and the names of the features."""
    for region, about in json.loads((folder / "index.json").read_text())["regions"].items():
        features = [name for name in about["features"] if name not in about["categorical"]]
        records = pd.read_parquet(folder / f"{region}_po.parquet")
        background = pd.read_parquet(folder / f"{region}_bg.parquet")
        background = background.sample(BACKGROUND, random_state=0).assign(occ=0)
        for file, test in about["tests"].items():
            survey = pd.read_parquet(folder / file)
            for species in test["species"]:
                own = records[records["spid"] == species].assign(occ=1)
                if len(own) >= FEWEST_RECORDS:
                    rows = pd.concat([own, background], ignore_index=True)
                    rows = rows[["x", "y", "occ", *features]].astype(float).astype({"occ": int})
                    data = gs.project(gs.from_xy(rows, x="x", y="y", crs=about["crs"]))
                    yield region, species, data, survey[[species, *features]], features


def schemes(data):
    domain, five = data[data["occ"] == 0].geometry, {"n_splits": 5, "random_state": 0}
    yield "random", gs.vfold_cv(data, stratify="occ", **five)
    yield "kNNDM", gs.spatial_knndm_cv(data, domain, **five)
    yield "blocks", gs.spatial_block_cv(data, stratify="occ", **five)
    yield "kNNDM, presence=", gs.spatial_knndm_cv(data, domain, presence="occ", **five)
    if data["occ"].sum() <= MOST_FOR_NNDM:
        yield "NNDM, presence=", gs.spatial_nndm_cv(data, domain, presence="occ")


def matched_null_auc(data, folds):
    """The AUC of distance alone once absences are matched (Hijmans 2012), averaged over folds."""
    scores = []
    for fold in folds:
        train, test = data.iloc[fold.train], data.iloc[fold.test]
        known, sides = train[train["occ"] == 1], [test[test["occ"] == occ] for occ in (1, 0)]
        if len(pairs := gs.match_absences(*sides, known, random_state=0)):
            rows = pd.concat([sides[0].iloc[pairs["presence"]], sides[1].iloc[pairs["absence"]]])
            scores.append(roc_auc_score(rows["occ"], -rows.distance(known.union_all())))
    return sum(scores) / len(scores)


def score(region, species, data, survey, features):
    warnings.simplefilter("ignore", UserWarning)  # Some blocks hold no presence.
    about, rows = {"region": region, "species": species, "records": data["occ"].sum()}, []
    surveyed = {}
    for name, model in MODELS.items():
        fitted = model.fit(data[features], data["occ"])
        suitability = fitted.predict_proba(survey[features].astype(float))[:, 1]
        surveyed[name] = roc_auc_score(survey[species].astype(int), suitability)
    for scheme, folds in schemes(data):
        extra = {"matched_null_auc": matched_null_auc(data, folds)} if scheme == "random" else {}
        for name, model in MODELS.items():
            options = {"target": "occ", "features": features, "metrics": METRICS, "progress": False}
            summary = gs.evaluate(model, data, folds, **options).summary()
            case = about | extra | {"scheme": scheme, "model": name, "survey": surveyed[name]}
            rows += [case | {"over": over, **summary[over]} for over in ("mean", "pooled")]
    return pd.DataFrame(rows)


def table(scores):
    """By estimate: its mean, its excess over the surveys by region, and how it tracks them."""
    keys = ["scheme", "metric"]
    kept = ["region", "scheme", "survey"]
    long = scores.melt(kept, ["roc_auc", "matched_auc"], var_name="metric").dropna()
    long["excess"] = long["value"] - long["survey"]
    groups = long.groupby(keys, sort=False)
    columns = {
        "species": groups.size(),
        "estimate": groups["value"].mean(),
        "excess": groups["excess"].mean(),
        "std_err": groups["excess"].sem(),
        "abs_error": groups["excess"].agg(lambda excess: excess.abs().mean()),
        "correlation": groups[["value", "survey"]].apply(lambda g: g["value"].corr(g["survey"])),
    }
    return pd.DataFrame(columns).join(long.pivot_table("excess", keys, "region")).round(3)


def report(scores):
    for (model, over), part in scores.groupby(["model", "over"]):
        few = part[part["records"] <= MOST_FOR_NNDM]
        for which, rows in (("all", part[~part["scheme"].str.startswith("NNDM")]), ("few", few)):
            print(f"\n{model}, {over} scores, {which} records; surveys {rows['survey'].mean():.3f}")
            print(table(rows).to_string())
    means = scores.query("model == 'forest' and over == 'mean'")
    print(means.groupby("scheme")[["null_auc", "matched_null_auc"]].mean().round(3))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--cache", type=Path, help="a CSV of the species already scored")
    parser.add_argument("--jobs", type=int, default=1)
    args = parser.parse_args()
    scores = pd.read_csv(args.cache) if args.cache and args.cache.exists() else pd.DataFrame()
    done = set(scores.get("species", []))
    todo = [s for s in studies(Path(os.environ["GEOSAMPLE_DATA"]) / "disdat") if s[1] not in done]
    results = Parallel(args.jobs, return_as="generator")(delayed(score)(*study) for study in todo)
    for result in tqdm(results, total=len(todo)):
        scores = pd.concat([scores, result])
        if args.cache:
            scores.to_csv(args.cache, index=False)
    report(scores)
