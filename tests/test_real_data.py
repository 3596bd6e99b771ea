"""The whole job on real data. Skipped where GEOSAMPLE_DATA does not name a folder that holds it."""

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import cross_val_score, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier

import geosample as gs
from tests.support import peak_megabytes, real_data

pytestmark = pytest.mark.slow

LOGISTIC = make_pipeline(
    make_column_transformer(
        (OneHotEncoder(), make_column_selector(dtype_include="category")),
        remainder=StandardScaler(),
    ),
    LogisticRegression(max_iter=1_000),
)
TREE = DecisionTreeClassifier(max_depth=10, min_samples_split=3, ccp_alpha=0.0075, random_state=0)


@pytest.fixture
def plots(monkeypatch):
    monkeypatch.setenv("GEOSAMPLE_DATA", str(real_data("forested_wa.rda").parent))
    return gs.project(gs.datasets.fetch_forested()).drop(columns="county")


def columns(plots):
    return list(plots.columns.drop(["forested", "geometry"]))


def test_forested_scores_land_near_those_of_r(plots):
    means = []
    for seed in range(3):
        sample, _ = train_test_split(
            plots, train_size=0.8, stratify=plots["forested"], random_state=seed
        )
        schemes = {
            "random": gs.vfold_cv(sample, random_state=seed),
            "blocks": gs.spatial_block_cv(sample, random_state=seed),
        }
        features = {"tree": ["lon", "lat"], "logistic": columns(plots)}
        comparison = gs.compare(
            {"tree": TREE, "logistic": LOGISTIC},
            sample,
            schemes,
            target="forested",
            features=features,
            metrics="roc_auc",
        )
        means.append(comparison.summary()["mean"])
    found = np.mean(means, axis=0)
    assert found == pytest.approx([0.831, 0.789, 0.96, 0.95], abs=0.015)


def test_forested_autocorrelation(plots):
    tables = []
    assert (
        peak_megabytes(lambda: tables.append(gs.morans_i(plots, weights="inverse_distance").table))
        < 50
    )
    moran = tables[0]["I"]
    assert (
        moran[["precip_annual", "vapor_max"]].min()
        > 0.2
        > 0.01
        > moran[["eastness", "year"]].abs().max()
    )
    assert "no sill" in gs.variogram(plots.assign(y=plots["forested"] == "Yes"), "y").reason
    result = gs.evaluate(
        LOGISTIC,
        plots,
        gs.vfold_cv(plots, random_state=0),
        target="forested",
        features=columns(plots),
    )
    assert 10_000 < gs.variogram(result.predictions, "residual", max_lag="150 km").range < 65_000


def test_boston_polygons_in_feet():
    city = gpd.read_file(real_data("boston_canopy.gpkg"))
    folds = gs.spatial_block_cv(city, cellsize="2 km", buffer="500 m", random_state=0)
    features, target = ["canopy_percentage_2014", "land_area"], "canopy_percentage_2019"
    result = gs.evaluate(Ridge(), city, folds, target=target, features=features)
    assert result.scores["r2"].to_numpy() == pytest.approx(
        cross_val_score(Ridge(), city[features], city[target], cv=folds)
    )
    assert folds[0].analysis.distance(folds[0].assessment.union_all()).min() > 1_640.4


def test_species_sorting_bias():
    species = gs.from_xy(pd.read_csv(real_data("species.csv")), crs=7845)
    for scheme, expected in ((gs.vfold_cv, (0.15, 0.89)), (gs.spatial_clustering_cv, (0.9, 0.53))):
        tables = [
            gs.fold_sorting_bias(scheme(species, n_splits=5, random_state=s), "occ")
            for s in range(10)
        ]
        found = tuple(pd.concat(tables)[["ssb", "null_auc"]].mean())
        assert found == pytest.approx(expected, abs=0.1)
    fold = gs.vfold_cv(species, n_splits=5, random_state=0)[0]
    test, known = species.iloc[fold.test], species.iloc[fold.train].query("occ == 1")
    presence, absence = test.query("occ == 1"), test.query("occ == 0")
    pairs = gs.match_absences(presence, absence, known, random_state=0)
    matched = gs.spatial_sorting_bias(
        presence.iloc[pairs["presence"]], absence.iloc[pairs["absence"]], known
    )
    assert matched.ssb == pytest.approx(1, abs=0.1)
