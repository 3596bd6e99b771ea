import numpy as np
import pandas as pd
import pytest
import rioxarray  # noqa: F401 - adds the accessor
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.naive_bayes import GaussianNB

import geosample as gs

LAND = gs.datasets.make_landscape(resolution=30)
FEATURES = ["elevation", "rainfall"]
PLOTS = LAND.sample(80, design="clustered")
STUDY = {"features": FEATURES, "random_state": 0}


class Counting(LinearRegression):
    n_fits = 0

    def fit(self, X, y):
        Counting.n_fits += 1
        return super().fit(X, y)


@pytest.fixture(scope="module")
def fitted():
    return gs.fit_map(Counting(), PLOTS, LAND.grid, target="biomass", **STUDY)


def test_predict_map_is_fit_map_and_predict(fitted):
    before = Counting.n_fits
    ours = fitted.predict(LAND.grid)
    assert Counting.n_fits == before
    theirs = gs.predict_map(Counting(), PLOTS, LAND.grid, target="biomass", **STUDY)
    again = theirs.map_model.predict(LAND.grid)
    for layer in ours.layers:
        assert ours[layer].equals(theirs[layer])
        assert ours[layer].equals(again[layer])
    assert fitted.summary().loc["rainfall", "max"] == PLOTS["rainfall"].max()


def test_the_same_values_get_the_same_answer_anywhere(fitted):
    moved = LAND.grid.set_geometry(LAND.grid.translate(4e5)).to_crs(4326)
    here, there = fitted.predict(LAND.grid), fitted.predict(moved)
    for layer in ("prediction", "dissimilarity", "applicable"):
        assert here[layer].equals(there[layer])
    assert there.error.estimate > here.error.estimate


def test_the_fast_error_model_follows_the_new_domain(fitted, monkeypatch):
    west = LAND.grid[LAND.grid.geometry.x < LAND.grid.geometry.x.median()]
    east = LAND.grid.drop(west.index)
    exact = fitted.predict(east)["expected_error"]
    monkeypatch.setattr("geosample.mapping.error.model._EXACT_PLACES", 100)
    fitted.predict(west)
    assert fitted.predict(east)["expected_error"].to_numpy() == pytest.approx(exact, rel=0.15)


def test_a_learned_threshold_stays():
    options = {"target": "forest", "threshold": "max_tss", "layers": ["prediction", "prob_yes"]}
    fitted = gs.fit_map(GaussianNB(), PLOTS, LAND.grid, **options, **STUDY)
    later = fitted.predict(LAND.grid.assign(rainfall=0.8 * LAND.grid["rainfall"]))
    assert later.threshold == fitted.threshold != 0.5
    assert ((later["prob_yes"] >= fitted.threshold) == (later["prediction"] == "yes")).all()
    with pytest.raises(ValueError, match=r"'applicable'.*layers of fit_map"):
        fitted.predict(LAND.grid, layers=["prediction", "applicable"])
    with pytest.raises(ValueError, match="fit_map"):
        gs.predict_map(FrozenEstimator(fitted.model), PLOTS, LAND.grid, **options, **STUDY)


@pytest.mark.slow
def test_a_plot_that_has_changed_is_no_evidence_about_its_surroundings():
    """The part of the target that no feature explains is new in the second year."""
    land, covered = gs.datasets.make_landscape(resolution=40), []
    rng, xy = np.random.default_rng(0), land.grid.get_coordinates().to_numpy() / 2e4

    def year():
        waves = np.cos(xy @ rng.normal(size=(2, 30)) + rng.uniform(0, 7, 30)).sum(axis=1) / 4
        cover = rng.normal(size=len(xy))
        return land.grid.assign(cover=cover, y=2 * cover + waves + rng.normal(0, 0.2, len(xy)))

    def coverage(places, mapped):
        return places["y"].between(mapped["lower"], mapped["upper"]).mean()

    for seed in range(3):
        first, second = year(), year()
        cover = np.where(first["cover"] > 0, first["cover"] - 1, first["cover"] + 1)
        second = second.assign(y=second["y"] + 2 * (cover - second["cover"]), cover=cover)
        plots = first.sample(150, random_state=seed)
        fitted = gs.fit_map(Ridge(), plots, first, target="y", features="cover", random_state=0)
        mapped = fitted.predict(second)
        unaware = fitted.predict(second.drop(plots.index))
        covered.append([coverage(second, mapped), coverage(second.drop(plots.index), unaware)])
    aware, unaware = np.mean(covered, axis=0)
    assert unaware < 0.6 < 0.85 < aware < 0.98
    assert "other feature values" in repr(mapped)
    assert "other feature values" not in repr(fitted.predict(first))


def test_a_selection_may_drop_constants_and_coordinates():
    data = PLOTS.assign(year=np.arange(len(PLOTS)) % 2, target=PLOTS["rainfall"])
    data[["x", "y"]] = data.get_coordinates()
    study = {"target": "target", "features": ["rainfall", "elevation", "year", "x", "y"]}
    folds = gs.vfold_cv(data, n_splits=2, random_state=0)
    model = gs.select_features(LinearRegression(), data, folds, **study).model
    added = {"constants": {"year": 1}, "coordinates": ("x", "y"), "layers": "prediction"}
    mapped = gs.predict_map(model, data, LAND.grid, **study, **added)
    assert len(mapped.map_model.features) == 2
    mapped.map_model.to_file("model.gsmodel")
    again = gs.read_map_model("model.gsmodel").predict(LAND.grid)
    assert again["prediction"].to_numpy() == pytest.approx(LAND.grid["rainfall"])


def test_a_threshold_is_learned_with_whole_groups():
    trained = []

    def model(rows):
        trained.append(rows["visit"].value_counts())
        return GaussianNB()

    data = PLOTS.assign(visit=np.arange(len(PLOTS)) % 20)
    options = {"group": "visit", "threshold": "max_tss", "layers": "expected_error"}
    gs.fit_map(model, data, LAND.grid, target="forest", **options, **STUDY)
    assert len(trained) > 6
    assert all((sizes == 4).all() for sizes in trained)


def test_bare_ground_is_not_background():
    data = PLOTS.assign(cover=PLOTS["forest"].map({"yes": "forest", "no": "BG"}))
    options = {"target": "cover", "layers": "prediction"}
    assert gs.fit_map(GaussianNB(), data, LAND.grid, **options, **STUDY).threshold is None


def test_constants_are_defaults_that_a_domain_can_replace():
    data = PLOTS.assign(year=np.arange(len(PLOTS)) % 9, y=lambda rows: 2.0 * rows["year"])
    options = {"features": ["elevation", "year"], "constants": {"year": 1}, "layers": "prediction"}
    fitted = gs.fit_map(LinearRegression(), data, LAND.grid, target="y", **options)
    cases = [
        (LAND.grid, None, 2),
        (LAND.grid, {"year": 5}, 10),
        (LAND.grid.assign(year=7), None, 14),
    ]
    for domain, constants, expected in cases:
        mapped = fitted.predict(domain, constants=constants)
        assert mapped["prediction"].to_numpy() == pytest.approx(expected)
    with pytest.raises(ValueError, match="yaer"):
        fitted.predict(LAND.grid, constants={"yaer": 5})


def test_rasters_are_checked_for_each_domain(fitted):
    stack = gs.Rasters(LAND.rasters)
    layers = gs.predict_map(
        Ridge(),
        PLOTS,
        stack,
        target=PLOTS["rainfall"].to_numpy(),
        features="rainfall",
        layers="prediction",
    )
    rainfall = layers.to_xarray()["prediction"]
    others = gs.Rasters(stack, names=[name.replace("rainfall", "old") for name in stack.names])
    with pytest.raises(ValueError, match="no band 'rainfall'"):
        fitted.predict(others)
    elsewhere = (10 * rainfall + 1e4).assign_coords(x=rainfall["x"] + 5e5).rio.write_crs(stack.crs)
    moved = gs.Rasters({"rainfall": elsewhere, "elevation": elsewhere * 0 + 800})
    with pytest.warns(UserWarning, match="'rainfall' runs from"):
        fitted.predict(moved, layers="prediction")
    for values, message in [
        (rainfall / 25.4, "25.4 times"),
        (rainfall + 5e3, "but its band is near"),
    ]:
        with pytest.warns(UserWarning, match=message):
            fitted.predict([others, gs.Rasters({"rainfall": values})], layers="prediction")


@pytest.mark.parametrize("out", [None, "map.tif"])
def test_a_map_serves_as_rasters(out):
    options = {"target": "forest", "layers": ["prediction", "prob_yes"], "out": out}
    mapped = gs.predict_map(GaussianNB(), PLOTS, LAND.rasters, **options, **STUDY)
    found = gs.extract(PLOTS[["geometry"]], mapped)
    assert found["prediction"].tolist() == mapped.model.predict(PLOTS[FEATURES]).tolist()
    expected = mapped.model.predict_proba(PLOTS[FEATURES])[:, 1]
    pd.testing.assert_series_equal(
        found["prob_yes"],
        pd.Series(expected, PLOTS.index, name="prob_yes"),
        atol=1e-5,
        check_dtype=False,
    )
    assert len(gs.sample_domain(mapped, 5, random_state=0)) == 5
    with pytest.raises(TypeError, match="points"):
        gs.Rasters(mapped.map_model.predict(LAND.grid))


def test_a_weak_feature_far_beyond_its_range_is_not_applicable():
    rng = np.random.default_rng(0)
    plots = LAND.sample(300).assign(weak=rng.uniform(0, 1, 300), weight=1.0)
    plots[list("abcd")] = rng.normal(size=(300, 4))
    plots["y"] = plots.eval("a + b + c + d") + 0.2 * plots["weak"] + rng.normal(0, 0.5, 300)
    plots.loc[plots.index[-1], ["weak", "weight"]] = 100, 0  # It must not widen the range.
    features, folds = [*"abcd", "weak"], gs.spatial_block_cv(plots, n_splits=5, random_state=0)
    study = {"target": "y", "features": features, "sample_weight": "weight", "random_state": 0}
    layers = ["prediction", "applicable", "density"]
    model = gs.fit_map(LinearRegression(), plots, plots, folds=folds, layers=layers, **study)
    new = plots.iloc[[0] * 4].reset_index(drop=True).assign(weak=[0.5, 1.9, -1.1, 10])
    mapped = model.predict(new)
    assert mapped["prediction"].iloc[3] - mapped["prediction"].iloc[0] > 1  # Twice the error.
    assert mapped["applicable"].tolist() == [True, True, False, False]
    assert (mapped["density"] > 0).tolist() == [True, True, False, False]

    folds = gs.spatial_block_cv(plots[:-1], n_splits=5, random_state=0)
    published = gs.area_of_applicability(
        plots[:-1], new, folds, features=features, weights=model.weights
    )
    assert published.inside.all()
