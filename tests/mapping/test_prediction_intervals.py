import pickle

import numpy as np
import pytest
from scipy import stats
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.linear_model import GammaRegressor, LinearRegression, LogisticRegression

import geosample as gs
from geosample.mapping.error.model import ErrorModel
from tests.support import points

pytestmark = pytest.mark.usefixtures("short_knndm_search")

LAYERS = ["prediction", "lower", "upper", "expected_error"]
FOREST = ExtraTreesRegressor(10, min_samples_leaf=3, random_state=0)


def field(n, seed, shape=lambda z: z):
    """The target is `shape` of x plus normal noise of deviation 0.5."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=n)
    return points(rng.uniform(0, 1e5, (n, 2)), x=x, y=shape(x + 0.5 * rng.normal(size=n)))


def mapped(model, data, domain, **options):
    defaults = {"target": "y", "features": ["x"], "layers": LAYERS, "random_state": 0}
    return gs.predict_map(model, data, domain, **defaults | options)


def coverage(result, truth):
    return ((result["lower"] <= truth) & (truth <= result["upper"])).mean()


@pytest.mark.parametrize("level", [0.5, 0.9, 0.95])
def test_normal_noise_gives_the_textbook_interval(level):
    domain = field(2000, 1)
    result = mapped(LinearRegression(), field(400, 0), domain, level=level)
    width = (result["upper"] - result["lower"]).median()
    assert width == pytest.approx(stats.norm.ppf(0.5 + level / 2), rel=0.15)
    assert coverage(result, domain["y"]) == pytest.approx(level, abs=0.05)
    assert result.summary().loc["lower", "coverage"] == pytest.approx(level, abs=0.05)


def test_intervals_of_a_lognormal_target_lean_upward_and_grow_with_it():
    domain = field(2000, 1, np.exp)
    result = mapped(GammaRegressor(alpha=0), field(400, 0, np.exp), domain)
    above, below = result["upper"] - result["prediction"], result["prediction"] - result["lower"]
    # The true quantiles lie at 0.44 and 2.28 times exp(x), and the mean at 1.13.
    assert above.median() / below.median() == pytest.approx(1.15 / 0.69, rel=0.15)
    ends = [(result[name] / np.exp(domain["x"])).median() for name in ("lower", "upper")]
    assert ends == pytest.approx([0.44, 2.28], rel=0.15)
    for is_outside in (domain["y"] < result["lower"], domain["y"] > result["upper"]):
        assert is_outside.mean() == pytest.approx(0.05, abs=0.025)
    assert np.corrcoef(np.log(above + below), domain["x"])[0, 1] > 0.9
    assert coverage(result, domain["y"]) == pytest.approx(0.9, abs=0.05)


@pytest.mark.parametrize(
    ("shape", "low", "high"),
    [
        (lambda z: np.floor(np.exp(z)), 0, np.inf),
        (lambda z: -np.exp(z), -np.inf, 0),
        (lambda z: stats.norm.cdf(z), 0, 1),
        (lambda z: 100 * stats.norm.cdf(z), 0, 100),
        (lambda z: z.clip(-1, 0.7), -1, 0.7),
    ],
    ids=["counts", "depths", "shares", "percentages", "censored"],
)
def test_intervals_stay_in_the_natural_range(shape, low, high):
    domain = field(1000, 1, shape)
    result = mapped(FOREST, field(150, 0, shape), domain)
    assert low - 1e-12 <= result["lower"].min() < result["upper"].max() <= high + 1e-12
    assert result["prediction"].between(result["lower"], result["upper"]).all()
    assert coverage(result, domain["y"]) > 0.84


def test_a_prediction_outside_the_range_is_still_inside_its_interval():
    result = mapped(LinearRegression(), field(150, 0, np.exp), field(500, 1))
    assert result["prediction"].min() < 0
    assert (result["lower"] <= result["prediction"]).all()
    assert (result["lower"][result["prediction"] > 0] >= 0).all()


def test_intervals_widen_away_from_the_data():
    rows = field(3000, 0)
    rows["y"] = rows["y"] / 5 + np.sin(rows.geometry.x / 8e3) + np.sin(rows.geometry.y / 8e3)
    is_west = rows.geometry.x < rows.geometry.x.median()
    result = mapped(FOREST, rows[is_west].head(200), rows)
    width = result["upper"] - result["lower"]
    assert width[~is_west].mean() > 1.3 * width[is_west].mean()


def test_repeated_visits_do_not_narrow_the_intervals():
    data, domain = field(100, 0), field(2000, 1)
    result = mapped(ExtraTreesRegressor(10, random_state=0), data.iloc[[*range(100)] * 4], domain)
    assert coverage(result, domain["y"]) == pytest.approx(0.9, abs=0.06)


@pytest.mark.parametrize("model", [LinearRegression(), LogisticRegression()], ids=str)
def test_a_large_domain_gets_nearly_the_exact_values_however_it_is_chunked(model, monkeypatch):
    land = gs.datasets.make_landscape(resolution=55)
    is_number = isinstance(model, LinearRegression)
    model.set_params(**{} if is_number else {"solver": "newton-cholesky"})
    layers = LAYERS[1:] if is_number else ["expected_error"]
    study = {"target": "biomass" if is_number else "forest", "features": land.features}
    plots = land.sample(150, design="clustered")

    def run():
        return mapped(model, plots, land.grid, layers=layers, **study)

    exact = run()
    monkeypatch.setattr("geosample.mapping.error.low_rank._GRID_NODES", 10_000)
    monkeypatch.setattr("geosample.mapping.error.model._EXACT_PLACES", len(land.grid) - 1)
    low_rank = run()
    monkeypatch.setattr("geosample.domain.points._ROWS_AT_ONCE", 333)
    monkeypatch.setattr(
        "geosample.mapping.state.ErrorModel",
        lambda *a, **k: pickle.loads(pickle.dumps(ErrorModel(*a, **k))),
    )
    chunked = run()
    assert low_rank.error.estimate == pytest.approx(exact.error.estimate, rel=3e-3)
    for layer in layers:
        assert 0.97 < np.corrcoef(low_rank[layer], exact[layer])[0, 1] < 1 - 1e-9
        assert chunked[layer].to_numpy() == pytest.approx(low_rank[layer].to_numpy(), rel=1e-9)
