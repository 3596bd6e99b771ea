"""The first screen: the map, one score, and where not to trust the map."""

import re
from functools import cache

import geopandas as gpd
import numpy as np
import pytest
import shapely
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import Ridge
from sklearn.naive_bayes import GaussianNB

import geosample as gs
from geosample.core.result import Basis, number
from geosample.reporting.items import as_items
from geosample.reporting.overview import overview
from tests.reporting.pages import first_screen, text_of, written
from tests.support import FEATURES

LAND = gs.datasets.make_landscape(resolution=30)
PLOTS = LAND.sample(80, design="clustered")
STUDY = {"target": "biomass", "features": FEATURES}
BLOCKS = gs.spatial_block_cv(PLOTS, n_splits=3, random_state=0)
RANDOM = gs.vfold_cv(PLOTS, n_splits=3, random_state=0)


@cache
def mapped(layers=None):
    return gs.predict_map(Ridge(), PLOTS, LAND.rasters, layers=layers, random_state=0, **STUDY)


def scored(folds, model=None, **options):
    return gs.evaluate(model or Ridge(), PLOTS, folds, **STUDY | options)


def assessed():
    sample = gs.design_sample(mapped(), 40, random_state=0)
    truth = sample.sjoin_nearest(LAND.grid[["biomass", "geometry"]])
    return gs.assess_map(truth, observed="biomass")


def summary_of(results):
    return overview(as_items(results))


def test_the_first_screen_has_the_map_one_score_and_the_limits():
    page = written([scored(RANDOM), mapped()])
    screen, error = first_screen(page), mapped().error
    estimate, low, high = (number(value, 3) for value in (error.estimate, *error.interval))
    assert screen.count("<img") == screen.count("<strong>") == 1
    assert f"biomass for {np.isfinite(mapped()['prediction']).sum()} cells" in text_of(screen)
    assert f"RMSE {estimate} (90% interval {low} to {high})" in text_of(screen)
    assert "Model-based" in screen
    assert f"{1 - np.nanmean(mapped()['applicable']):.0%} of the map lies outside" in screen
    assert "random" not in text_of(screen)
    assert number(error.random_cv, 3) not in text_of(page)  # The evaluation has its own.


def test_the_strongest_evidence_is_the_headline_in_any_order():
    ranked = [assessed(), mapped().error, scored(BLOCKS), scored(RANDOM)]
    for at, basis in enumerate(Basis):
        for results in (ranked[at:], ranked[at:][::-1]):
            found = summary_of([*results, mapped("prediction")])
            assert (found.headline.basis, found.scored.content) == (basis, ranked[at])
            assert found.lead.content is mapped("prediction")


def test_a_validation_alone_opens_with_its_estimate():
    checked = assessed()
    estimate, _, low, high = (number(value, 3) for value in checked.summary().loc["rmse"])
    screen = text_of(first_screen(written(checked)))
    assert f"RMSE {estimate} (95% interval {low} to {high})" in screen
    assert "Design-based estimate , from 40 labelled points" in screen


def test_a_map_does_not_get_the_score_of_another_model_or_target():
    others = [scored(BLOCKS, DummyRegressor()), scored(BLOCKS, target="noise", features="slope")]
    assert summary_of([mapped("prediction"), *others]).headline is None
    tuned, same = scored(BLOCKS, Ridge(1e6)), scored(BLOCKS)
    assert summary_of([mapped("prediction"), tuned, same]).scored.content is same
    nested = scored(BLOCKS, lambda rows: Ridge())
    assert summary_of([mapped("prediction"), nested]).scored.content is nested


@pytest.mark.parametrize("metric", ["r2", "rmse"])
def test_a_comparison_opens_with_its_best_model_on_spatial_folds(metric):
    models = {"flat": Ridge(1e12), "good": Ridge()}
    schemes = {"random": RANDOM, "blocks": BLOCKS}
    result = gs.compare(models, PLOTS, schemes, metrics=metric, **STUDY)
    headline = summary_of(result).headline
    assert headline.score == number(result.summary()["pooled"]["good", "blocks", metric], 3)
    assert "good, the best of 2 models" in headline.source


def test_each_of_several_maps_has_its_first_limit_on_the_first_screen():
    limits = summary_of({"Now": mapped(), "Later": mapped("prediction")}).limits
    assert [limit.about for limit in limits[:2]] == ["Now", "Later"]
    assert "not checked for extrapolation" in limits[1].text


def test_exactly_the_cells_outside_the_area_of_applicability_are_hatched():
    outside = mapped()["applicable"] == 0
    base, hatching = mapped()._lead_picture()().images
    is_veiled = hatching.get_array()[..., 3] > 0
    zoom = len(is_veiled) // len(outside)
    assert 0 < outside.mean() < 1
    np.testing.assert_array_equal(is_veiled[::zoom, ::zoom], outside)
    assert hatching.get_window_extent().bounds == base.get_window_extent().bounds


@pytest.fixture(scope="module")
def species():
    rows = LAND.sample(300)
    rows["occ"] = (rows["biomass"] > rows["biomass"].quantile(0.8)).astype(int)
    options = {"target": "occ", "features": FEATURES}
    folds = gs.spatial_knndm_cv(rows, LAND.rasters, presence="occ", n_splits=3, random_state=0)
    schemes = {"random": gs.vfold_cv(rows, n_splits=3, random_state=0), "kNNDM": folds}
    scores = gs.compare({"bayes": GaussianNB()}, rows, schemes, **options)
    options |= {
        "presence": "occ",
        "layers": ["prob_1", "prediction", "expected_error", "applicable"],
    }
    range_map = gs.predict_map(GaussianNB(), rows, LAND.rasters, random_state=0, **options)
    return range_map, scores["bayes", "random"], scores["bayes", "kNNDM"]


def test_a_species_report_opens_with_the_matched_auc_and_has_no_confusion_matrix(species):
    page = written(species[::2])
    screen = text_of(first_screen(page))
    assert f"Matched AUC {species[2].summary()['pooled']['matched_auc']:.3f}" in screen
    assert "60 presences and 240 background points" in screen
    assert f"range covers {np.nanmean(species[0]['prediction']):.0%} of the map" in page
    assert 'alt="confusion' not in page.lower()
    assert summary_of(species).scored.content is species[2]
    assert summary_of(species[:2]).scored.content is species[0]


def test_a_saved_species_model_keeps_the_score_that_evaluate_gives(species):
    species[0].map_model.to_file("species.gsmodel")
    fitted = gs.read_map_model("species.gsmodel")
    later = fitted.predict(LAND.grid, layers="prediction")
    expected = gs.evaluate(GaussianNB(), fitted.data, fitted.folds, target="occ", features=FEATURES)
    assert later.notes[0] == expected.notes[0] == str(summary_of(later).headline)
    assert later.notes[0].startswith("Matched AUC")


@pytest.mark.parametrize("threshold", [None, 0.02, 0.98])
def test_the_interval_of_the_matched_auc_does_not_depend_on_the_threshold(species, threshold):
    fitted = species[0].map_model
    study = {"target": "occ", "features": FEATURES, "threshold": threshold}
    found = gs.evaluate(GaussianNB(), fitted.data, fitted.folds, **study)
    assert found.notes[0] == species[0].notes[0]


def test_a_species_map_has_no_score_on_random_folds(species):
    rows = species[0].map_model.data
    options = {"target": "occ", "presence": "occ", "threshold": 0.5, "folds": species[1].folds}
    range_map = gs.predict_map(GaussianNB(), rows, LAND.grid, features=FEATURES, **options)
    assert summary_of(range_map).headline is None


def test_a_class_that_was_only_on_nodata_is_the_first_limit():
    plots = PLOTS[["forest", "geometry"]].astype({"forest": object})
    plots.loc[plots.index[0]] = "reed", shapely.Point(0, 0)
    with pytest.warns(UserWarning, match="NaN was given to 1 of"):
        rows = gs.extract(plots, LAND.rasters).dropna()
    options = {"target": "forest", "features": FEATURES, "layers": "prediction"}
    gs.fit_map(GaussianNB(), rows, LAND.rasters, **options).to_file("forest.gsmodel")
    classes = gs.read_map_model("forest.gsmodel").predict(LAND.rasters)
    assert "never show the class reed" in summary_of(classes).limits[0].text
    assert "never show the class reed" in repr(classes)


def test_a_species_legend_names_the_range_and_the_file_keeps_the_codes(species):
    legend = species[0].plot("prediction").get_legend()
    assert legend.get_title().get_text() == f"Suitability threshold {species[0].threshold:.3g}"
    assert [text.get_text() for text in legend.texts] == ["Outside the range", "In the range"]
    species[0].to_file("range.tif", layers="prediction")
    assert set(gs.extract(PLOTS[["geometry"]], "range.tif")["prediction"]) == {0, 1}


def test_a_change_opens_with_its_map_and_describes_the_maps_that_it_compares():
    fitted = gs.fit_map(Ridge(), PLOTS, LAND.grid, random_state=0, **STUDY)
    later = fitted.predict(LAND.grid.assign(rainfall=LAND.grid["rainfall"] - 300))
    change = gs.map_change(fitted.predict(LAND.grid), later)
    screen = text_of(first_screen(written(change)))
    assert f"RMSE {number(later.error.estimate, 3)} " in screen
    assert "for the map after the change" in screen
    assert "Crosses: outside" in screen
    assert "of the change is outside the area of applicability" in screen
    assert gs.methods(change).count("Ridge() predicted") == 1


def test_zones_have_the_score_and_the_limits_of_their_map():
    total = mapped().aggregate(per="ha")
    alone, both = summary_of(total), summary_of([mapped(), total])
    assert alone.headline.score == number(mapped().error.estimate, 3)
    assert alone.limits[0] == both.limits[0]
    assert sum("applicability" in text for text, _ in both.limits + both.further_limits) == 1
    estimate = number(total.summary()["estimate"].item(), 3)
    assert both.total.startswith(f"Total biomass (value \u00d7 ha) in the whole map: {estimate} (")
    assert both.total.endswith("can be far off.")


def test_the_first_screen_has_the_total_of_the_zones_of_its_map():
    west, south, east, north = LAND.grid.buffer(1e4).total_bounds
    edges = np.linspace(west, east, 5)
    strips = gpd.GeoSeries(shapely.box(edges[:-1], south, edges[1:], north), crs=PLOTS.crs)
    totals, whole = (mapped().aggregate(zones, per="ha") for zones in (strips, None))
    screen = text_of(first_screen(written([mapped("prediction"), totals])))
    found = re.search(
        r"mapped part of 4 zones together: (\S+) \(90% interval (\S+) to (\S+)\)",
        screen,
    )
    estimate, low, high = (float(text.replace(",", "")) for text in found.groups())
    assert estimate == pytest.approx(totals.summary()["estimate"].sum())
    expected = whole.summary().iloc[0]
    assert high - low == pytest.approx(expected["high"] - expected["low"], rel=0.05)

    other = mapped().map_model.predict(LAND.grid, layers="prediction")
    assert summary_of([other, totals]).total is None
    overlapping = mapped("prediction").aggregate(strips.buffer(2e4), per="ha")
    assert summary_of(overlapping).total is None
    country = strips.union_all().buffer(1e7 / 3)
    nested = gpd.GeoSeries([country, strips[1].centroid.buffer(3e4)], crs=PLOTS.crs)
    assert summary_of(mapped("prediction").aggregate(nested)).total is None

    sample = gs.design_sample(mapped(), 30, random_state=0)
    checked = gs.assess_map(sample.assign(seen=sample["mapped"] + sample["point"]), observed="seen")
    assert summary_of([mapped(), totals, checked]).total is None
