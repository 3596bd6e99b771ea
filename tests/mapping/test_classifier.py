import numpy as np
import pytest
from scipy import stats
from scipy.special import ndtr

from geosample.mapping.error.classifier import _Evidence, class_probabilities
from geosample.mapping.error.scaling import Points


def test_expectation_propagation_matches_the_sampled_posterior():
    rng, x = np.random.default_rng(0), np.array([0, 0, 0.4, 1, 2, 2.2])
    covariance = 1 + 3 * np.exp(-np.abs(x - x[:, None])) + 0.01 * np.eye(6)
    signs = np.array([1.0, 1, -1, 1, -1, -1])
    draws = stats.multivariate_normal(cov=covariance).rvs(100_000, random_state=rng)
    weights = ndtr(signs * draws).prod(axis=1)
    mean = np.average(draws, axis=0, weights=weights)
    variance = np.average((draws - mean) ** 2, axis=0, weights=weights)

    found = _Evidence(signs, signs, np.ones(6)).refined(covariance).refined(covariance)
    gain = covariance @ np.linalg.inv(covariance + np.diag(found.noise))
    assert gain @ found.values == pytest.approx(mean, abs=0.03)
    assert (covariance - gain @ covariance).diagonal() == pytest.approx(variance, rel=0.06)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("strength", [0, 2])
def test_the_probabilities_are_near_the_true_ones(n_classes, strength):
    rng = np.random.default_rng(0)
    places = Points(rng.normal(size=(450, 3)), rng.uniform(0, 3, (450, 2)))
    drivers = [places.features[:, 0], np.sin(2 * places.location[:, 0]), np.zeros(450)]
    odds = np.exp(strength * np.column_stack(drivers[:n_classes]))
    true = odds / odds.sum(axis=1, keepdims=True)
    indicators = rng.multinomial(1, true[:250])
    found = class_probabilities(places[:250], indicators, places[250:], 1)
    assert found.sum(axis=1) == pytest.approx(1)
    assert np.abs(found - true[250:]).mean() < 0.11
    threaded = class_probabilities(places[:250], indicators, places[250:], 2)
    assert threaded == pytest.approx(found)
