"""Repeated visits, and weights made elsewhere."""

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
from libpysal.graph import Graph
from libpysal.weights import KNN
from scipy import sparse

import geosample as gs
from tests.support import distance_table, lattice, points, real_data, reference, scattered

pytestmark = pytest.mark.filterwarnings("ignore:::libpysal")


def visits(seed=0):
    """Stations with independent levels, visited 1 to 12 times in no order; and their means."""
    rng, stations = np.random.default_rng(seed), scattered(50, seed=seed)[["u", "geometry"]]
    rows = stations.loc[rng.permutation(stations.index.repeat(rng.integers(1, 13, 50)))]
    rows = rows.assign(u=rows["u"] + rng.normal(0, 0.2, len(rows)))
    return rows.reset_index(drop=True), stations.assign(u=rows["u"].groupby(level=0).mean())


def moran(data, weights, column="u"):
    return gs.morans_i(data, column, weights=weights).table.loc[column, ["I", "sd"]].tolist()


@pytest.mark.parametrize("weights", ["knn", "inverse_distance", "30 km"])
def test_a_place_counts_once_by_its_mean(weights):
    rows, means = visits()
    assert moran(rows, weights) == pytest.approx(moran(means, weights))
    assert f"{len(rows)} rows at 50 places" in repr(gs.morans_i(rows, weights=weights))


def test_given_weights_count_a_place_once():
    rows, means = visits()
    for weights in (
        sparse.csr_array(distance_table(rows) <= 30_000),
        sparse.csr_array(distance_table(rows.drop_duplicates("geometry")) <= 30_000),
    ):
        assert moran(rows, weights) == pytest.approx(moran(means, "30 km"))


def test_lags_count_a_place_once():
    rows, means = visits()
    for measure in (gs.variogram, gs.correlogram):
        found = measure(rows, "u")
        assert np.allclose(found.table, measure(means, "u").table)
        assert (found.n, found.n_rows) == (50, len(rows))
    assert gs.autocorrelation_range(rows).loc["u", ["n", "n_rows"]].tolist() == [50, len(rows)]


def test_independent_stations_show_no_structure():
    draws = [visits(seed)[0] for seed in range(20)]
    assert sum(gs.morans_i(rows).table["p_value"]["u"] < 0.05 for rows in draws) <= 3
    assert all(gs.variogram(rows, "u").range is None for rows in draws)


def test_gaps_and_equal_means_among_visits():
    rows = points(np.arange(20).repeat(6).reshape(60, 2), visit=[0.1, 0.2, 0.7] * 20, u=range(60))
    rows["u"] = rows["u"].where(rows["u"] > 3)
    table = gs.morans_i(rows).table
    assert table.loc["u", ["n", "n_rows", "n_missing"]].tolist() == [19, 56, 4]
    assert table["reason"]["visit"] == "all places have the same mean"


def test_cookfarm_has_42_stations():
    data = pd.read_parquet(real_data("cookfarm.parquet"))
    data = gpd.GeoDataFrame(
        data[["VW"]], geometry=gpd.points_from_xy(data["Easting"], data["Northing"]), crs=26911
    )
    assert gs.morans_i(data).table.loc["VW", ["n", "n_rows"]].tolist() == [42, data["VW"].count()]


def test_places_without_a_neighbour_are_counted():
    data = scattered()
    alone = int(((distance_table(data) <= 5_000).sum(axis=1) == 1).sum())
    found = gs.morans_i(data, "u", weights="5 km")
    assert found.table["n_isolated"]["u"] == alone > 0
    assert f"{alone} places without a neighbour" in repr(found)


@pytest.mark.parametrize("build", [Graph.build_knn, KNN.from_dataframe])
@pytest.mark.parametrize("names", [False, True])
def test_a_graph_follows_its_ids_or_is_refused(build, names):
    data = reference("survey")
    data = data.set_axis([f"p{n}" for n in data.index]) if names else data
    graph, shuffled = build(data, k=8), data.sample(frac=1, random_state=0)
    expected = pytest.approx(moran(data, "knn", "smooth"))
    assert moran(shuffled, graph, "smooth") == expected
    assert moran(shuffled, build(shuffled, k=8), "smooth") == expected
    assert moran(shuffled, build(shuffled.reset_index(), k=8), "smooth") == expected
    for stale in (graph, graph.sparse):
        with pytest.raises(ValueError, match="Build it on data"):
            moran(shuffled.reset_index(drop=True), stale, "smooth")
    with pytest.raises(ValueError, match="other rows"):
        moran(data[5:], graph, "smooth")


@pytest.mark.parametrize("side", [2, 3, 4, 6, 20])
def test_small_and_dense_weights_are_not_refused(side):
    data = lattice(side).assign(u=np.random.default_rng(0).normal(size=side * side))
    apart = distance_table(data)
    inverse = sparse.csr_array(1 / np.where(apart > 0, apart, np.inf))
    assert moran(data, inverse) == pytest.approx(moran(data, "inverse_distance"))
    for band in (1, 1.5, side / 2 + 0.1, 100):
        assert moran(data, sparse.csr_array(apart <= band)) == pytest.approx(moran(data, band))
