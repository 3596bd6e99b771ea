import numpy as np
import pytest
from scipy.spatial.distance import cdist, pdist

import geosample as gs
from geosample.space.feature_index import FeatureIndex, mean_distance
from tests.support import points, scattered

LAYOUTS = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "ties": lambda rng, shape: rng.integers(2, size=shape).astype(float),
    "finer than float32": lambda rng, shape: (
        rng.integers(2, size=(shape[0], 1)) * 1e3 + rng.normal(0, 1e-5, shape)
    ),
    "outliers": lambda rng, shape: rng.standard_cauchy(shape) ** 3,
    "offset": lambda rng, shape: 1e9 + rng.normal(size=shape),
}


@pytest.mark.parametrize("n_features", [1, 3, 8, 100])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_distances_equal_brute_force(n_features, layout):
    rng = np.random.default_rng([n_features, len(layout)])
    known, new = np.split(LAYOUTS[layout](rng, (500, n_features)), [300])
    new[0], new[1] = known[0], 3e38
    index, table = FeatureIndex(known), cdist(known, known)
    assert index.distances(new) == pytest.approx(cdist(new, known).min(axis=1), rel=1e-12, abs=0)
    tests = np.array_split(rng.permutation(300), rng.choice([3, 300]))
    groups = [(rows, np.union1d(rows, rng.integers(300, size=9))) for rows in tests]
    expected = [np.delete(table[rows], held, axis=1).min(axis=1) for rows, held in groups]
    assert index.distances_outside(groups) == pytest.approx(np.hstack(expected), rel=1e-12, abs=0)
    assert mean_distance(known) == pytest.approx(pdist(known).mean(), rel=1e-7)


def test_many_queries_and_no_queries():
    known, new = np.split(np.random.default_rng(0).normal(size=(20_100, 8)), [100])
    index = FeatureIndex(known)
    assert index.distances(new) == pytest.approx(cdist(new, known).min(axis=1))
    assert index.distances(new[:0]).shape == (0,)


def test_applicability_with_many_features_equals_brute_force():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(300, 60))
    names = [f"band_{n}" for n in range(60)]
    rows = points(rng.uniform(0, 1e5, (300, 2)), **dict(zip(names, values.T, strict=True)))
    folds = gs.spatial_block_cv(rows[:200], buffer="5 km", random_state=0)
    found = gs.area_of_applicability(rows[:200], rows[200:], folds, features=names)
    known, new = np.split(values / values[:200].std(axis=0, ddof=1), [200])
    scale = pdist(known).mean()
    own = np.hstack([cdist(known[b], known[a]).min(axis=1) for a, b in folds.split()]) / scale
    low, high = np.quantile(own, [0.25, 0.75])
    assert found.threshold == pytest.approx(min(high + 1.5 * (high - low), own.max()))
    assert found.dissimilarity.to_numpy() == pytest.approx(cdist(new, known).min(axis=1) / scale)


def test_rows_with_no_features_are_counted_apart():
    data, features = scattered(), ["u", "v", "kind"]
    folds, new = gs.vfold_cv(data, random_state=0), data[:10].copy()
    new.loc[:5, features] = None
    new.loc[6, "u"] = np.nan
    found = gs.area_of_applicability(data, new, folds, features=features)
    assert (found.n_empty, found.inside.mean()) == (6, 0.75)
    assert new[found.inside].index.tolist() == [7, 8, 9]
    assert "75% inside" in repr(found)
    assert "6 points with no features" in repr(found)
    assert any("75% inside" in found.plot().get_title(side) for side in ("left", "center"))
    with pytest.raises(ValueError, match="Every feature is missing"):
        gs.area_of_applicability(data, new[:6], folds, features=features)


@pytest.mark.parametrize("n_features", [1, 3, 9])
@pytest.mark.parametrize("kind", ["correlated", "whole numbers", "two places", "far from zero"])
def test_many_queries_at_once_equal_brute_force(kind, n_features):
    rng = np.random.default_rng(n_features)
    points = rng.normal(size=(11_000, 2)) @ rng.normal(size=(2, n_features))
    points += rng.normal(0, 0.05, points.shape) + 1e9 * (kind == "far from zero")
    points = (3 * points).round() if kind == "whole numbers" else points
    known, asked = points[:1_000], points[1_000:]
    known = known[np.arange(1_000) % 2] if kind == "two places" else known
    asked[:50] *= np.geomspace(2, 1e100, 50)[:, None]
    asked[50:99] = known[:49]
    expected = cdist(asked, np.unique(known, axis=0)).min(axis=1)
    np.testing.assert_allclose(FeatureIndex(known).distances(asked), expected, rtol=1e-12)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_grouping_by_pivots_misses_no_nearer_point(layout):
    rng = np.random.default_rng(len(layout))
    weights = np.geomspace(1, 1e-3, 6)  # As in a map, where few features are important.
    known, new = np.split(LAYOUTS[layout](rng, (9_500, 6)) * weights, [600])
    index = FeatureIndex(known)
    found = index.distances(new)
    np.testing.assert_allclose(found, cdist(new, known).min(axis=1), rtol=1e-12)
    assert (index.distances(np.asfortranarray(new[:500])) == found[:500]).all()
