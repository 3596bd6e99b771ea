"""The estimates match R's on samples from elsewhere, and the truth over many draws."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import geosample as gs
from geosample.survey import measures
from geosample.survey.design import SpreadDesign
from geosample.survey.domains import find_candidates
from geosample.survey.estimator import Estimator
from tests.support import REFERENCE
from tests.survey.maps import points

FROM_R = json.loads((REFERENCE / "stratified_expected.json").read_text())
WITH_ERROR = ["estimate", "std_err"]


def stratified(**options):
    sample = pd.read_csv(REFERENCE / "stratified_sample.csv")
    return gs.assess_map(sample, areas=FROM_R["areas"], **options)


def test_classes_match_mapaccuracy():
    checked = stratified(observed="observed")
    assert checked.summary().loc["accuracy", WITH_ERROR].tolist() == pytest.approx(
        FROM_R["accuracy"]
    )
    for (label, measure), row in checked.class_report().iterrows():
        assert row[WITH_ERROR].tolist() == pytest.approx(FROM_R[measure][label], rel=1e-9)
        assert row["low"] < row["estimate"] < row["high"]
    matrix = checked.confusion_matrix()
    assert np.trace(matrix) == pytest.approx(FROM_R["accuracy"][0])
    assert (94_500 * matrix.sum()).tolist() == pytest.approx(
        [a for a, _ in FROM_R["area"].values()]
    )


def test_numbers_match_the_survey_package():
    options = {"observed": "biomass", "mapped": "mapped_biomass"}
    summary = stratified(**options).summary()
    assert summary.index.tolist() == ["mean", "bias", "rmse", "mae", "r2"]
    for measure in ["mean", "bias", "rmse", "mae"]:
        assert summary.loc[measure, WITH_ERROR].tolist() == pytest.approx(FROM_R[measure], rel=1e-9)
    by_district = stratified(by="district", **options).summary()
    for district, expected in FROM_R["mean_by_district"].items():
        assert by_district.loc[(district, "mean"), WITH_ERROR].tolist() == pytest.approx(expected)


def test_the_example_of_olofsson():
    counts = [66, 0, 5, 4, 0, 55, 8, 12, 1, 0, 153, 11, 2, 1, 9, 313]
    pairs = pd.MultiIndex.from_product([range(4)] * 2, names=["mapped", "truth"])
    areas = dict(enumerate([18_000, 13_500, 288_000, 580_500]))
    checked = gs.assess_map(
        pairs.repeat(counts).to_frame(index=False), observed="truth", strata="mapped", areas=areas
    )
    found = checked.class_report().xs("area", level="measure")
    assert found["estimate"].round().tolist() == [21_158, 11_686, 285_770, 581_386]
    assert (1.96 * found["std_err"]).round().tolist() == [6_158, 3_756, 15_510, 16_282]
    assert checked.summary().loc["accuracy", WITH_ERROR].tolist() == pytest.approx(
        [0.9465, 0.0185 / 1.96], abs=5e-5
    )


@pytest.mark.parametrize("hits", [0, 1, 7, 50, 99, 100])
def test_a_simple_random_sample_gets_the_clopper_pearson_interval(hits):
    sample = pd.DataFrame({"mapped": np.arange(100) % 2})
    sample["truth"] = np.where(np.arange(100) < hits, sample["mapped"], 1 - sample["mapped"])
    row = gs.assess_map(sample, observed="truth", strata=None).summary().loc["accuracy"]
    exact = stats.binomtest(hits, 100).proportion_ci()
    assert [row["low"], row["high"]] == pytest.approx([exact.low, exact.high], abs=0.002)


def test_a_symmetric_simple_random_sample_gets_students_interval():
    values = stats.norm.ppf((np.arange(40) + 0.5) / 40)
    checked = gs.assess_map(pd.DataFrame({"y": values}), observed="y", mapped=None, strata=None)
    row = checked.summary().loc["mean"]
    assert row["std_err"] == pytest.approx(stats.sem(values))
    assert row["high"] == pytest.approx(stats.t.ppf(0.975, 39) * stats.sem(values), rel=0.02)


def test_r2_and_its_standard_error_match_the_jackknife():
    sample = points().sample(300, random_state=0)
    y, x = sample["true_height"].to_numpy(), sample["height"].to_numpy()
    row = gs.assess_map(sample, observed=y, mapped=x, strata=None).summary().loc["r2"]
    assert row["estimate"] == pytest.approx(1 - np.mean((x - y) ** 2) / y.var())
    left = [1 - np.delete((x - y) ** 2, n).mean() / np.delete(y, n).var() for n in range(300)]
    assert row["std_err"] == pytest.approx(np.sqrt(299 * np.var(left)), rel=0.03)


def test_a_class_that_was_not_met_has_room_in_the_largest_stratum():
    sample = pd.DataFrame({"mapped": ["land"] * 50 + ["lake"] * 50})
    options = {"strata": "mapped", "areas": {"land": 1_000, "lake": 10}}
    report = gs.assess_map(sample, observed="mapped", **options).class_report()
    assert (report["high"] > report["low"]).all()
    # No lake among 50 points allows up to 7% of the land to be lake.
    assert report.loc[("lake", "area"), "high"] == pytest.approx(10 + 71, rel=0.08)
    assert report.loc[("lake", "producers_accuracy"), "low"] < 0.2


def test_a_census_has_no_sampling_error():
    domain = points()[::40]
    sample = gs.design_sample(domain, 50, mapped="cover")
    row = gs.assess_map(sample, observed="true_cover").summary().loc["accuracy"]
    truth = (domain["cover"] == domain["true_cover"]).mean()
    assert row.tolist() == pytest.approx([truth, 0, truth, truth])


def draws_of(mapped, n_draws):
    """Samples of 120 as assess_map weighs them, without the cost of tables."""
    found = find_candidates(points(), mapped, None, 0, False, 120)
    design, rng = SpreadDesign(found, 120), np.random.default_rng(0)
    for _ in range(n_draws):
        rows, neighbors = design.draw(rng)
        known = {} if found.values is None else {"map_values": found.values[rows]}
        shares, inclusion = design.areas / 2_000, 1 / design.areas
        yield (
            rows,
            Estimator(
                shares, found.strata[rows], neighbors, inclusion, map_mean=found.mean_value, **known
            ),
        )


def assert_unbiased_and_covered(estimates, truth, max_variance_ratio=1.5):
    estimate, std_err, low, high = np.array(estimates).T
    assert abs(estimate.mean() - truth) < 3.5 * estimate.std() / np.sqrt(len(estimate))
    assert 0.8 < np.mean(std_err**2) / estimate.var() < max_variance_ratio
    assert np.mean((low <= truth) & (truth <= high)) > 0.87


@pytest.mark.slow
def test_numbers_are_unbiased_and_covered_over_many_draws():
    y, x = points()["true_height"].to_numpy(), points()["height"].to_numpy()
    everywhere = np.ones(120, dtype=bool)
    found = [
        measures.number_measures(design, y[rows], x[rows], everywhere, 0.9)
        for rows, design in draws_of("height", 500)
    ]
    truths = {"mean": y.mean(), "bias": np.mean(x - y), "mae": np.abs(x - y).mean()}
    for measure, truth in (truths | {"rmse": np.sqrt(np.mean((x - y) ** 2))}).items():
        assert_unbiased_and_covered([each[measure] for each in found], truth)
    assert np.var([each["mean"].estimate for each in found]) < 0.9 * np.var(y - x) / 120


@pytest.mark.slow
def test_a_rare_class_is_unbiased_and_covered_over_many_draws():
    is_water, everywhere = (points()["true_cover"] == "open water").to_numpy(), np.ones(120, bool)
    found = [
        measures.class_share(design, is_water[rows], everywhere, 0.9)
        for rows, design in draws_of("cover", 500)
    ]
    assert_unbiased_and_covered(found, is_water.mean())


@pytest.mark.slow
def test_half_a_sample_is_unbiased_and_covered():
    """The truth is smooth, so most of the variance comes from which points were labelled."""
    domain = points()[["geometry"]]
    design = SpreadDesign(find_candidates(domain, None, None, 0, False, 80), 80)
    found = []
    for seed in range(100):
        half = design.sample(seed)[:40]
        checked = gs.assess_map(half, observed=half.geometry.x / 7, level=0.9)
        found.append(checked.summary().loc["mean"])
    # A point that lost its neighbour is compared with its whole stratum, which is cautious.
    assert_unbiased_and_covered(found, domain.geometry.x.mean() / 7, max_variance_ratio=2)


@pytest.mark.slow
def test_the_rmse_is_covered_when_errors_have_long_tails():
    errors, everywhere = np.random.default_rng(0).standard_t(4, 2_000), np.ones(120, dtype=bool)
    rmse = [
        measures.number_measures(design, errors[rows], np.zeros(120), everywhere, 0.9)["rmse"]
        for rows, design in draws_of("height", 400)
    ]
    assert np.mean([low <= np.sqrt(np.mean(errors**2)) <= high for *_, low, high in rmse]) > 0.88


def test_a_few_pairs_of_neighbours_that_agree_do_not_hide_the_variance():
    hits, everywhere = np.arange(12) < 4, np.ones(12, dtype=bool)
    paired = Estimator(np.full(12, 1 / 12), np.zeros(12, dtype=int), np.arange(12) ^ 1)
    found = measures.class_share(paired, hits, everywhere, 0.95)
    assert found.std_err == pytest.approx(stats.sem(hits))


@pytest.mark.parametrize("n_lakes", [2, 16])
def test_a_small_stratum_with_only_hits_may_have_misses(n_lakes):
    sample = pd.DataFrame({"mapped": ["land"] * 38 + ["lake"] * n_lakes})
    options = {"strata": "mapped", "areas": {"land": 10_000, "lake": 100}}
    report = gs.assess_map(sample, observed="mapped", **options).class_report()
    exact = 100 * stats.binomtest(n_lakes, n_lakes).proportion_ci().low
    assert report.loc[("lake", "area"), "low"] == pytest.approx(exact, abs=5)
    assert report.loc[("land", "area"), "high"] == pytest.approx(10_100 - exact, abs=5)
    assert report.loc[("lake", "area"), "std_err"] == 0
