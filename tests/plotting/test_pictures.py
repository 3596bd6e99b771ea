from functools import cache
from itertools import pairwise

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_rgba_array
from sklearn.linear_model import Ridge
from sklearn.naive_bayes import GaussianNB
from sklearn.tree import DecisionTreeClassifier

import geosample as gs
from geosample import plotting
from geosample.plotting.style import PALETTE, set_title
from geosample.space.sites import Sites
from tests.support import CORNER, lattice, points, reference, scattered, study_area

# Two dollar signs around bad TeX crash a label that is not kept as text.
ODD = r"_$\bad{$"


@cache
def study():
    data = scattered(kind="mixed").rename(columns={"u": ODD}).replace({"kind": {"b": ODD}})
    folds = gs.spatial_block_cv(data, n_splits=3, buffer="3 km", random_state=0)
    models = {ODD: GaussianNB(), "tree": DecisionTreeClassifier(random_state=0)}
    schemes = {ODD: folds, "groups": gs.spatial_leave_location_out_cv(data, "group")}
    comparison = gs.compare(models, data, schemes, target="kind", features=[ODD, "v"])
    return data, folds, comparison, comparison["tree", ODD]


def regression(data, folds):
    return gs.evaluate(Ridge(), data, folds, target=ODD, features=["v"])


MAPS = {
    "folds": lambda d, f, c, r: f.plot,
    "named folds": lambda d, f, c, r: gs.spatial_leave_location_out_cv(d, "kind").plot,
    "many folds": lambda d, f, c, r: gs.vfold_cv(d, n_splits=None).plot,
    "holdout": lambda d, f, c, r: gs.spatial_holdout(d).plot,
    "no CRS": lambda d, f, c, r: gs.vfold_cv(d.set_crs(None, allow_override=True)).plot,
    "one place": lambda d, f, c, r: gs.vfold_cv(points([(0, 0)] * 12)).plot,
    "roles": lambda d, f, c, r: f[0].plot,
    "equal values": lambda d, f, c, r: lambda ax: f.plot([1, 1, np.nan], ax=ax),
    "scores": lambda d, f, c, r: r.plot_scores,
    "block scores": lambda d, f, c, r: lambda ax: r.plot_scores("brier", "block", ax=ax),
    "predictions": lambda d, f, c, r: r.plot_predictions,
    "classes": lambda d, f, c, r: (
        gs.evaluate(GaussianNB(), d, f, target="year", features="v").plot_predictions
    ),
    "residuals": lambda d, f, c, r: regression(d, gs.spatial_holdout(d)).plot_residuals,
    "links": lambda d, f, c, r: gs.fold_distances(f).plot_map,
    "applicability": lambda d, f, c, r: (
        gs.area_of_applicability(d, d.assign(v=d["v"] * 2), f, features="v").plot
    ),
}
CHARTS = {
    "roc": lambda d, f, c, r: r.plot_roc,
    "calibration": lambda d, f, c, r: r.plot_calibration,
    "regression calibration": lambda d, f, c, r: regression(d, f).plot_calibration,
    "thresholds": lambda d, f, c, r: r.plot_thresholds,
    "bars": lambda d, f, c, r: c.plot,
    "boxes": lambda d, f, c, r: c.plot_folds,
    "overlaid roc": lambda d, f, c, r: c.plot_roc,
    "importance": lambda d, f, c, r: gs.model_importance(r).plot,
    "against moran": lambda d, f, c, r: (
        lambda ax: gs.model_importance(r).plot(ax, moran=gs.morans_i(d))
    ),
    "ranks": lambda d, f, c, r: (
        lambda ax: gs.plot_importance_ranks({ODD: gs.model_importance(r)}, ax=ax)
    ),
    "moran": lambda d, f, c, r: gs.morans_i(d.assign(flat=1)).plot,
    "moran scatter": lambda d, f, c, r: gs.morans_i(d, ODD).plot_scatter,
    "variogram": lambda d, f, c, r: gs.variogram(reference("survey"), "patchy").plot,
    "empty variogram": lambda d, f, c, r: gs.variogram(d.assign(v=np.nan), "v").plot,
    "correlogram": lambda d, f, c, r: gs.correlogram(d, ODD).plot,
    "distances": lambda d, f, c, r: gs.fold_distances(f, study_area()).plot,
    "sorting bias": lambda d, f, c, r: gs.spatial_sorting_bias(d[:9], d[9:30], d[30:]).plot,
}


@pytest.mark.parametrize("name", MAPS | CHARTS)
def test_every_plot_draws_on_the_axes_given(name):
    figure, ax = plt.subplots()
    settings = dict(plt.rcParams)
    assert (MAPS | CHARTS)[name](*study())(ax=ax) is ax
    figure.canvas.draw()
    assert ax.get_title()
    assert ax.has_data()
    assert plt.get_fignums() == [figure.number]
    assert dict(plt.rcParams) == settings
    if name in MAPS:
        assert ax.get_aspect() == 1
        assert ax.get_legend() or len(figure.axes) == 2
    if ax.get_legend():
        assert not ax.get_legend().get_window_extent().overlaps(ax.get_window_extent())


def test_rows_are_drawn_in_the_colour_of_their_fold():
    data = scattered()
    folds = gs.spatial_block_cv(data, random_state=0)
    marks = folds.plot().collections[0]
    assert np.array_equal(marks.get_offsets(), data.get_coordinates())
    assert np.array_equal(marks.get_facecolors(), to_rgba_array(PALETTE)[folds.labels()])


def test_many_rows_become_an_image_the_right_way_up():
    data = lattice(210, 100)
    (image,) = gs.Folds.from_labels(data, data.geometry.y > CORNER[1] + 1e4).plot().images
    assert image.origin == "lower"
    assert np.asarray(image.get_array())[[0, -2], 0] / 255 == pytest.approx(
        to_rgba_array(PALETTE[:2]), abs=0.005
    )


def test_a_map_in_feet_is_scaled_in_kilometres():
    data = gs.from_xy({"lon": [-71.2, -71], "lat": [42.2, 42.4]}, crs=4326).to_crs(2249)
    ax = gs.vfold_cv(data, n_splits=2).plot()
    assert ax.get_xlabel() == "Easting (km)"
    shown = [float(label.get_text()) for label in ax.get_xticklabels()]
    assert shown == pytest.approx(ax.get_xticks() * 1200 / 3937 / 1000)


def test_small_multiples_are_capped():
    panels = gs.vfold_cv(scattered(), n_splits=None).plot_folds(max_panels=5)
    assert [ax.get_title() for ax in panels] == [f"Fold {n}" for n in range(5)]
    assert "the first 5" in panels[0].figure.get_suptitle()


def test_labels_stay_text_in_web_maps_and_reprs():
    label = "<img src=x>`${a}`{{7*7}}</script>"
    data = scattered().replace({"kind": {"a": label}}).rename(columns={"u": label})
    data.index = [f"{label}{n}" for n in data.index]
    folds = gs.spatial_leave_location_out_cv(data, "kind")
    result = gs.evaluate(Ridge(), data, folds, target=label, features="v", metrics={label: "mae"})
    for web_map in (folds.explore(), result.explore()):
        page = web_map.get_root().render()
        assert "img src" in page
        assert not any(code in page for code in ("<img src", r"\u003cimg", "${a}", "{{7*7}}"))
    for shown in (result, gs.morans_i(data), gs.variogram(data, label)):
        assert "&lt;img" in shown._repr_html_()
        assert "<img" not in shown._repr_html_()


def test_web_maps_of_blocks_and_undefined_scores():
    data, folds, _, _ = study()
    assert folds.explore().get_root().render().count('"fold":') == len(data) + len(folds.blocks)
    each = gs.vfold_cv(data[:20], n_splits=None)
    assert regression(data[:20], each).explore("r2").get_root().render().count('"r2": null') == 20


def test_sorted_scores_are_painted_on_their_own_folds():
    _, folds, _, result = study()
    scores = result.scores["brier"]
    fills = [folds.plot(s).collections[0].get_facecolors() for s in (scores, scores[::-1])]
    assert np.array_equal(*fills)


def pixels(ax):
    ax.figure.canvas.draw()
    return np.asarray(ax.figure.canvas.buffer_rgba())[::-1, :, :3]


@pytest.mark.parametrize(
    ("side", "angle"), [(25, 0), (75, 0), (100, 0), (160, 0), (25, 20), (160, 20)]
)
def test_a_lattice_is_drawn_without_gaps(side, angle):
    x, y = np.mgrid[:side, :side].reshape(2, -1) * [[100], [160]]
    turned = (x + 1j * y) * np.exp(1j * np.radians(angle))
    cells = points(np.column_stack([turned.real, turned.imag])).geometry
    ax = plotting.maps.class_map(Sites(cells), np.zeros(side**2, int), ["a"], "", title="t")
    picture = pixels(ax)
    (x0, y0), (x1, y1) = ax.transData.transform(
        np.reshape(
            cells[side**2 // 2 + side // 2 * (1 - side % 2)].buffer(side * 25).bounds, (2, 2)
        )
    ).astype(int)
    assert np.ptp(picture[y0:y1, x0:x1], axis=(0, 1)).max() <= 1
    assert picture[y0, x0] / 255 == pytest.approx(to_rgba_array(PALETTE[:1])[0, :3], abs=0.01)


def test_repeated_places_show_their_mixture_or_their_mean():
    visits = points([(0, 0)] * 4 + [(900, 900)] * 4)
    ax = gs.Folds.from_labels(visits, [0, 0, 0, 1, 0, 0, 0, 1])[1].plot()
    picture = pixels(ax)
    x0, y0, x1, y1 = ax.bbox.extents.astype(int)
    test, train = (
        (picture[y0:y1, x0:x1] == np.round(to_rgba_array(colour)[0, :3] * 255)).all(axis=2).sum()
        for colour in ("#1f4fa3", "#b9bec6")
    )
    assert test / (test + train) == pytest.approx(0.25, abs=0.06)
    ax = plotting.maps.value_map(Sites(visits), np.arange(8.0), label="v", title="t")
    assert ax.figure.axes[1].get_ylim() == (1.5, 5.5)


def test_ticks_do_not_collide_on_a_narrow_country():
    ax = gs.vfold_cv(points([(n * 9_000, n * 130_000 - 4e6) for n in range(30)])).plot()
    ax.figure.set_size_inches(4, 3.5)
    ax.figure.canvas.draw()
    boxes = [label.get_window_extent() for label in ax.get_xticklabels()]
    assert boxes
    assert not any(a.overlaps(b) for a, b in pairwise(boxes))


def test_many_named_folds_differ_from_their_neighbours_and_none_is_grey():
    data = lattice(18, 1_000)[1::2]
    names = (data.geometry.x - CORNER[0]) // 3_000 + 6 * ((data.geometry.y - CORNER[1]) // 3_000)
    ax = gs.Folds.from_labels(data, names).plot()
    colours = pd.DataFrame(ax.collections[0].get_facecolors()).groupby(names.to_numpy()).first()
    grid = colours.to_numpy().reshape(6, 6, 4)
    assert all(np.diff(grid, axis=axis).any(axis=2).all() for axis in (0, 1))
    assert len(ax.texts) == 36
    assert np.ptp(PALETTE, axis=1).min() > 0.15


def test_a_long_title_stays_above_the_picture():
    ax = gs.variogram(scattered().rename(columns={"u": "depth " * 60}), "depth " * 60).plot()
    ax.figure.canvas.draw()
    title = ax.title.get_window_extent()
    assert ax.bbox.y1 <= title.y0 < title.y1 <= ax.figure.bbox.y1
    assert title.height < ax.bbox.height / 3


@pytest.mark.parametrize("inches", [2, 3, 4])
def test_a_title_breaks_before_its_brackets(inches):
    ax = plt.subplots(figsize=(inches, 3))[1]
    lines = ["Map of forest", "Map error: Accuracy 0.850", "(90% interval 0.812 to 0.881)"]
    set_title(ax, "{}\n{} {}".format(*lines))
    assert ax.get_title().splitlines() == lines


def test_a_colour_bar_of_classes_carries_their_names():
    data = scattered()
    second = gs.vfold_cv(data, n_splits=12, n_repeats=2).plot(repeat=1)
    years = gs.Folds.from_labels(data, 1990 + np.arange(len(data)) % 30).plot()
    for ax, first in ((second, 12), (years, 1990)):
        bar = ax.figure.axes[1]
        assert [int(text.get_text()) for text in bar.get_yticklabels()] == [
            first + at for at in bar.get_yticks()
        ]


@pytest.mark.parametrize(
    "values", [pd.Series({"west": 9, "east": 1}), {"west": 9, "east": 1}, {1: 9, 0: 1}, [1, 9]]
)
def test_keyed_values_are_painted_on_their_own_folds(values):
    data = lattice(6, 100)
    sides = np.where(data.geometry.x > data.geometry.x.mean(), "east", "west")
    tags = gs.Folds.from_labels(data, sides).plot(values).texts
    west_to_east = sorted(tags, key=lambda tag: tag.get_position()[0])
    assert [float(tag.get_text()) for tag in west_to_east] == [9, 1]


def test_overlapping_folds_show_their_mean():
    visits = points([(0, 0), (900, 0), (900, 0), (1800, 0), (0, 900), (900, 900), (1800, 900)])
    ax = gs.Folds.from_labels(visits, [0, 0, 1, 1, 0, 0, 1]).plot([2, 8])
    (fills,) = (c for c in ax.collections if len(c.get_paths()) > 1)
    painted = [
        [at for at, path in enumerate(fills.get_paths()) if path.contains_point(xy)]
        for xy in visits.get_coordinates().to_numpy()[[0, 1, 3]]
    ]
    assert fills.get_facecolors()[np.ravel(painted)] == pytest.approx(
        plt.colormaps["viridis"]([0, 0.5, 1.0])
    )
    assert "mean" in ax.figure.axes[1].get_ylabel()


def auc_map(aucs):
    data = lattice(6, 100)
    regions = gs.vfold_cv(data, n_splits=len(aucs)).regions.geometry.to_numpy()
    look = {"label": "AUC", "title": "t", "is_auc": True, "ax": None}
    ax = plotting.scores.score_map(Sites(data), regions, np.array(aucs), **look)
    return ax.collections[0].get_facecolors()[:, :3], ax.figure.axes[1]


def test_good_aucs_differ_on_a_bar_that_reaches_down_to_no_skill():
    colours, bar = auc_map([0.85, 0.89, 0.93, 0.97])
    assert (np.diff(colours @ [0.3, 0.6, 0.1]) < -0.1).all()
    assert bar.get_ylim() == (0.5, 1)
    assert "no skill" in bar.get_yticklabels()[0].get_text()


def test_only_aucs_below_no_skill_are_red():
    red, green, _ = auc_map([0.1, 0.495, 0.5, 0.505, 1])[0].T
    assert (red > green + 0.2).tolist() == [True, True, False, False, False]


def test_a_web_map_tells_tiny_scores_apart():
    data, folds, _, _ = study()
    result = regression(data.assign(**{ODD: data[ODD] * 1e-7}), folds)
    page = result.explore("rmse").get_root().render()
    assert all(f"{score:.5g}" in page for score in result.scores["rmse"])
    assert all(end in page for end in ('"fillColor": "#440154"', '"fillColor": "#fde725"'))


@pytest.mark.parametrize("side", [8, 30])
def test_a_map_across_the_antimeridian_is_compact(side):
    lon, lat = np.meshgrid(np.linspace(176, 184, side), np.linspace(-20, -14, side))
    data = gs.from_xy({"lon": (lon.ravel() + 180) % 360 - 180, "lat": lat.ravel()}, crs=4326)
    ax = gs.Folds.from_labels(data, lon.ravel() > 180).plot()
    picture = pixels(ax)
    assert np.ptp(ax.get_xlim()) < 10
    assert {"178", "180", "-178"} <= {label.get_text() for label in ax.get_xticklabels()}
    for fold, row in enumerate([side + 1, 2 * side - 2]):
        x, y = ax.transData.transform(data.get_coordinates().iloc[row]).astype(int)
        assert picture[y, x] / 255 == pytest.approx(to_rgba_array(PALETTE)[fold, :3], abs=0.01)
