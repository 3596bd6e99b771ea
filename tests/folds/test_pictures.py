import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_rgba

import geosample as gs
from geosample.plotting import maps
from tests.support import points, scattered


def test_the_time_chart_shows_each_row_in_its_role():
    site, year = np.divmod(np.arange(12), 4)
    data = points(np.c_[site, site], site=site, year=2020 + year)
    places = gs.spatial_leave_location_out_cv(data, "site")
    gs.forecast_cv(data, "year", n_splits=2, places=places).to_file("f.gpkg")
    folds = gs.read_folds("f.gpkg")
    ax = folds[1].plot_time()
    image = np.asarray(ax.images[0].get_array())
    cells = image[:, (np.arange(4) * 2 + 1) * image.shape[1] // 8] / 255
    roles = [["Training"] * 2 + ["Excluded"] * 2 for _ in range(3)]
    roles[1] = ["Excluded", "Excluded", "Test", "Excluded"]
    assert np.allclose(cells, [[to_rgba(maps.ROLES[role]) for role in row] for row in roles])
    assert ax.get_xlim() == (2019.5, 2023.5)
    assert len(folds.plot_time().images) == 6
    assert folds.plot(range(6)).lines[0].get_xydata()[-1].tolist() == [2023, 5]


@pytest.mark.parametrize(
    "time", [pd.date_range("2020", periods=150, tz="UTC"), list("abc") * 50, [2020] * 150]
)
def test_other_folds_are_given_the_time(time):
    folds = gs.vfold_cv(scattered(), n_splits=3)
    assert len(folds.plot_time(time).images) == 3
    with pytest.raises(ValueError, match="have no times"):
        folds.plot_time()


def test_presences_are_marked(monkeypatch):
    monkeypatch.setattr(maps, "fold_map", lambda *_, marked, **__: marked)
    data = scattered().assign(seen=lambda rows: rows["u"] > 1)
    folds = gs.spatial_buffer_vfold_cv(data, buffer=1, where="seen")
    folds.to_file("f.gpkg")
    for marked in (
        folds.plot(),
        gs.read_folds("f.gpkg").plot(),
        gs.vfold_cv(data).plot(presence="seen"),
    ):
        assert marked.tolist() == data["seen"].tolist()
    assert folds.plot(presence=False) is gs.vfold_cv(data).plot() is None
