import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist, pdist

import geosample as gs
from tests.support import EXPECTED, FEATURES, landscape, reference, scattered

WEIGHTS = {"smooth": 4, "patchy": 3, "rough": 2, "noise": 1}


def survey():
    rows = reference("survey")
    return rows[:400], rows[400:][list(WEIGHTS)] * 1.5


def test_mess_matches_dismo():
    found = gs.mess(*survey(), features=list(WEIGHTS))
    expected, values = EXPECTED["mess"], found.similarity
    assert values.mean() == pytest.approx(expected["mean"], abs=1e-9)
    assert values[:5].tolist() == pytest.approx(expected["first_five"], abs=1e-9)
    assert (values < 0).sum() == expected["n_negative"]


def test_density_matches_cast():
    data, new = survey()
    folds = gs.spatial_leave_location_out_cv(data, "district")
    found = gs.area_of_applicability(
        data, new, folds, features=list(WEIGHTS), weights=WEIGHTS
    ).density
    assert {"sum": found.sum(), "first_five": found[:5].tolist()} == EXPECTED["density"]


@given(*[st.lists(st.integers(-9, 9), min_size=2, max_size=20, unique=True)] * 2)
def test_mess_equals_its_definition(known, new):
    def score(v):
        f, low, high = np.mean(np.array(known) <= v), min(known), max(known)
        edge = v - low if f == 0 else high - v
        return 200 * min(f, 1 - f) if 0 < f < 1 else 100 * edge / (high - low)

    found = gs.mess(pd.DataFrame({"a": known}), pd.DataFrame({"a": new}), features="a")
    assert found.similarity.tolist() == pytest.approx([score(v) for v in new])


def test_mess_with_classes_and_gaps():
    data, new = scattered(), scattered(4)
    new.loc[0, "kind"], new.loc[1, "u"], new.loc[2, "v"] = "unseen", 99, np.nan
    found = gs.mess(data, new, features=["u", "v", "kind"])
    assert found.limiting[:2].tolist() == ["kind", "u"]
    assert np.sign(found.similarity).tolist() == pytest.approx([-1, -1, np.nan, 1], nan_ok=True)


@pytest.mark.parametrize("n_features", [2, 20])
def test_density_equals_brute_force(n_features):
    known, new = (
        pd.DataFrame(np.random.default_rng(s).normal(size=(150, n_features))) for s in (0, 1)
    )
    found = gs.area_of_applicability(
        known, new, gs.vfold_cv(scattered(), random_state=0), features=list(known)
    )
    known, new = ((rows - known.mean()) / known.std() for rows in (known, new))
    within = cdist(new, known) / pdist(known).mean() <= found.threshold
    assert found.density.tolist() == within.sum(axis=1).tolist()


def test_rasters_give_what_their_cells_do():
    land = landscape()
    plots = land.sample(200, design="preferential")
    folds, study = gs.spatial_block_cv(plots, random_state=0), {"features": [*FEATURES, "soil"]}
    for measure in (
        lambda domain: gs.mess(plots, domain, **study),
        lambda domain: gs.area_of_applicability(plots, domain, folds, density=True, **study),
    ):
        on_points, on_cells = measure(land.grid), measure(land.rasters)
        assert on_cells.title == on_points.title
        on_cells.to_file("out.tif", overwrite=True)
        stored = gs.extract(land.grid[["geometry"]], "out.tif")
        for name in set(on_points.layers) - {"applicable", "limiting"}:
            assert stored[name].to_numpy() == pytest.approx(on_points[name].to_numpy(), abs=1e-3)
        assert on_cells.plot().images


def test_a_new_category_is_outside_whatever_its_weight():
    data = scattered(40).assign(kind=["a", "b"] * 20)
    new = data.head(3).assign(kind=["a", "z", None])
    weights = {"u": 1, "kind": -0.01}
    area = gs.area_of_applicability(
        data, new, gs.vfold_cv(data), features=list(weights), weights=weights
    )
    assert area.inside.tolist() == [True, False, True]
