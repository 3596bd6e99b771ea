import numpy as np
import pytest
from scipy import stats

import geosample as gs
from geosample.diagnostics.resampling import resample
from geosample.space.sites import Sites
from tests.support import lattice, points, scattered


def mean(rows):
    return rows["u"].mean()


def coverage(draw, n_cases=200):
    """The share of 90% intervals for a mean that hold 0. Block totals stand in for frames."""
    rng, held = np.random.default_rng(0), 0
    for seed in range(n_cases):
        xy, values = draw(rng)

        def of_counts(block_of, counts, values=values):
            totals = counts @ np.bincount(block_of, values)
            return (totals / (counts @ np.bincount(block_of)))[:, None]

        options = {"cellsize": None, "n_resamples": 999, "level": 0.9, "seed": seed}
        found = resample(Sites(points(xy).geometry), np.arange(len(xy)), of_counts, **options)
        _, low, high = found.spread()[0]
        held += low <= 0 <= high
    return held / n_cases


def field(rng, n=200):
    xy = rng.uniform(0, 70_000, (n, 2))
    covariance = np.exp(-3 * np.linalg.norm(xy[:, None] - xy, axis=2) / 10_000)
    return xy, np.linalg.cholesky(covariance) @ rng.normal(size=n)


def noise(rng):
    return rng.uniform(0, 70_000, (200, 2)), rng.normal(size=200)


def visits(rng):
    return [values.repeat(8, axis=0) for values in field(rng, 25)]


@pytest.mark.slow
@pytest.mark.parametrize("draw", [field, noise, visits])
def test_default_blocks_give_about_the_stated_coverage(draw):
    assert 0.85 <= coverage(draw) <= 0.96


def test_whole_blocks_are_drawn():
    data, seen = lattice(6, 1000), []
    data["block"] = (np.arange(36) % 6 // 2) + 3 * (np.arange(36) // 12)
    data["row"] = range(36)

    def record(rows):
        seen.append(np.bincount(rows["row"], minlength=36))
        return rows["row"].mean()

    found = gs.block_bootstrap(data, record, cellsize="2 km", n_resamples=30, random_state=0)
    assert (found.n_blocks, found.cellsize, found.estimate) == (9, 2000, 17.5)
    assert found.distribution == pytest.approx(np.array(seen[1:31]) @ np.arange(36) / 36)
    for times in seen[1:31]:
        assert data.assign(times=times).groupby("block")["times"].nunique().eq(1).all()


@pytest.mark.parametrize("n_places", [4, 8, 40])
def test_far_apart_places_give_students_interval(n_places):
    values = stats.norm.ppf((np.arange(n_places) + 0.5) / n_places)
    data = points([(2000 * place, 0) for place in range(n_places)] * 3, u=np.tile(values, 3))
    found = gs.block_bootstrap(data, mean, cellsize=500, random_state=0)
    expected = stats.t.interval(0.9, n_places - 1, 0, stats.sem(values))
    assert np.ptp(found.interval) == pytest.approx(np.ptp(expected), rel=0.12)
    assert found.std_err == pytest.approx(stats.sem(values), rel=0.07)


def test_the_reported_size_and_seed_reproduce_the_result_in_any_unit():
    data = scattered().assign(u=lambda rows: rows["u"] + rows.geometry.x / 20_000)
    first = gs.block_bootstrap(data, mean, n_resamples=50, random_state=np.random.default_rng(1))
    assert first.n_blocks <= 9
    feet = data.to_crs("+proj=utm +zone=33 +datum=WGS84 +units=ft")
    for rows in (data, feet):
        again = gs.block_bootstrap(
            rows, mean, cellsize=first.cellsize, n_resamples=50, random_state=first.random_state
        )
        assert again.interval == pytest.approx(first.interval)


def test_a_constant_statistic_has_no_spread():
    found = gs.block_bootstrap(scattered().assign(u=0.1), mean, n_resamples=20)
    assert found.interval == pytest.approx((0.1, 0.1))
    assert found.plot().has_data()


def test_a_statistic_that_depends_on_one_block_has_no_interval():
    data = scattered().assign(u=[1.0] + [np.nan] * 149)
    with pytest.warns(UserWarning, match="undefined in .* too few blocks"):
        found = gs.block_bootstrap(data, mean, n_resamples=50, random_state=0)
    assert np.isnan([found.std_err, *found.interval]).all()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"data": scattered().to_crs(4326)}, "gs.project"),
        ({"data": points([(0, 0)] * 5, u=range(5))}, "one place"),
        ({"cellsize": "500 km"}, "one block"),
        ({"level": 90}, "level"),
        ({"level": 1}, "level"),
        ({"n_resamples": 1}, "n_resamples"),
        ({"statistic": "mean"}, "function of the rows"),
        ({"statistic": lambda rows: rows[["u", "v"]].mean()}, "one number"),
        ({"statistic": lambda rows: np.nan}, "the data itself"),
    ],
)
def test_bad_input(change, message):
    with pytest.raises((ValueError, TypeError), match=message):
        gs.block_bootstrap(**{"data": scattered(), "statistic": mean, **change})
