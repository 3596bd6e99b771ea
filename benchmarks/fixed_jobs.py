"""Jobs on real and reference data, beside the times of R packages."""

from pathlib import Path

import gstools
import numpy as np
import pandas as pd
from jobs import OURS, centres, leave_one_out, splitting
from sklearn import inspection
from sklearn.base import clone
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import geosample as gs

REFERENCE = Path(__file__).parents[1] / "tests" / "reference"
LOGISTIC = make_pipeline(
    make_column_transformer(
        (OneHotEncoder(), make_column_selector(dtype_include="category")),
        remainder=StandardScaler(),
    ),
    LogisticRegression(max_iter=1_000),
)


def forested(state="wa"):
    return gs.datasets.fetch_forested(state).to_crs(5070).drop(columns="county")


def matching(scheme, **options):
    data, domain = (
        gs.from_xy(pd.read_csv(REFERENCE / f"{name}.csv"), crs=5070)
        for name in ("clustered_5000", "prediction_grid")
    )
    return splitting(scheme, domain, **options)(data)


def variogram():
    data = forested()
    edges = np.linspace(0, np.hypot(*np.ptp(centres(data), axis=0)) / 3, 16)
    return {
        OURS: lambda: gs.variogram(data, "elevation"),
        "GSTools": lambda: gstools.vario_estimate(centres(data).T, data["elevation"], edges),
    }


def inverse_distance():
    data = forested()
    return {OURS: lambda: gs.morans_i(data, "elevation", weights="inverse_distance")}


def applicability():
    data, new = forested(), forested("ga")
    folds = gs.spatial_block_cv(data, random_state=0)
    features = [
        "elevation",
        "roughness",
        "precip_annual",
        "temp_annual_mean",
        "vapor_max",
        "canopy_cover",
    ]
    return {OURS: lambda: gs.area_of_applicability(data, new, folds, features=features)}


def logistic_study():
    data = forested()
    X, y = pd.DataFrame(data.drop(columns=["forested", "geometry"])), data["forested"].to_numpy()
    return data, gs.spatial_block_cv(data, random_state=0), X, y


def evaluation():
    data, folds, X, y = logistic_study()

    def bare_loop():
        for train, test in folds.split():
            clone(LOGISTIC).fit(X.iloc[train], y[train]).predict_proba(X.iloc[test])

    return {
        OURS: lambda: gs.evaluate(LOGISTIC, data, folds, target="forested").summary(),
        "bare loop": bare_loop,
    }


def importance():
    data, folds, X, y = logistic_study()
    result = gs.evaluate(LOGISTIC, data, folds, target="forested", keep_models=True)

    def per_fold():
        for model, fold in zip(result.models, folds, strict=True):
            inspection.permutation_importance(
                model, X.iloc[fold.test], y[fold.test], scoring="roc_auc"
            )

    return {OURS: lambda: gs.permutation_importance(result), "scikit-learn": per_fold}


# Jobs on fixed inputs, with the seconds that an R package took on the same kind of machine.
JOBS = {
    "NNDM, clustered_5000": (lambda: matching(gs.spatial_nndm_cv), {"blockCV (R)": 43}),
    "kNNDM, clustered_5000": (
        lambda: matching(gs.spatial_knndm_cv, n_splits=5, random_state=0),
        {"blockCV (R)": 19},
    ),
    "cluster folds, forested": (
        lambda: splitting(gs.spatial_clustering_cv)(forested()),
        {"blockCV (R)": 0.13},
    ),
    "buffered blocks, forested": (
        lambda: splitting(gs.spatial_block_cv, buffer="10 km")(forested()),
        {"spatialsample (R)": 4.1},
    ),
    "buffered leave-one-out, forested": (lambda: leave_one_out(forested()), {"blockCV (R)": 7.7}),
    "Moran's I, inverse distance, forested": (inverse_distance, {"ape (R)": 8.6}),
    "variogram, forested": (variogram, {"gstat (R)": 0.33}),
    "applicability, forested": (applicability, {"CAST (R)": 4.2}),
    "evaluate, logistic, forested": (evaluation, {}),
    "permutation importance, forested": (importance, {}),
}
