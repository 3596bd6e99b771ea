"""Long names stay distinct, and names in other scripts are drawn."""

import matplotlib.pyplot as plt
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib import font_manager

import geosample as gs
from geosample.plotting.style import short_names
from tests.support import scattered

STEM = "Temperate broadleaf and mixed forest of the "


@given(st.lists(st.text("ab$", max_size=4), unique=True), st.integers(0, 60), st.integers(0, 60))
def test_distinct_names_get_distinct_labels(middles, before, after):
    names = ["x" * before + middle + "y" * after for middle in middles]
    assert len(set(short_names(names))) == len(names)


def test_names_that_differ_at_the_end_are_short_and_distinct():
    data = scattered().replace({"kind": {"a": STEM + "north", "b": STEM + "south"}})
    data = data.rename(columns={"u": STEM + "2020", "v": STEM + "2021"})
    legend = gs.Folds.from_labels(data, "kind").plot().get_legend().get_texts()
    ticks = gs.morans_i(data, [STEM + "2020", STEM + "2021"]).plot().get_yticklabels()
    labels = [text.get_text() for text in [*legend, *ticks]]
    assert sorted(label.split()[-1] for label in labels) == ["2020", "2021", "north", "south"]
    assert max(map(len, labels)) <= 32


PLOTS = {
    "legend": lambda data: gs.Folds.from_labels(data, "樹種").plot(),
    "colour bar": lambda data: gs.Folds.from_labels(data, "林班").plot(),
    "tags": lambda data: gs.spatial_leave_location_out_cv(data, "地域").plot(),
    "ticks": lambda data: gs.morans_i(data).plot(),
    "axis label": lambda data: gs.morans_i(data, "標高").plot_scatter(),
    "times": lambda data: gs.vfold_cv(data, n_splits=2).plot_time("樹種"),
}


@pytest.mark.parametrize("name", PLOTS)
def test_japanese_names_are_drawn(name):
    if not any("CJK" in path for path in font_manager.findSystemFonts()):
        pytest.skip("no CJK font is installed")
    data = scattered().rename(columns={"u": "標高"})
    data["樹種"] = data["kind"].map({"a": "スギ", "b": "ひのき"})
    data["林班"] = [f"第{n}林班" for n in np.arange(len(data)) % 15]
    cells = (data.get_coordinates() // 25_000).groupby(["x", "y"]).ngroup()
    data["地域"] = [f"地域{cell}" for cell in cells]
    settings = dict(plt.rcParams)
    ax = PLOTS[name](data)
    ax.figure.canvas.draw()  # Matplotlib warns of each missing glyph, which fails the test.
    assert any(not text.get_text().isascii() for text in ax.figure.findobj(plt.Text))
    assert dict(plt.rcParams) == settings
