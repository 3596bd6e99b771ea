import numpy as np
import pytest
from scipy import sparse
from sklearn.linear_model import Ridge

import geosample as gs
from tests.support import EXPECTED, distance_table, haversine_table, points, reference, scattered


@pytest.mark.parametrize("weights", ["knn", "inverse_distance"])
def test_moran_matches_spdep_and_ape(weights):
    table = gs.morans_i(reference("survey"), weights=weights).table
    for column, expected in EXPECTED["moran"].items():
        assert table.loc[column, list(expected[weights])].to_dict() == pytest.approx(
            expected[weights], abs=1e-9
        )


@pytest.mark.filterwarnings("ignore:::esda", "ignore:::libpysal")
def test_moran_agrees_with_esda():
    from esda import Moran
    from libpysal.graph import Graph

    data = reference("survey")
    knn, band = Graph.build_knn(data, k=5), Graph.build_distance_band(data, 30_000)
    for graph, options in (
        (knn, {"k": 5}),
        (knn, {"weights": knn}),
        (band, {"weights": "30 km"}),
        (band, {"weights": band.sparse}),
    ):
        theirs = Moran(data["rough"], graph.transform("r"), permutations=0)
        ours = gs.morans_i(data, "rough", **options).table.loc["rough"]
        assert (ours["I"], ours["sd"]) == pytest.approx((theirs.I, theirs.seI_rand))


def test_lon_lat_and_coincident_rows_by_brute_force():
    data = scattered(300).to_crs(4326)
    data.loc[1:3, "geometry"] = data.geometry[0]
    places = data.drop(index=[1, 2, 3])
    places.loc[0, "u"] = data["u"][:4].mean()
    apart = haversine_table(places.geometry.x.to_numpy(), places.geometry.y.to_numpy())
    weights = 1 / np.where(apart > 0, apart, np.inf)
    z = (places["u"] - places["u"].mean()).to_numpy()
    expected = z @ (weights / weights.sum(axis=1, keepdims=True)) @ z / (z @ z)
    assert gs.morans_i(data, "u", weights="inverse_distance").table["I"]["u"] == pytest.approx(
        expected
    )


def test_a_row_is_never_its_own_neighbour():
    data = points([(0, 0)] * 400, u=np.random.default_rng(0).normal(size=400))
    for weights in ("knn", "inverse_distance", "1 km", sparse.eye_array(400)):
        assert gs.morans_i(data, weights=weights).table["reason"]["u"] == "fewer than 4 places"
    alone = gs.morans_i(scattered(400), "u", weights=sparse.eye_array(400)).table.loc["u"]
    assert alone[["reason", "n_isolated"]].tolist() == ["no row has a neighbour", 400]


def test_repeated_predictions_count_once():
    data = scattered(400)
    result = gs.evaluate(
        Ridge(), data, gs.vfold_cv(data, n_repeats=5, random_state=0), target="u", features=["v"]
    )
    table = gs.morans_i(result.predictions).table
    assert table.loc["residual", "n"] == 400
    assert abs(table.loc["residual", "I"]) < 0.06
    assert gs.variogram(result.predictions, "residual").range is None
    assert gs.morans_i(result.predictions[["residual", "geometry"]]).table.equals(table)


def test_constant_and_missing_values():
    data = reference("survey").assign(flat=0.1, empty=np.nan)
    data.loc[:49, "smooth"] = np.nan
    table = gs.morans_i(data).table
    assert table.loc["smooth", ["n", "n_missing"]].tolist() == [550, 50]
    assert table["I"]["smooth"] == pytest.approx(
        gs.morans_i(data[50:], "smooth").table["I"]["smooth"]
    )
    assert table.loc[["flat", "empty"], ["I", "p_value"]].isna().all(axis=None)
    for measure in (gs.variogram, gs.correlogram):
        assert measure(data, "flat").reason == table["reason"]["flat"] == "the column is constant"
        assert measure(data, "empty").reason == "fewer than 4 values"
        assert measure(data, "smooth").table.equals(measure(data[50:], "smooth").table)


def test_noise_gives_uniform_p_values():
    rng = np.random.default_rng(0)
    data = points(
        rng.uniform(0, 1e4, (200, 2)), **{f"c{n}": rng.normal(size=200) for n in range(600)}
    )
    table = gs.morans_i(data, permutations=99).table
    assert (table[["p_value", "p_permutation"]] <= 0.05).mean().between(0.025, 0.075).all()


def test_the_slope_of_the_scatterplot_is_i():
    result = gs.morans_i(reference("survey"), "patchy", weights="6 km")
    x, y = result.plot_scatter().collections[0].get_offsets().T
    assert np.polyfit(x, y, 1)[0] == pytest.approx(result.table["I"]["patchy"])


def test_variogram_matches_gstat():
    found = gs.variogram(reference("survey"), "patchy", max_lag="90 km")
    expected = EXPECTED["variogram"]
    assert found.table.to_dict("records") == [
        pytest.approx(row, rel=1e-9) for row in expected["bins"]
    ]
    fit = {"nugget": found.nugget, "partial_sill": found.sill - found.nugget, "range": found.range}
    assert fit == pytest.approx(expected["spherical"], rel=0.01)
    cells = gs.spatial_block_cv(reference("survey"), cellsize=found.range).blocks
    assert cells.area[0] == pytest.approx(found.range**2)


def test_bins_equal_brute_force_with_ties_and_zero_differences():
    rng = np.random.default_rng(0)
    cells = rng.choice(3_600, 1_200, replace=False)
    data = points(np.column_stack(divmod(cells, 60)), z=rng.integers(0, 2, 1_200))
    first, second = np.triu_indices(len(data), 1)
    bins = np.maximum(np.ceil(distance_table(data)[first, second] / 5), 1)
    z = data["z"].to_numpy()
    score = (z - z.mean()) / z.std()
    variogram, correlogram = (
        f(data, "z", max_lag=20, n_lags=4).table for f in (gs.variogram, gs.correlogram)
    )
    for row in range(4):
        a, b = first[bins == row + 1], second[bins == row + 1]
        assert variogram["pairs"][row] == len(a)
        assert variogram["semivariance"][row] == pytest.approx(np.mean((z[a] - z[b]) ** 2) / 2)
        assert correlogram["I"][row] == pytest.approx(np.mean(score[a] * score[b]))


@pytest.mark.parametrize("model", ["spherical", "exponential", "gaussian"])
@pytest.mark.parametrize("seed", range(4))
def test_a_trend_or_noise_has_no_range(model, seed):
    data = scattered(400, seed=seed)
    data["trend"] = data.geometry.x / 1e4 + data["v"] * seed / 3
    table = gs.autocorrelation_range(data, ["trend", "u"], model=model)
    assert table["range"].isna().all()
    assert table["reason"].str[:10].tolist() == ["no sill wi", "no spatial"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda d: gs.morans_i(d, "kind"), "not numbers"),
        (lambda d: gs.morans_i(d, weights="queen"), "weights must be"),
        (lambda d: gs.morans_i(d, weights="5 km", k=3), "k can only be used"),
        (lambda d: gs.morans_i(d, k=500), "Lower k"),
        (lambda d: gs.morans_i(d, permutations=10**9), "permutations must be"),
        (lambda d: gs.morans_i(d.assign(u=np.inf)), "infinite"),
        (lambda d: gs.morans_i(d.set_crs(None, allow_override=True)), "no CRS"),
        (lambda d: gs.variogram(d, "u", n_lags=10**9), "n_lags must be"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call(scattered())


@pytest.mark.parametrize("model", ["spherical", "exponential", "gaussian"])
@pytest.mark.parametrize("seed", [2, 15, 18])
def test_a_flat_variogram_is_not_said_to_rise(model, seed):
    # Pairs of rows are alike at a few metres, and nothing is over the first bin's 9 km.
    rng = np.random.default_rng(seed)
    z = rng.normal(size=1_500).repeat(2) + rng.normal(0, 1, 3_000)
    xy = rng.uniform(0, 100_000, (1_500, 2)).repeat(2, axis=0) + rng.normal(0, 5, (3_000, 2))
    assert "it is flat" in gs.variogram(points(xy, z=z), "z", n_lags=5, model=model).reason


def test_a_variogram_that_is_flat_far_below_the_variance_needs_longer_lags():
    xy = np.random.default_rng(0).uniform(0, 1_000, (400, 2))
    xy[200:] += 50_000
    found = gs.variogram(points(xy, z=np.arange(400) // 200), "z", max_lag=500)
    assert found.reason == "flat within 500 m, far below the variance; raise max_lag"
    with pytest.raises(ValueError, match="'z' has no range: flat within"):
        found.require_range()
