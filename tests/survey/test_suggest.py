"""suggest_plots covers what the training plots do not."""

from functools import cache

import numpy as np
import pytest
import shapely
from geopandas.testing import assert_geodataframe_equal
from scipy.spatial.distance import cdist
from sklearn.linear_model import Ridge

import geosample as gs
from geosample.survey import suggest
from tests.survey.maps import points

MIDDLE = 500_000


@pytest.fixture(autouse=True)
def _few_locations(monkeypatch):
    monkeypatch.setattr(suggest, "_LOCATIONS", 600)


@cache
def land():
    return gs.datasets.make_landscape(resolution=30)


@cache
def trained_in_the_west():
    west = land().grid[land().grid.geometry.x < MIDDLE].sample(80, random_state=0)
    study = {"target": "biomass", "features": land().features, "random_state": 0}
    return gs.fit_map(Ridge(), west, land().rasters, **study)


def test_each_plot_is_the_best_addition_by_brute_force():
    rng = np.random.default_rng(0)
    targets, options, plots = (rng.random((n, 3)) for n in (80, 40, 5))
    weights = rng.random(80)
    for chosen in suggest._greedy_cover(targets, weights, options, plots, 10):
        costs = [weights @ cdist(targets, [*plots, option]).min(axis=1) for option in options]
        assert chosen == np.argmin(costs)
        plots = [*plots, options[chosen]]


def test_plots_go_where_there_are_none_and_have_the_features():
    mapped = trained_in_the_west().predict(land().rasters)
    plots = gs.suggest_plots(mapped, 12, random_state=0)
    assert (plots.geometry.x > MIDDLE).sum() >= 9
    assert not plots.geometry.duplicated().any()
    extracted = gs.extract(plots.geometry, land().rasters)
    assert plots[land().features].equals(extracted[land().features])
    assert_geodataframe_equal(gs.suggest_plots(mapped, 5, random_state=0), plots[:5])


def test_plots_on_points_are_rows_of_the_domain_inside_within():
    domain = land().grid.to_crs(4326).rename(index="cell {}".format)
    mapped = trained_in_the_west().predict(domain, layers="dissimilarity")
    north = shapely.box(0, domain.geometry.y.median(), 30, 60)
    plots = gs.suggest_plots(mapped, 8, within=north, random_state=0)
    assert_geodataframe_equal(plots, domain.loc[plots.index])
    assert plots.intersects(north).all()


def test_other_domains_are_covered_evenly():
    plots = gs.suggest_plots(points().geometry, 8, random_state=0).get_coordinates()
    assert cdist(points().get_coordinates(), plots).min(axis=1).mean() < 700
    assert set(gs.suggest_plots(land().rasters, 10, random_state=0)["soil"]) == {
        "clay",
        "loam",
        "sand",
    }
    assert gs.suggest_plots(land().area, 5, random_state=0).within(land().area.geometry[0]).all()


def test_every_location_can_be_chosen_but_no_more():
    assert sorted(gs.suggest_plots(points()[:9], 9).index) == list(range(9))
    with pytest.raises(ValueError, match="more than the 9 locations"):
        gs.suggest_plots(points()[:9], 10)
