import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import geosample as gs

pytestmark = pytest.mark.usefixtures("short_knndm_search")

LAND = gs.datasets.make_landscape(resolution=60)
GRID, FEATURES = LAND.grid, LAND.features
PLOTS = LAND.sample(100, design="clustered")
TREE = DecisionTreeRegressor(min_samples_leaf=3, random_state=0)


def estimate(model=TREE, data=PLOTS, domain=GRID, **options):
    defaults = {"target": "biomass", "features": FEATURES, "random_state": 0, "progress": False}
    return gs.estimate_map_error(model, data, domain, **defaults | options)


def true_score(model, data, domain, metric="rmse", target="biomass", features=FEATURES):
    fitted = clone(model).fit(data[features], data[target])
    if metric == "brier":
        probabilities = fitted.predict_proba(domain[features])
        return metrics.brier_score_loss(domain[target], probabilities, labels=fitted.classes_)
    score = {
        "rmse": metrics.root_mean_squared_error,
        "mae": metrics.mean_absolute_error,
        "accuracy": metrics.accuracy_score,
    }[metric]
    return score(domain[target], fitted.predict(domain[features]))


def line(n, seed, noise=1.0):
    """y = 3 x + noise, at places that are independent of both."""
    rng = np.random.default_rng(seed)
    x, places = rng.normal(size=n), rng.uniform(0, 1e5, (2, n))
    geometry = gpd.points_from_xy(places[0] + 45e4, places[1] + 5e6)
    y = 3 * x + noise * rng.normal(size=n)
    return gpd.GeoDataFrame({"x": x, "y": y}, geometry=geometry, crs=32633)


def assert_valid(error):
    assert np.isfinite(error.expected_error).all()
    assert 0 <= error.interval[0] <= error.estimate <= error.interval[1] < np.inf


@pytest.fixture(scope="module")
def plain():
    return estimate()


@pytest.mark.parametrize(("metric", "truth"), [("rmse", 1), ("mae", np.sqrt(2 / np.pi))])
def test_the_error_of_a_correct_model_is_the_noise(metric, truth):
    options = {"target": "y", "features": None, "metric": metric}
    error = estimate(LinearRegression(), line(400, 0), line(2000, 1), **options)
    assert error.estimate == pytest.approx(truth, rel=0.08)
    assert error.interval[0] < truth < error.interval[1] < 1.4 * error.interval[0]


@pytest.mark.slow
def test_it_is_nearer_the_truth_than_random_folds_on_biased_samples():
    misses, covered = [], 0
    for seed in range(8):
        land = gs.datasets.make_landscape(resolution=100, random_state=seed)
        plots = land.sample(150, design=["clustered", "preferential"][seed % 2])
        domain = land.grid.iloc[::4]
        error, truth = estimate(TREE, plots, domain), true_score(TREE, plots, domain)
        misses.append(np.abs(np.array([error.estimate, error.random_cv]) / truth - 1))
        covered += error.interval[0] < truth < error.interval[1]
    own, random = np.mean(misses, axis=0)
    assert own < 0.7 * random
    assert covered >= 6


@pytest.mark.parametrize("metric", ["brier", "accuracy"])
@pytest.mark.parametrize("names", [["low", "high"], ["low", "middle", "high"]])
def test_classes_by_name(metric, names):
    grid = GRID.assign(kind=pd.qcut(GRID["biomass"], len(names), labels=names).astype(str))
    plots = grid.sample(300, random_state=0)
    error = estimate(GaussianNB(), plots, grid, target="kind", metric=metric)
    truth = true_score(GaussianNB(), plots, grid, metric, "kind")
    assert error.estimate == pytest.approx(truth, rel=0.12)
    assert_valid(error)
    assert error.interval == pytest.approx((truth, truth), rel=0.3)
    mean = error.expected_error.mean()
    assert error.estimate == pytest.approx(1 - mean if metric == "accuracy" else mean)


def test_the_expected_error_is_high_where_the_model_is_wrong():
    domain = line(500, 1)
    error = estimate(DummyRegressor(), line(200, 0), domain, target="y", features=["x"])
    assert np.corrcoef(error.expected_error, np.hypot(3 * domain["x"], 1))[0, 1] > 0.95
    assert np.sqrt((error.expected_error**2).mean()) == pytest.approx(error.estimate)


def test_the_result_keeps_the_index_and_leaves_the_input_alone(plain):
    data, domain = PLOTS.set_index("soil"), GRID.set_index(["soil", "forest"])
    before = data.copy(), domain.copy()
    error = estimate(TREE, data, domain)
    assert error.expected_error.index.equals(domain.index)
    assert error.estimate == plain.estimate
    assert data.equals(before[0])
    assert domain.equals(before[1])
    assert not hasattr(TREE, "tree_")


def test_repr_and_map(plain):
    assert f"RMSE {plain.estimate:.4g} (90% interval" in repr(plain)
    ax = plain.plot()
    assert "RMSE" in ax.get_title() + ax.get_title("left")


@pytest.mark.slow
def test_workers_give_the_same_result(plain):
    assert estimate(n_jobs=2).expected_error.equals(plain.expected_error)


def test_it_fits_eleven_models():
    sizes = []
    estimate(lambda train: sizes.append(len(train)) or TREE)
    assert len(sizes) == 11
    assert sizes.count(len(PLOTS)) == 1


def test_polygons_and_a_domain_in_another_crs():
    model, plots = LinearRegression(), LAND.sample(300)
    error = estimate(model, plots.set_geometry(plots.buffer(100)), GRID.to_crs(4326))
    assert error.estimate == pytest.approx(estimate(model, plots).estimate, rel=0.03)


def test_a_constant_feature_changes_nothing():
    model, data = LinearRegression(), PLOTS.assign(year=2020)
    error = estimate(model, data, GRID.assign(year=2030), features=[*FEATURES, "year"])
    assert error.estimate == pytest.approx(estimate(model).estimate)
    assert_valid(estimate(model, data, GRID.assign(year=2030), features=["year"]))


@pytest.mark.parametrize("target", ["biomass", "forest"])
def test_the_error_is_unknown_at_gaps_that_the_training_rows_do_not_have(target):
    model = TREE if target == "biomass" else DecisionTreeClassifier(max_depth=3, random_state=0)
    fitted = gs.fit_map(model, PLOTS, GRID, target=target, features=FEATURES, random_state=0)
    is_gap = GRID["noise"] > 0.5
    mapped = fitted.predict(GRID.assign(slope=GRID["slope"].mask(is_gap)))
    assert mapped["prediction"].notna().all()
    for layer in {"lower", "upper", "expected_error"} & set(mapped.layers):
        assert (mapped[layer].isna() == is_gap).all()
    complete = fitted.predict(GRID[~is_gap]).error
    assert mapped.error.estimate == pytest.approx(complete.estimate, rel=0.01)
    assert f"The error is unknown at {is_gap.sum():,} points" in repr(mapped)
    assert mapped.error.title.endswith(f"for {1 - is_gap.mean():.0%} of the points")
    with pytest.raises(ValueError, match="lacks values of 'slope' that the training rows have"):
        fitted.predict(GRID.assign(slope=np.nan))


def test_gaps_in_the_features():
    grid = GRID.assign(slope=GRID["slope"].mask(GRID["noise"] > 0.5))
    assert_valid(estimate(TREE, grid.loc[PLOTS.index], grid))
    with pytest.raises(gs.FoldError, match=r"failed to predict the domain.*NaN"):
        estimate(LinearRegression(), PLOTS, grid)


def test_a_category_that_lies_in_one_holdout():
    data, domain = line(90, 0), line(500, 1)
    domain["kind"] = np.where(domain["x"].abs() < 0.1, "rare", "common")
    data["kind"] = ["rare"] + ["common"] * 89
    encoder = make_column_transformer((OneHotEncoder(), ["kind"]), remainder="passthrough")
    error = estimate(
        make_pipeline(encoder, LinearRegression()), data, domain, target="y", features=None
    )
    assert error.estimate == pytest.approx(1, rel=0.2)
    assert error.n_failed == 2
    assert f"failed on {error.n_failed} hold-outs" in repr(error)


def test_a_model_that_fails_on_most_holdouts_says_why():
    def failing(train):
        return TREE if len(train) == len(PLOTS) else DecisionTreeRegressor(max_depth=-1)

    with pytest.raises(gs.FoldError, match=r"Only 0 of .*max_depth"):
        estimate(failing)


def test_two_visits_to_each_place_are_judged_as_one():
    data, model = line(150, 0), DecisionTreeRegressor(random_state=0)
    once, twice = (
        estimate(model, pd.concat([data] * times), line(1000, 1), target="y", features=["x"])
        for times in (1, 2)
    )
    assert twice.estimate == pytest.approx(once.estimate, rel=0.07)


def test_repeated_rows_do_not_make_the_estimate_optimistic():
    data, model = line(60, 0), DecisionTreeRegressor(random_state=0)
    options = {"target": "y", "features": ["x"]}
    error = estimate(model, pd.concat([data] * 3), line(1000, 1), **options)
    truth = true_score(model, data, line(1000, 1), **options)
    assert error.random_cv < truth / 3
    assert error.estimate == pytest.approx(truth, rel=0.3)


@pytest.mark.slow
def test_repeated_visits_do_not_make_a_classifiers_estimate_optimistic():
    data, domain = (line(n, seed, 3).eval("y = y > 0") for n, seed in [(150, 0), (2000, 1)])
    model, options = DecisionTreeClassifier(), {"target": "y", "features": ["x"]}
    error = estimate(model, pd.concat([data] * 4), domain, metric="accuracy", **options)
    assert error.random_cv > 0.95
    truth = true_score(model, data, domain, "accuracy", **options)
    assert error.interval[0] < truth < error.interval[1] < 0.85


def test_all_rows_at_one_site():
    assert_valid(estimate(data=PLOTS.set_geometry([PLOTS.geometry.iloc[0]] * 100, crs=PLOTS.crs)))


@pytest.mark.parametrize("metric", ["rmse", "brier", "accuracy"])
def test_a_distant_domain_stays_in_range(metric):
    far = GRID.set_geometry(GRID.translate(0, 2e6)).assign(rainfall=GRID["rainfall"] + 1e6)
    if metric == "rmse":
        error, limit = estimate(domain=far), np.ptp(PLOTS["biomass"])
        assert PLOTS["biomass"].std() < error.estimate < limit
        assert f"At {len(far):,} points" in repr(error)
    else:
        error = estimate(GaussianNB(), domain=far, target="forest", metric=metric)
        assert error.interval[1] <= 1
    assert_valid(error)


@pytest.mark.parametrize("slope", [0, 1])
def test_a_perfect_regressor(slope):
    data = line(50, 0).assign(y=lambda rows: slope * rows["x"])
    error = estimate(LinearRegression(), data, line(99, 1), target="y", features=["x"])
    assert_valid(error)
    assert error.interval[1] < 1e-9


def test_a_perfect_classifier_leaves_room_for_rare_mistakes():
    data = line(100, 0).assign(x=lambda rows: np.sign(rows["x"]), y=lambda rows: rows["x"] > 0)
    options = {"target": "y", "features": ["x"], "metric": "accuracy"}
    error = estimate(DecisionTreeClassifier(), data, data, **options)
    assert error.estimate == pytest.approx(1, abs=1e-3)
    assert error.interval == pytest.approx((0.97, 1), abs=1e-3)


def test_a_model_far_better_than_the_kriging_keeps_its_small_error():
    def wave(rows):
        return rows.assign(y=np.sin(40 * rows["x"]) + rows["y"] / 100 - 0.03 * rows["x"])

    data, domain = wave(line(400, 0)), wave(line(1000, 1))
    data = data[data.geometry.x < data.geometry.x.quantile(0.3)]
    model = make_pipeline(FunctionTransformer(lambda x: np.sin(40 * x)), LinearRegression())
    error = estimate(model, data, domain, target="y", features=["x"])
    assert error.estimate == pytest.approx(0.01, rel=0.2)


def test_a_large_sample_is_judged_by_the_model_and_not_by_the_surrogate(monkeypatch):
    monkeypatch.setattr("geosample.mapping.error.fitted_process._KRIGED_ROWS", 100)
    grid = gs.datasets.make_landscape(resolution=120, noise=0.02).grid
    grid = grid.join(grid.get_coordinates()).sample(frac=1, random_state=0)
    data, domain, features = grid.iloc[:4000], grid.iloc[4000:], ["x", "y"]
    error = estimate(TREE, data, domain, features=features)
    truth = true_score(TREE, data, domain, features=features)
    assert error.estimate == pytest.approx(truth, rel=0.2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metric": "r2"}, "metric must be one of 'rmse', 'mae', 'brier', 'accuracy'"),
        ({"metric": "brier"}, "fits it: 'rmse', 'mae'"),
        ({"model": GaussianNB(), "target": "forest"}, "fits it: 'brier', 'accuracy'"),
        ({"model": RidgeClassifier(), "target": "forest", "metric": "brier"}, "it: 'accuracy'"),
        ({"model": LogisticRegression(C=-1), "target": "forest"}, "failed to fit the data"),
        ({"data": PLOTS.head(29)}, "at least 30 rows of data; got 29"),
        ({"data": PLOTS.to_crs(4326)}, "gs.project"),
        ({"domain": LAND.area}, "with the features, but it lacks 'elevation'"),
        ({"domain": GRID.head(0)}, "domain is empty"),
    ],
)
def test_errors_name_the_cause(options, message):
    with pytest.raises(ValueError, match=message):
        estimate(**options)


def test_the_smallest_inputs():
    assert_valid(estimate(data=PLOTS.head(30), domain=GRID.head(1)))
    assert_valid(estimate(RidgeClassifier(), target="forest", metric="accuracy"))


def test_nodata_values_in_the_domain_are_not_capped_away():
    domain = GRID.assign(rainfall=GRID["rainfall"].mask(np.arange(len(GRID)) < 40, -99_999))
    truth = true_score(LinearRegression(), PLOTS, domain)
    assert estimate(LinearRegression(), domain=domain).estimate == pytest.approx(truth, rel=0.1)


def test_sea_cells_are_left_out_and_counted_apart(plain):
    sea = GRID.head(500).assign(**dict.fromkeys(FEATURES, np.nan))
    error = estimate(domain=pd.concat([sea, GRID], ignore_index=True))
    assert (error.estimate, *error.interval) == pytest.approx((plain.estimate, *plain.interval))
    assert error.n_empty == error.expected_error.isna().sum() == 500
    assert "500 points with no features left out" in repr(error)


@pytest.mark.parametrize(
    ("model", "target", "junk"),
    [(LinearRegression(), "biomass", 1e4), (RidgeClassifier(), "forest", PLOTS["forest"].iloc[0])],
)
def test_rows_of_no_weight_leave_the_error_and_intervals_alone(model, target, junk):
    flagged = GRID.sample(15, random_state=0).assign(**{target: junk})
    flagged = flagged.astype({target: PLOTS[target].dtype})
    data = pd.concat([flagged.assign(w=0.0), PLOTS.assign(w=1.0)], ignore_index=True)
    study = {"target": target, "features": FEATURES, "random_state": 0}
    clean = gs.predict_map(model, PLOTS, GRID, **study)
    weighted = gs.predict_map(model, data, GRID, sample_weight="w", **study)
    pd.testing.assert_frame_equal(weighted.error.summary(), clean.error.summary(), rtol=1e-5)
    for layer in {"upper", "expected_error"} & set(clean.layers):
        pd.testing.assert_series_equal(weighted[layer], clean[layer], rtol=1e-4)


def test_too_few_rows_of_any_weight():
    data = PLOTS.assign(w=np.arange(len(PLOTS)) < 20)
    with pytest.raises(ValueError, match="at least 30 rows of data; got 20"):
        gs.predict_map(TREE, data, GRID, target="biomass", features=FEATURES, sample_weight="w")


@pytest.mark.slow
def test_shared_fits_give_the_same_results_as_separate_ones():
    study = {"target": "biomass", "features": FEATURES, "random_state": 3}
    folds = gs.spatial_knndm_cv(PLOTS, GRID, n_splits=5, random_state=3)
    separate = gs.predict_map(TREE, PLOTS, GRID, folds=folds, **study)
    alone = estimate(random_state=3)
    for n_jobs in (None, 1, 2):
        shared = gs.predict_map(TREE, PLOTS, GRID, n_jobs=n_jobs, **study)
        assert shared.folds.labels().equals(folds.labels())
        pd.testing.assert_series_equal(shared.weights, separate.weights)
        assert shared.error.estimate == pytest.approx(separate.error.estimate, rel=1e-9)
        assert shared.error.estimate == pytest.approx(alone.estimate, rel=1e-9)


def test_all_layers_of_a_regressor_take_twelve_fits(monkeypatch):
    sizes, fit = [], LinearRegression.fit
    monkeypatch.setattr(
        LinearRegression, "fit", lambda m, X, y: sizes.append(len(y)) or fit(m, X, y)
    )
    gs.predict_map(LinearRegression(), PLOTS, GRID, target="biomass", features=FEATURES)
    assert len(sizes) == 12


@pytest.mark.slow
def test_on_an_even_sample_the_matched_folds_are_the_random_ones_too(monkeypatch):
    sizes, fit = [], LinearRegression.fit
    monkeypatch.setattr(
        LinearRegression, "fit", lambda m, X, y: sizes.append(len(y)) or fit(m, X, y)
    )
    monkeypatch.setattr("geosample.mapping.error.fitted_process._TUNING_ROWS", 200)
    data, domain = line(1_200, 0), line(3_000, 1)
    mapped = gs.predict_map(LinearRegression(), data, domain, target="y", random_state=0)
    assert sizes == [1_200, *[960] * 5]
    assert "5 random hold-outs" in gs.methods(mapped)
    scores = gs.evaluate(LinearRegression(), data, mapped.folds, target="y").summary()
    assert mapped.error.random_cv == pytest.approx(scores.loc["rmse", "pooled"])
    assert mapped.error.estimate == pytest.approx(1, rel=0.06)
