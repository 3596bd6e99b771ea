import numpy as np
import pandas as pd
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st

from geosample.space.geometry import centroids


def star(rng):
    """A simple ring that turns either way, far from the origin."""
    n_vertices = rng.choice([4, 7, 40, 150])
    turns = (np.arange(n_vertices) + rng.uniform(0, 0.9, n_vertices)) / n_vertices
    corners = rng.uniform(50, 300, n_vertices) * np.exp(2j * np.pi * turns * rng.choice([-1, 1]))
    return shapely.Polygon(np.column_stack([corners.real, corners.imag]) + rng.uniform(0, 6e6, 2))


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.integers(0, 10**6), st.booleans())
def test_centroids_are_those_of_geos(seed, is_mixed):
    rng = np.random.default_rng(seed)
    shapes = [star(rng) for _ in range(20)]
    if is_mixed:
        holed = shapely.box(0, 0, 9, 9) - shapely.box(1, 1, 3, 3)
        shapes += [holed, shapes[0] | holed, holed.exterior, shapely.Point(1, 2)]
        shapes += [shapely.force_3d(shapes[1], 5), shapely.Polygon([(0, 0), (2, 2), (4, 4)])]
    shapes = rng.permutation(np.array(shapes))
    wanted = shapely.get_coordinates(shapely.centroid(shapes))
    assert centroids(shapes, pd.RangeIndex(len(shapes)))[0] == pytest.approx(wanted, rel=1e-14)
