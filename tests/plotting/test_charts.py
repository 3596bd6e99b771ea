"""What is drawn is what the labels say, by numbers worked out apart from the package."""

from functools import cache

import numpy as np
import pytest
from matplotlib.collections import QuadMesh
from sklearn import metrics
from sklearn.calibration import calibration_curve
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsClassifier

import geosample as gs
from geosample.evaluation.evaluation import run_of
from geosample.evaluation.views.scales import scores_by_distance, scores_by_scale
from geosample.plotting.style import PALETTE
from tests.support import distance_table, reference, scattered


@cache
def study():
    data = scattered(200)
    data = data.assign(y=3 * data["u"] + data["v"] ** 2, found=data["u"] + data["v"] > 0.5)
    return data, gs.spatial_block_cv(data, n_splits=4, random_state=0)


def classified(**options):
    return gs.evaluate(LogisticRegression(), *study(), target="found", features="u", **options)


def regressed():
    return gs.evaluate(Ridge(), *study(), target="y", features=["u", "v"])


def drawn(ax, label):
    """The x and y of the line that the legend gives this label."""
    legend = ax.get_legend()
    texts = [text.get_text() for text in legend.get_texts()]
    (key,) = (h for h, t in zip(legend.legend_handles, texts, strict=True) if t.startswith(label))
    look = key.get_color(), key.get_linewidth()
    (line,) = (line for line in ax.lines if (line.get_color(), line.get_linewidth()) == look)
    return line.get_xydata().T


def painted(ax):
    """The value that each mark's colour has on the colour bar, in the order of the data."""
    (bar,) = (c for c in ax.figure.axes[1].collections if isinstance(c, QuadMesh))
    values = np.linspace(*ax.figure.axes[1].get_ylim(), 256)
    marks = ax.collections[0]
    shade = np.abs(marks.get_facecolors()[:, None] - bar.cmap(np.linspace(0, 1, 256))).sum(axis=2)
    row = np.argsort(np.argsort(study()[0].geometry.x.to_numpy()))
    return values[shade.argmin(axis=1)][np.argsort(marks.get_offsets()[:, 0])][row]


def test_roc_has_false_positives_across_and_sensitivity_up():
    result = classified()
    rows, ax = result.predictions, result.plot_roc()
    expected = metrics.roc_curve(rows["observed"], rows["prob_True"], drop_intermediate=False)
    np.testing.assert_allclose(drawn(ax, "Pooled"), expected[:2])
    first = rows[rows["fold"] == 0]
    expected = metrics.roc_curve(first["observed"], first["prob_True"], drop_intermediate=False)
    np.testing.assert_allclose(ax.lines[0].get_xydata().T, expected[:2])
    assert (ax.get_xlabel()[:14], ax.get_ylabel()) == ("False positive", "Sensitivity")
    area = metrics.roc_auc_score(rows["observed"], rows["prob_True"])
    assert f"Pooled (AUC {area:.3f})" in [text.get_text() for text in ax.get_legend().get_texts()]


def test_calibration_has_predicted_across_and_observed_up():
    result = classified()
    rows, ax = result.predictions, result.plot_calibration(n_bins=5)
    observed, predicted = calibration_curve(
        rows["observed"], rows["prob_True"], n_bins=5, strategy="quantile"
    )
    np.testing.assert_allclose(drawn(ax, "Pooled"), [predicted, observed])
    assert (ax.get_xlabel().split()[0], ax.get_ylabel().split()[0]) == ("Predicted", "Observed")


def test_each_threshold_curve_is_the_rate_it_is_named_for():
    result = classified()
    rows, ax = result.predictions, result.plot_thresholds()
    cuts, sensitivity = drawn(ax, "Sensitivity")
    said, found = rows["prob_True"].to_numpy() >= cuts[:, None], rows["observed"].to_numpy(bool)
    specificity = 1 - said[:, ~found].mean(axis=1)
    np.testing.assert_allclose(sensitivity, said[:, found].mean(axis=1), atol=1e-12)
    np.testing.assert_allclose(drawn(ax, "Specificity")[1], specificity, atol=1e-12)
    np.testing.assert_allclose(drawn(ax, "TSS")[1], sensitivity + specificity - 1, atol=1e-12)


def test_maps_paint_the_prediction_and_observed_minus_predicted():
    result = regressed()
    predicted = result.predictions.sort_values("row")["predicted"].to_numpy()
    np.testing.assert_allclose(painted(result.plot_predictions()), predicted, atol=0.2)
    ax = result.plot_residuals()
    residuals = (study()[0]["y"] - predicted).clip(*ax.figure.axes[1].get_ylim())
    np.testing.assert_allclose(painted(ax), residuals, atol=0.2)
    assert ax.figure.axes[1].get_ylabel() == "Observed minus predicted"


def test_a_classifier_is_mapped_by_its_positive_class():
    result = classified()
    probability = result.predictions.sort_values("row")["prob_True"].to_numpy()
    np.testing.assert_allclose(painted(result.plot_predictions()), probability, atol=0.02)
    residuals = study()[0]["found"] - probability
    np.testing.assert_allclose(painted(result.plot_residuals()), residuals, atol=0.02)


def test_losses_of_probabilities_have_their_textbook_scale():
    result = classified(metrics=["log_loss", "deviance", "brier"])
    found, probability = result.predictions["observed"], result.predictions["prob_True"]
    loss = metrics.log_loss(found, probability)
    expected = [loss, 2 * loss, metrics.brier_score_loss(found, probability)]
    assert result.summary()["pooled"].tolist() == pytest.approx(expected)


@pytest.mark.parametrize("metric", ["mae", "r2"])
def test_comparison_dots_are_sorted_pooled_scores_with_their_intervals(metric):
    data, folds = study()
    name = "a ridge regression on a single feature, with alpha {}".format
    models = {name(alpha): Ridge(alpha) for alpha in (500, 1, 50)}
    both = gs.compare(models, data, {"blocks": folds}, target="y", features="u")
    results = [both[name(alpha), "blocks"] for alpha in (1, 50, 500)]
    ax = both.plot(metric)
    assert [label.get_text().split()[-1] for label in ax.get_yticklabels()] == ["1", "50", "500"]
    assert ax.yaxis_inverted()
    expected = np.array([result.intervals().loc[metric] for result in results])
    dots = [marks.get_offsets()[0] for marks in ax.collections[1::2]]
    np.testing.assert_allclose(dots, np.column_stack([expected[:, 0], range(3)]), atol=1e-12)
    whiskers = [lines.get_segments()[0][:, 0] for lines in ax.collections[::2]]
    np.testing.assert_allclose(whiskers, expected[:, 1:])
    dots = [marks.get_offsets()[:, 0] for marks in both.plot_folds(metric).collections]
    np.testing.assert_allclose(dots, [result.fold_scores[metric] for result in results])


def test_a_score_map_covers_the_rows_but_not_the_sea_between_two_islands():
    data = study()[0]
    is_east = data.geometry.x > data.geometry.x.median()
    data = data.set_geometry(data.geometry.where(~is_east, data.translate(80_000, 0)))
    folds = gs.spatial_clustering_cv(data, n_splits=3, random_state=0)
    paths = (
        gs.evaluate(Ridge(), data, folds, target="y", features="u")
        .plot()
        .collections[0]
        .get_paths()
    )
    xy = data.get_coordinates().to_numpy()
    assert np.any([path.contains_points(xy) for path in paths], axis=0).all()
    assert not any(path.contains_point(xy.mean(axis=0)) for path in paths)


def test_importance_bars_carry_their_own_names():
    importance = gs.model_importance(regressed())
    ax, expected = importance.plot(), importance.by_fold.mean()
    names = [label.get_text() for label in ax.get_yticklabels()]
    assert names == ["u", "v"]
    assert ax.yaxis_inverted()
    assert [bar.get_width() for bar in ax.patches] == pytest.approx(expected[names].tolist())
    moran = gs.morans_i(study()[0], ["v", "u"])
    dots = importance.plot(moran=moran).collections[0].get_offsets()
    np.testing.assert_allclose(dots.T, [moran.table["I"][names], expected[names]])


def test_moran_scatter_has_values_across_and_their_neighbours_up():
    data = study()[0]
    scores = ((data["y"] - data["y"].mean()) / data["y"].std(ddof=0)).to_numpy()
    lags = scores[np.argsort(distance_table(data))[:, 1:9]].mean(axis=1)
    ax = gs.morans_i(data, "y").plot_scatter()
    np.testing.assert_allclose(ax.collections[0].get_offsets().T, [scores, lags], atol=1e-9)
    x, y = ax.lines[0].get_data()
    assert y == pytest.approx(np.polyval(np.polyfit(scores, lags, 1), x))


def test_variogram_is_drawn_in_kilometres_with_its_fit():
    fit = gs.variogram(reference("survey"), "patchy")
    ax = fit.plot()
    assert ax.get_xlabel() == "Distance (km)"
    expected = [fit.table["distance"] / 1000, fit.table["semivariance"]]
    np.testing.assert_allclose(ax.collections[0].get_offsets().T, expected)
    assert drawn(ax, "Range")[0] == pytest.approx([float(fit.range) / 1000] * 2)
    assert drawn(ax, "Fit")[1][[0, -1]] == pytest.approx([fit.nugget, fit.sill])


def test_distance_curves_are_cumulative_shares_under_the_right_names():
    ax = gs.spatial_sorting_bias([[1, 0], [3, 0]], [[0, 8]], reference=[[0, 0]]).plot()
    assert drawn(ax, "Test presences").tolist() == [[0, 1, 3], [0, 0.5, 1]]
    assert drawn(ax, "Test absences").tolist() == [[0, 8], [0, 1]]


def test_bootstrap_histogram_marks_the_estimate_and_the_interval():
    found = gs.block_bootstrap(study()[0], lambda r: r["y"].mean(), n_resamples=50, random_state=0)
    ax = found.plot()
    *bars, band = ax.patches
    assert sum(bar.get_height() for bar in bars) == 50
    assert drawn(ax, "Estimate")[0] == pytest.approx([study()[0]["y"].mean()] * 2)
    ends = band.get_window_extent().transformed(ax.transData.inverted()).intervalx
    assert ends == pytest.approx(found.interval)


def test_profiles_draw_the_chosen_metric_against_kilometres():
    run = run_of(regressed())
    profiles = {"distance": scores_by_distance(run), "cellsize": scores_by_scale(run, [5e3, 4e4])}
    for along, profile in profiles.items():
        ax = profile.plot("mae")
        np.testing.assert_allclose(drawn(ax, "Score"), [profile[along] / 1000, profile["mae"]])
        assert (ax.get_xlabel()[-4:], ax.get_ylabel()) == ("(km)", "MAE")
        assert [int(text.get_text()) for text in ax.texts] == profile["n"].tolist()


def test_many_classes_are_mapped_by_their_most_frequent_prediction_and_unsigned_residuals():
    data = study()[0].assign(third=lambda d: np.digitize(d["y"], [-1, 2]))
    folds = gs.vfold_cv(data, n_splits=2, n_repeats=5, random_state=0)
    model = KNeighborsClassifier(1)
    result = gs.evaluate(model, data, folds, target="third", features="u")
    votes = np.zeros((len(data), 3))
    for train, test in folds.split():
        model.fit(data[["u"]].iloc[train], data["third"].iloc[train])
        votes[test] += model.predict_proba(data[["u"]].iloc[test])
    colours = result.plot_predictions().collections[0].get_facecolors()[:, :3]
    np.testing.assert_allclose(colours, np.array(PALETTE)[votes.argmax(axis=1)])
    wrong = 1 - votes[np.arange(len(data)), data["third"]] / 5
    ax = result.plot_residuals()
    assert ax.figure.axes[1].get_ylim() == (0, 1)
    np.testing.assert_allclose(painted(ax), wrong, atol=0.01)
