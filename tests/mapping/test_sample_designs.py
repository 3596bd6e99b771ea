"""The map error compared with textbook answers: weights, groups, skew and class shares."""

from types import SimpleNamespace

import elapid
import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC
from sklearn.utils.class_weight import compute_sample_weight
from xgboost import XGBClassifier

import geosample as gs
from geosample.mapping.error.classes import ClassDistribution
from geosample.mapping.error.interval import Uncertainty, unsampled_tail
from geosample.mapping.error.kriging import Posterior
from geosample.mapping.error.losses import LOSSES
from geosample.mapping.error.quantities import QuantityDistribution
from geosample.models.outcomes import Outcomes
from tests.support import points

pytestmark = pytest.mark.usefixtures("short_knndm_search")

STUDY = {"target": "y", "features": ["a", "b"], "random_state": 0, "progress": False}


def population(target, n=4_000, seed=0):
    """`target` makes y from two normal features and normal noise."""
    rng = np.random.default_rng(seed)
    a, b, noise = rng.normal(size=(3, n))
    return points(rng.uniform(0, 1e5, (n, 2)), a=a, b=b, y=target(a, b, noise))


def rare_class(a, b, noise):
    return (a + noise > 1.5).astype(int)


def stratified(places, strata, n):
    """`n` rows from each stratum, with the number of places that each represents."""
    sample = places.groupby(strata).sample(n, random_state=0)
    return sample.assign(w=strata.map(strata.value_counts()) / n)


def test_a_stratified_sample_of_classes_gives_the_maps_accuracy_and_shares():
    places = population(rare_class)
    sample = stratified(places, places["y"], 150)
    model = XGBClassifier(n_estimators=10, max_depth=2, n_jobs=1)
    mapped = gs.predict_map(model, sample, places, sample_weight="w", **STUDY)
    truth = (mapped["prediction"] == places["y"]).mean()
    assert mapped.error.estimate == pytest.approx(truth, abs=0.025)
    assert mapped.error.interval[0] < truth < mapped.error.interval[1]
    assert "read as sampling weights" in repr(mapped.error)
    share = mapped.summary().loc["prediction: 1", "estimated_share"]
    assert share == pytest.approx(places["y"].mean(), abs=0.02)
    assert "model-based" in gs.methods(mapped)
    assert "using the sampling weights" in gs.methods(mapped)


@pytest.mark.slow
def test_well_separated_classes_get_no_worse_an_estimate_than_from_random_folds():
    places, found = population(lambda a, b, _: (a + b > 0).astype(int), n=1_500), []
    for seed in range(3):
        sample, model = places.sample(100, random_state=seed), LogisticRegression(C=100)
        error = gs.estimate_map_error(model, sample, places, metric="brier", **STUDY)
        scores = model.fit(sample[["a", "b"]], sample["y"]).predict_proba(places[["a", "b"]])
        truth = np.mean((scores[:, 1] - places["y"]) ** 2)
        found.append([error.estimate - truth, error.random_cv - truth])
    ours, textbook = np.abs(found).mean(axis=0)
    assert ours < 1.5 * textbook


def test_the_classifier_lowers_the_loss_only_if_the_model_has_skill():
    rng = np.random.default_rng(0)
    observed = rng.integers(2, size=400)
    for is_skilled in (False, True):
        guess = np.where(rng.random(400) < 0.8, observed, 1 - observed)
        guess = guess if is_skilled else np.r_[observed[:200], 1 - observed[200:]]
        scores = np.eye(2)[guess]
        outcomes = Outcomes(
            observed=observed, predicted=guess, scores=scores, classes=pd.Index([0, 1])
        )
        posterior = Posterior(np.full((400, 2), 0.5), np.ones(400), np.zeros((400, 1)))
        held = SimpleNamespace(posterior=posterior, outcomes=outcomes, counts=np.ones(400))
        held.weights, held.loss_ratio = held.counts / 400, lambda *_, **__: 1.0
        distribution = ClassDistribution(LOSSES["accuracy"], held)
        before = distribution.expected_loss(posterior, outcomes).mean()
        sure = SimpleNamespace(probabilities=0.05 + 0.9 * scores, relevance=1.0)
        distribution.blend(sure, posterior, outcomes)
        after = distribution.expected_loss(posterior, outcomes).mean()
        assert after == pytest.approx(before**0.4 * 0.05**0.6 if is_skilled else 0.5, rel=0.1)


@pytest.mark.parametrize("unit", [1, 0.01, 900])
def test_classes_of_nearly_equal_area_keep_their_sampling_weights(unit):
    places = population(lambda a, b, noise: (a + noise > 0).astype(int))
    places = places.groupby("y").head(1_900)[:-31]
    plots = pd.concat([places[places["y"] == 1][:320], places[places["y"] == 0][:80]])
    weights = unit * plots["y"].map(places["y"].value_counts() / plots["y"].value_counts())
    mapped = gs.predict_map(LogisticRegression(), plots, places, sample_weight=weights, **STUDY)
    share = mapped.summary().loc["prediction: 1", "estimated_share"]
    assert share == pytest.approx(places["y"].mean(), abs=0.05)


@pytest.mark.parametrize("decimals", [1, 3, 6])
@pytest.mark.parametrize("limit", [0.9, 1.8])
def test_rounded_class_weights_are_not_read_as_sampling_weights(decimals, limit):
    places = population(lambda a, b, noise: (a + noise > limit).astype(int))
    weights = compute_sample_weight("balanced", places["y"][:400]).round(decimals)
    options = STUDY | {"sample_weight": weights}
    mapped = gs.predict_map(LogisticRegression(), places[:400], places[400:], **options)
    share = mapped.summary().loc["prediction: 1", "estimated_share"]
    assert share == pytest.approx(places["y"].mean(), abs=0.05)
    assert "The weights balance the classes" in repr(mapped)


def test_estimated_shares_include_the_points_that_lack_a_feature():
    places = population(lambda a, b, noise: (a + 0.4 * noise > 0).astype(int))
    with_gaps = places.assign(b=places["b"].mask(places["a"] > 0.5))
    mapped = gs.predict_map(XGBClassifier(n_estimators=10), places[:400], with_gaps, **STUDY)
    share = mapped.summary().loc["prediction: 1", "estimated_share"]
    assert share == pytest.approx(places["y"].mean(), abs=0.05)


@pytest.mark.parametrize(("n_gaps", "is_known"), [(5, False), (30, False), (75, True)])
def test_gaps_count_only_if_they_are_as_common_in_the_data_as_in_the_domain(n_gaps, is_known):
    places = population(lambda a, b, noise: 3 * a + b + 0.5 * noise)
    plots, places = (
        rows.assign(a=rows["a"].mask(np.arange(len(rows)) < n))
        for rows, n in [(places[:300], n_gaps), (places[300:], 925)]
    )
    model = make_pipeline(SimpleImputer(), LinearRegression())
    mapped = gs.predict_map(model, plots, places, **STUDY)
    is_scored = mapped["expected_error"].notna()
    assert (is_scored == (places["a"].notna() | is_known)).all()
    low, high = mapped.error.interval
    assert low < np.mean((mapped["prediction"] - places["y"])[is_scored] ** 2) ** 0.5 < high


def test_gaps_in_the_data_do_not_inflate_the_error_of_a_complete_domain():
    places = population(lambda a, b, noise: 3 * a + b + 0.5 * noise)
    plots = places[:400].assign(a=lambda rows: rows["a"].mask(rows.index < 80))
    model = make_pipeline(SimpleImputer(), LinearRegression())
    error = gs.estimate_map_error(model, plots, places[400:], **STUDY)
    assert error.estimate == pytest.approx(0.5, rel=0.15)


@pytest.mark.parametrize(("n", "is_small"), [(100, True), (1_000, False)])
def test_the_methods_name_the_classifier_only_if_it_counts(n, is_small):
    places = population(lambda a, b, noise: a + 0.3 * noise > 0, 1_200)
    model, options = LogisticRegression(), STUDY | {"metric": "accuracy"}
    error = gs.estimate_map_error(model, places[:n], places[n:], **options)
    assert ("Gaussian process classifier" in gs.methods(error)) == is_small


def test_a_stratified_sample_of_numbers_gives_the_maps_error_and_intervals():
    places = population(lambda a, b, noise: np.exp(0.3 * a + 0.6 * noise))
    sample = stratified(places, places["y"] > places["y"].quantile(0.9), 150)
    mapped = gs.predict_map(LinearRegression(), sample, places, sample_weight="w", **STUDY)
    truth = np.sqrt(((mapped["prediction"] - places["y"]) ** 2).mean())
    assert mapped.error.estimate == pytest.approx(truth, rel=0.08)
    is_covered = places["y"].between(mapped["lower"], mapped["upper"])
    assert is_covered.mean() == pytest.approx(0.9, abs=0.05)
    scaled = sample["w"] * 1e6
    alone = gs.estimate_map_error(LinearRegression(), sample, places, sample_weight=scaled, **STUDY)
    assert alone.estimate == pytest.approx(mapped.error.estimate, rel=1e-6)


def test_weights_that_balance_the_classes_are_not_sampling_weights():
    places = population(rare_class)
    sample, model = places.head(300), DummyClassifier(strategy="constant", constant=0)
    weights = compute_sample_weight("balanced", sample["y"])
    error = gs.estimate_map_error(
        model, sample, places, sample_weight=weights, metric="accuracy", **STUDY
    )
    assert error.estimate == pytest.approx(1 - sample["y"].mean(), abs=0.02)
    assert "sampling weights" not in gs.methods(error)


@pytest.mark.parametrize(
    "target",
    [lambda a, b, noise: np.exp(0.7 * (a + noise)), lambda a, b, noise: (a + noise - 1).clip(0)],
    ids=["log-normal", "zero-inflated"],
)
@pytest.mark.slow
def test_random_samples_of_skewed_targets_are_no_more_biased_than_random_folds(target):
    ratios = []
    for seed in range(6):
        places = population(target, 1_150, seed)
        error = gs.estimate_map_error(LinearRegression(), places[:150], places[150:], **STUDY)
        ratios.append(error.estimate / error.random_cv)
    assert np.mean(ratios) == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize(
    ("distribution", "l_skewness"),
    [(stats.norm, 0), (stats.expon, 1 / 3), (stats.lognorm(1), 0.4625)],
)
def test_the_unsampled_tail_follows_the_known_l_skewness(distribution, l_skewness):
    values, weights = distribution.ppf((np.arange(10_000) + 0.5) / 10_000), np.ones(10_000)
    for sign in (1, -1):
        tail = unsampled_tail(sign * values, weights)
        assert 100 * tail == pytest.approx(l_skewness, abs=0.002)


def test_a_stratum_for_large_values_leaves_less_of_the_tail_unsampled():
    ranks, quantiles = (np.arange(100) + 0.5) / 100, stats.lognorm(1).ppf
    values = quantiles(np.r_[0.95 * ranks, 0.95 + 0.05 * ranks])
    weighted = unsampled_tail(values, np.repeat([0.95, 0.05], 100))
    even = unsampled_tail(quantiles((np.arange(200) + 0.5) / 200), np.ones(200))
    assert weighted < 0.85 * even


@pytest.mark.parametrize("distribution", [stats.norm(), stats.expon(), stats.lognorm(1)])
def test_the_interval_covers_the_mean_squared_error_of_a_constant_model(distribution):
    covered = []
    for sample in distribution.rvs((1_000, 200), random_state=0):
        losses = (sample - sample.mean()) ** 2
        tail = unsampled_tail(sample, np.ones(200))
        parts = Uncertainty(losses.var() / losses.mean() ** 2 / 200, 0, 0, tail)
        low, high = losses.mean() * QuantityDistribution.error_interval.factors(parts)
        covered.append(low < distribution.var() < high)
    assert 0.87 <= np.mean(covered) <= 0.98


def test_the_expected_error_and_intervals_follow_noise_that_grows_with_a_feature():
    places = population(lambda a, b, noise: 3 * a + np.exp(0.6 * b) * noise)
    mapped = gs.predict_map(LinearRegression(), places[:400], places, **STUDY)
    deviation = np.exp(0.6 * places["b"])
    is_covered = places["y"].between(mapped["lower"], mapped["upper"])
    is_noisy = places["b"] > places["b"].quantile(0.9)
    assert (mapped["expected_error"] / deviation)[is_noisy].mean() == pytest.approx(1, abs=0.2)
    assert is_covered[is_noisy].mean() == pytest.approx(0.9, abs=0.07)
    assert np.corrcoef(np.log(mapped["expected_error"]), places["b"])[0, 1] > 0.9


@pytest.fixture(scope="module")
def cells():
    """Six cells from each of 80 polygons, whose labels are random."""
    polygons, rng = population(lambda a, b, noise: noise > 0, 80), np.random.default_rng(1)
    source = np.arange(80).repeat(6)
    table = polygons.iloc[source]
    xy = table.get_coordinates().to_numpy() + rng.uniform(-100, 100, (len(source), 2))
    features = {name: table[name].to_numpy() + rng.normal(0, 0.01, len(xy)) for name in "ab"}
    geometry = gpd.points_from_xy(*xy.T, crs=polygons.crs)
    return gpd.GeoDataFrame(
        features | {"y": table["y"].to_numpy(), "source": source}, geometry=geometry
    )


def test_training_polygons_do_not_leak_into_the_maps_error(cells):
    model, places = KNeighborsClassifier(3), population(rare_class, 1_000, 1)
    error = gs.predict_map(model, cells, places, **STUDY).error
    assert (error.estimate, error.random_cv) == pytest.approx((0.5, 0.5), abs=0.1)
    assert error.interval[0] < 0.5 < error.interval[1]
    assert "each of 80 groups" in gs.methods(error)
    renamed = cells.rename(columns={"source": "stand"})
    named = gs.predict_map(model, renamed, places, group="stand", **STUDY)
    assert named.folds.labels().groupby(renamed["stand"]).nunique().max() == 1
    assert named.error.summary().equals(error.summary())
    alone = gs.estimate_map_error(
        model, renamed, places, group=renamed["stand"].to_numpy(), metric="accuracy", **STUDY
    )
    assert alone.estimate == pytest.approx(error.estimate)


@pytest.mark.parametrize("n_groups", [2, 3, 7])
def test_a_few_uneven_groups_whose_column_is_not_a_default_feature(n_groups):
    places = population(lambda a, b, noise: a + noise, 600)
    places["farm"] = np.minimum(np.arange(600) % 12, n_groups - 1)
    seen = []

    class Recording(DummyRegressor):
        def fit(self, X, y):
            seen.append(list(X))
            return super().fit(X, y)

    for function in (gs.predict_map, gs.estimate_map_error):
        function(Recording(), places[:60], places, target="y", group="farm", random_state=0)
    assert set(map(tuple, seen)) == {("a", "b")}


def test_groups_that_cannot_apply_are_refused(cells):
    with pytest.raises(ValueError, match="group can't apply"):
        gs.predict_map(DummyClassifier(), cells, cells, group="source", layers="mess", **STUDY)
    with pytest.raises(gs.FoldError, match="group has only one value"):
        gs.predict_map(DummyClassifier(), cells, cells, group=[1] * len(cells), **STUDY)


def test_the_mapped_share_is_reported_with_an_estimate():
    places = population(rare_class)
    mapped = gs.predict_map(LogisticRegression(), places[:500], places, **STUDY)
    shares = mapped.summary().loc[["prediction: 0", "prediction: 1"]]
    assert shares["mapped_share"].iloc[1] == pytest.approx(mapped["prediction"].mean())
    assert shares["mapped_share"].iloc[1] < 0.8 * places["y"].mean()
    assert shares["estimated_share"].iloc[1] == pytest.approx(places["y"].mean(), abs=0.025)
    assert shares["estimated_share"].sum() == pytest.approx(1)
    assert "mapped share" in repr(mapped)
    bare = gs.predict_map(LogisticRegression(), places[:500], places, layers="prediction", **STUDY)
    assert list(bare.summary().columns[4:]) == ["mapped_share"]


PRESENCE_MODELS = {
    "logistic": LogisticRegression(),
    "forest": ExtraTreesClassifier(20, min_samples_leaf=5, random_state=0),
}
if "random_state" in elapid.MaxentModel().get_params():  # Older versions can't be seeded.
    PRESENCE_MODELS["Maxent"] = elapid.MaxentModel(
        feature_types=["linear"], use_sklearn=True, random_state=0
    )


@pytest.mark.parametrize("model", PRESENCE_MODELS.values(), ids=PRESENCE_MODELS)
def test_presences_get_a_learned_threshold(model):
    places = population(lambda a, b, noise: (a + noise > 2.2).astype(int), 800)
    study = STUDY | {"presence": "y", "layers": ["prediction", "prob_1"]}
    mapped = gs.predict_map(model, places, places, **study)
    assert (
        mapped.threshold
        == gs.predict_map(model, places, places, threshold="max_tss", **study).threshold
    )
    assert mapped["prediction"].equals(
        (mapped["prob_1"] >= mapped.threshold).astype(int).rename("prediction")
    )
    assert f"Threshold: {mapped.threshold:.3g}, chosen by max_tss" in repr(mapped)
    assert "chosen by max_tss" in gs.methods(mapped)


def test_a_models_own_threshold_is_kept():
    places = population(rare_class, 200)
    model = FixedThresholdClassifier(LogisticRegression(), threshold=0.9)
    mapped = gs.predict_map(model, places, places, presence="y", layers="prediction", **STUDY)
    assert mapped.threshold is None


@pytest.mark.parametrize("model", [LogisticRegression(class_weight="balanced"), LinearSVC()])
def test_the_feature_that_sets_a_species_range_has_the_largest_weight(model):
    places = population(rare_class, 500)
    # The presences lie in the east, where a fold's background gets high scores too.
    places["a"] = (places.geometry.x - places.geometry.x.min()) / 2e4 + 0.3 * places["a"]
    places["y"] = ((places["a"] > 3.5) & (places.index % 3 == 0)).astype(int)
    folds = gs.spatial_block_cv(places, cellsize="25 km", n_splits=3, stratify="y", random_state=0)
    options = {"presence": "y", "folds": folds, "layers": ["prediction", "applicable"]}
    weights = gs.fit_map(model, places, places, **options, **STUDY).weights
    assert weights["a"] == 1
    assert weights["b"] < 0.1
