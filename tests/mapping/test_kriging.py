import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from scipy.optimize import approx_fprime
from sklearn.gaussian_process import GaussianProcessRegressor, kernels

from geosample.mapping.error.kriging import GaussianProcess, Kernel
from geosample.mapping.error.low_rank import LowRankPosterior
from geosample.mapping.error.scaling import Anamorphosis, Points


def scattered(n, seed):
    rng = np.random.default_rng(seed)
    points = Points(rng.normal(size=(n, 3)), rng.uniform(0, 3, (n, 2)))
    signal = np.sin(points.features[:, 0]) + np.sin(3 * points.location).sum(axis=1)
    return points, (signal + 0.3 * rng.normal(size=n))[:, None]


@pytest.mark.parametrize("strip_rows", [1, 7, 20])
def test_the_likelihood_and_its_gradient(strip_rows, monkeypatch):
    monkeypatch.setattr("geosample.mapping.error.kriging.CACHED_PAIRS", 20 * strip_rows)
    (points, targets), logs = scattered(20, 0), np.random.default_rng(1).normal(size=10) / 2
    kernel = Kernel(logs)
    value, gradient = kernel.negative_log_likelihood(points, targets)
    normal = stats.multivariate_normal(
        cov=kernel.between(points, points) + kernel.nugget * np.eye(20)
    )
    assert value + 10 * np.log(2 * np.pi) == pytest.approx(-normal.logpdf(targets[:, 0]))
    numeric = approx_fprime(logs, lambda at: Kernel(at).negative_log_likelihood(points, targets)[0])
    assert gradient == pytest.approx(numeric, abs=1e-4)


def test_the_posterior_equals_scikit_learns():
    (points, targets), (new, _) = scattered(150, 0), scattered(9, 1)
    # With every feature at zero, only the mean, the fields and the nugget are left.
    points, new = (Points(0 * rows.features, rows.location) for rows in (points, new))
    process = GaussianProcess.fit(points, targets, np.arange(150))
    own = process.kernel
    kernel = kernels.ConstantKernel(1 + own.curved) + kernels.WhiteKernel(own.nugget)
    for sill, reach in zip(own.sills, own.ranges, strict=True):
        kernel += sill * kernels.Matern(reach, nu=0.5)
    peer = GaussianProcessRegressor(kernel, optimizer=None, normalize_y=True)
    mean, deviation = peer.fit(points.location, targets).predict(new.location, return_std=True)
    assert process.posterior(new).mean[:, 0] == pytest.approx(mean)
    assert process.posterior(new).variance == pytest.approx(deviation**2)


def test_the_low_rank_form_follows_the_exact_one_on_new_places():
    process = GaussianProcess.fit(*scattered(200, 0), np.arange(200))
    (sample, _), (new, _) = scattered(3000, 1), scattered(1000, 2)

    def locate(xy):
        return np.where(xy.sum(axis=1, keepdims=True) < 0, np.inf, xy)  # Off the edge of the map.

    exact, rng = process.posterior(sample), np.random.default_rng(0)
    low_rank = LowRankPosterior(process, sample.features, sample.location, exact, locate, rng)
    got, wanted = low_rank.posterior(new.features, new.location), process.posterior(new)
    assert np.std(got.mean - wanted.mean) < 0.1 * np.sqrt(wanted.variance.mean())
    assert np.abs(np.log(got.variance / wanted.variance)).mean() < 0.08


def test_scores_of_skewed_values_are_nearly_normal():
    values = np.random.default_rng(0).lognormal(size=2000)
    scores = Anamorphosis(values, 0).transform(values)
    assert scores == pytest.approx(np.log(values), abs=0.6)
    assert stats.kstest(scores, "norm").statistic < 0.01


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.lists(st.integers(-5, 10**6), min_size=1, max_size=200))
def test_scores_keep_the_order_and_transform_back(numbers):
    values = np.sort(numbers).astype(float)
    anamorphosis = Anamorphosis(values, 0.5)
    scores = anamorphosis.transform(values)
    assert (np.diff(scores) >= 0).all()
    assert anamorphosis.inverse_transform(scores) == pytest.approx(values, abs=1e-4)


def test_a_kernel_from_two_halves_predicts_as_well_as_one_from_all_rows(monkeypatch):
    (points, targets), (new, observed) = scattered(300, 0), scattered(500, 1)
    errors = []
    for many_rows in (300, 299):
        monkeypatch.setattr("geosample.mapping.error.kriging._MANY_ROWS", many_rows)
        process = GaussianProcess.fit(points, targets, np.arange(300))
        errors.append(np.std(process.posterior(new).mean - observed))
    assert errors[1] != errors[0]
    assert errors[1] == pytest.approx(errors[0], rel=0.02)
