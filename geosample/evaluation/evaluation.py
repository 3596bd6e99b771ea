"""Out-of-fold predictions, and the scores derived from them."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from typing import TYPE_CHECKING, Any

import geopandas as gpd
import pandas as pd

from geosample import plotting
from geosample.core.aliases import ColumnOrValues, FilePath
from geosample.core.arguments import Seed, resolve_seed, whole_number
from geosample.core.result import Facets, Narrative, Result
from geosample.diagnostics.variables import MAIN_COLUMNS
from geosample.evaluation import storage
from geosample.evaluation.headline import SCORE_TABLE, headline, headline_metric
from geosample.evaluation.intervals import BootstrapOptions, score_intervals
from geosample.evaluation.run import EvaluationRun
from geosample.evaluation.views import confusion, narrative, notes, plots, scales
from geosample.evaluation.views.groups import find_groups, scores_by
from geosample.evaluation.views.scales import ScoreProfile
from geosample.metrics import curves
from geosample.space.units import Distance

if TYPE_CHECKING:
    import folium
    from matplotlib.axes import Axes


class Evaluation(Result):
    """The result of `evaluate`: out-of-fold predictions, with their scores and plots.

    Where a method takes a `metric`, the default is the first one that is defined in any fold.

    Attributes
    ----------
    folds : Folds
        The folds that were scored.
    models : list or None
        The fitted model of each fold, with `keep_models=True`.

    See Also
    --------
    evaluate : Creates an `Evaluation`.
    Comparison : The evaluations of several models and schemes.

    Examples
    --------
    >>> from sklearn.naive_bayes import GaussianNB
    >>> land = gs.datasets.make_landscape()
    >>> plots = land.sample(300)
    >>> folds = gs.spatial_block_cv(plots, random_state=0)
    >>> result = gs.evaluate(GaussianNB(), plots, folds, target="forest", features=land.features)
    >>> list(result.predictions)
    ['fold', 'row', 'observed', 'predicted', 'prob_no', 'prob_yes', 'residual', 'geometry']
    >>> ax = result.plot_scores("roc_auc")
    """

    _table_options = SCORE_TABLE

    def __init__(self, run: EvaluationRun) -> None:
        self._run, self.folds = run, run.folds
        self.models = run.fitted and [fitted.estimator for fitted in run.fitted]

    @property
    def title(self) -> str:
        return f"Evaluation of {self.target}"

    @property
    def notes(self) -> list[str]:
        return [headline(self._run), *notes.of_runs({(None, None): self._run})]

    def _narrative(self) -> Narrative:
        return narrative.of_runs({(None, None): self._run})

    @property
    def _facets(self) -> Facets:
        return narrative.run_facets(self._run)

    def _tables(self) -> dict[str, pd.DataFrame]:
        return {"": self._printed_table().rename(columns={"mean": "mean of folds", "n": "folds"})}

    def _pictures(self) -> list[Callable[[], Any]]:
        if self._run.is_presence_background:  # A confusion matrix would count it as absence.
            return [self.plot, self.plot_predictions]
        is_regressor = self._run.outcomes.classes is None
        return [self.plot, self.plot_calibration if is_regressor else self.plot_confusion]

    @property
    def target(self) -> Hashable:
        """The name of the predicted variable."""
        return self._run.learner.target

    @property
    def features(self) -> list[Hashable]:
        """The columns that the model was given."""
        return list(self._run.learner.features)

    @property
    def metrics(self) -> list[str]:
        """The names of the metrics."""
        return list(self._run.metrics)

    @property
    def pos_label(self) -> Hashable:
        """The positive class for AUC, rates and residuals; None if there is none."""
        return self._run.outcomes.pos_label

    @property
    def table(self) -> pd.DataFrame:
        """The same as `summary()`."""
        return self.summary()

    @property
    def fold_scores(self) -> pd.DataFrame:
        """The scores by fold. This is faster than `scores`, which also builds the regions."""
        return self._run.fold_scores.copy()

    @property
    def scores(self) -> gpd.GeoDataFrame:
        """One row per fold, with its region and a column per metric; NaN where undefined."""
        return self._run.scores

    @property
    def predictions(self) -> gpd.GeoDataFrame:
        """One row per fold and test row, on the data's index; `row` is its position in the data.

        `residual` is observed minus predicted. For a classifier it is 1 or 0 minus the probability
        of the positive class or, without one, 1 minus the probability of the observed class.
        """
        held, outcomes = self._run.held_out, self._run.outcomes
        columns = {"fold": held.fold}
        if self.folds.n_repeats > 1:
            columns["repeat"] = held.fold // self._run.rule.per_repeat
        columns["row"] = held.rows
        columns["observed"] = outcomes.labels(outcomes.observed)
        columns["predicted"] = outcomes.labels(outcomes.predicted)
        if outcomes.classes is not None and outcomes.scores is not None:
            prefix = "prob" if outcomes.has_probabilities else "score"
            names = [f"{prefix}_{label}" for label in outcomes.classes]
            columns |= dict(zip(names, outcomes.scores.T, strict=True))
        if held.thresholds is not None:
            columns["threshold"] = held.thresholds[held.fold]
        table = self._run.rule.sites.frame({**columns, "residual": outcomes.residuals}, held.rows)
        table.attrs[MAIN_COLUMNS] = ["residual"]
        return table

    def summary(self) -> pd.DataFrame:
        """The scores by metric.

        Report `pooled`, the score of all predictions together, in which each row counts once.
        `mean` and `std_err` describe the scores of the `n` folds in which the metric is defined.
        Repeats reuse the same rows, so they do not reduce `std_err`.

        Returns
        -------
        DataFrame
        """
        return self._run.summary()

    def _printed_table(self) -> pd.DataFrame:
        first = headline_metric(self._run)
        return self.summary().loc[sorted(self.metrics, key=lambda name: name != first)]

    def intervals(
        self,
        level: float = 0.9,
        *,
        cellsize: Distance | None = None,
        n_resamples: int = 999,
        random_state: Seed = 0,
    ) -> pd.DataFrame:
        """Confidence intervals for the pooled scores, from a block bootstrap of the predictions.

        Parameters
        ----------
        level : float
            The confidence level of the intervals.
        cellsize, n_resamples, random_state
            As in `block_bootstrap`, but with a fixed seed by default.

        Returns
        -------
        DataFrame
            `estimate`, `low` and `high` by metric. `attrs` has the `cellsize` and `n_blocks` used.
        """
        seed = resolve_seed(random_state)
        return score_intervals([self._run], BootstrapOptions(level, cellsize, n_resamples, seed))

    def scores_by(self, groups: ColumnOrValues | Distance) -> gpd.GeoDataFrame:
        """The pooled metrics in each cell of a grid, each block, or each group of rows.

        Parameters
        ----------
        groups : distance, "block", column name or values
            A distance, such as "25 km", gives square cells of that size under any scheme.

        Returns
        -------
        GeoDataFrame
            For each group: the number `n` of test rows, a column per metric, and its polygon.
        """
        return scores_by(self._run, find_groups(self._run, groups))

    def scores_by_distance(self, bins: int | Iterable[Distance] = 6) -> ScoreProfile:
        """The pooled metrics by distance from a test row to its fold's nearest training row.

        Parameters
        ----------
        bins : int or list of distances
            The number of bands, each with about the same number of predictions, or their edges.

        Returns
        -------
        ScoreProfile
        """
        return scales.scores_by_distance(self._run, bins)

    def scores_by_scale(self, cellsizes: Distance | Iterable[Distance]) -> ScoreProfile:
        """Scores of mean predicted against mean observed in square cells (Riemann et al. 2010).

        A classifier gets R², RMSE and MAE of its mean probability against the observed share.

        Parameters
        ----------
        cellsizes : distance or list of distances
            The side lengths of the cells.

        Returns
        -------
        ScoreProfile
        """
        return scales.scores_by_scale(self._run, cellsizes)

    def confusion_matrix(self) -> pd.DataFrame:
        """The confusion matrix of all folds together.

        Returns
        -------
        DataFrame
            Observed classes in the rows, and predicted classes in the columns. A data row counts
            once, or by its `sample_weight`. If it was tested several times, its predictions share
            that count.
        """
        return confusion.confusion_matrix(self._run)

    def class_report(self) -> pd.DataFrame:
        """The accuracy of each class, from the pooled confusion matrix.

        Returns
        -------
        DataFrame
            By class: the `n` rows observed; `producers_accuracy` (recall),
            `users_accuracy` (precision) and `f1`; and `unlearned_folds`, the number of folds that
            had no training row of the class.
        """
        return confusion.class_report(self._run)

    def thresholds(self, label: Hashable = None) -> pd.DataFrame:
        """Sensitivity, specificity, TSS and precision by `fold` and `threshold`, from 0 to 1.

        The thresholds are the multiples of 0.01 and all predicted probabilities.

        Parameters
        ----------
        label : optional
            The class to compare with the rest; by default the positive class.

        Returns
        -------
        DataFrame
            The column `label` contains that class.
        """
        folds = range(len(self.folds))
        tables = {
            fold: curves.by_threshold(self._run.held_out.in_fold(fold), label) for fold in folds
        }
        table = pd.concat(tables, names=["fold"]).reset_index("fold").reset_index(drop=True)
        return table.assign(label=self._run.detected(label))

    def plot(self, *, ax: Axes | None = None) -> Axes:
        """Map the first metric by fold, as `plot_scores` does.

        Parameters
        ----------
        ax : Axes, optional

        Returns
        -------
        Axes
        """
        return self.plot_scores(ax=ax)

    def plot_scores(
        self,
        metric: str | None = None,
        by: ColumnOrValues | Distance = None,
        *,
        repeat: int = 0,
        ax: Axes | None = None,
    ) -> Axes:
        """Map a metric by fold, or by grid cell or group to see where the model performs badly.

        An AUC is red below 0.5, and is labelled with the number of rows of the rarer class. Regions
        other than blocks are drawn only near the data. Where areas overlap, as with repeated
        visits, the map shows their mean.

        Parameters
        ----------
        metric : str, optional
            By default, the first defined metric. RMSE replaces R² if any fold has R² below -1.
        by : distance, "block", column name or values, optional
            As in `scores_by`. By default, all areas of a fold show the score of the whole fold.
        repeat : int
            The repeat to show.
        ax : Axes, optional

        Returns
        -------
        Axes
        """
        return plots.score_map(self._run, metric, by, repeat, ax)

    def plot_predictions(self, ax: Axes | None = None) -> Axes:
        """Map the out-of-fold predictions: a value, a class, or the positive class's probability.

        A row that was tested more than once shows its mean, or its most frequent class.

        Parameters
        ----------
        ax : Axes, optional

        Returns
        -------
        Axes
        """
        return plots.prediction_map(self._run, ax)

    def plot_residuals(self, ax: Axes | None = None) -> Axes:
        """Map the out-of-fold residuals. Patches of one colour show unexplained structure.

        Parameters
        ----------
        ax : Axes, optional

        Returns
        -------
        Axes
        """
        return plots.residual_map(self._run, ax)

    def plot_roc(self, label: Hashable = None, *, ax: Axes | None = None) -> Axes:
        """Plot the ROC curve of each fold and the pooled curve.

        Parameters
        ----------
        label : optional
            The class to compare with the rest; by default the positive class.
        ax : Axes, optional

        Returns
        -------
        Axes
        """
        by_fold, pooled = plots.fold_curves(self._run, lambda o: curves.roc(o, label))
        title = f"ROC curves for {self._run.detected_name(label)}\n{self.folds.title}"
        return plotting.curves.roc({"Pooled": pooled}, by_fold, title=title, ax=ax)

    def plot_calibration(
        self, label: Hashable = None, *, n_bins: int = 8, ax: Axes | None = None
    ) -> Axes:
        """Plot observed against predicted values. A calibrated model lies on the diagonal.

        Parameters
        ----------
        label : optional
            The class to compare with the rest; by default the positive class.
        n_bins : int
            The number of bins, each with the same number of rows.
        ax : Axes, optional

        Returns
        -------
        Axes
        """
        n_bins = whole_number("n_bins", n_bins, 2, 1_000)
        by_fold, pooled = plots.fold_curves(
            self._run, lambda o: curves.calibration(o, label, n_bins)
        )
        what = str(self._run.learner.target)
        if self._run.outcomes.classes is not None:
            what = f"share of {self._run.outcomes.against_rest(label, probabilities=True)[2]}"
        title = f"Calibration\n{self.folds.title}"
        return plotting.curves.calibration(pooled, by_fold, what=what, title=title, ax=ax)

    def plot_thresholds(self, label: Hashable = None, *, ax: Axes | None = None) -> Axes:
        """Plot sensitivity, specificity and TSS by threshold, and mark each fold's best TSS.

        Parameters
        ----------
        label : optional
            The class to compare with the rest; by default the positive class.
        ax : Axes, optional

        Returns
        -------
        Axes
        """
        by_fold, pooled = plots.fold_curves(self._run, lambda o: curves.by_threshold(o, label))
        title = f"Choosing a threshold for {self._run.detected_name(label)}\n{self.folds.title}"
        return plotting.curves.thresholds(pooled, by_fold, title=title, ax=ax)

    def plot_confusion(self, *, ax: Axes | None = None) -> Axes:
        """Plot the pooled confusion matrix, with user's and producer's accuracies.

        Parameters
        ----------
        ax : Axes, optional

        Returns
        -------
        Axes
        """
        run = self._run
        matrix, report = confusion.confusion_matrix(run), confusion.class_report(run)
        if run.is_presence_background:
            names = {c: "presence" if c == self.pos_label else "background" for c in report.index}
            report = report.rename(names)
        title = f"Out-of-fold classes of {run.learner.target}{run.at_threshold}\n{self.folds.title}"
        return plotting.models.confusion(matrix, report, title=title, ax=ax)

    def plot_response(
        self, feature: Hashable, label: Hashable = None, *, ax: Axes | None = None
    ) -> Axes:
        """Plot each fold's partial dependence on a feature, over its training range.

        This is the mean prediction for up to 500 training rows, with the feature set to each
        value in turn. Up to 20 folds are drawn, and refitted unless `keep_models` was set.

        Parameters
        ----------
        feature : column name
            A numeric, date or categorical feature.
        label : optional
            The class to compare with the rest; by default the positive class.
        ax : Axes, optional

        Returns
        -------
        Axes
        """
        return plots.response_curves(self._run, feature, label, ax)

    def explore(
        self, metric: str | None = None, *, repeat: int = 0, **options: object
    ) -> folium.Map:
        """An interactive map of the scores by fold; needs the `explore` extra.

        Parameters
        ----------
        metric : str, optional
            By default, the first defined metric. RMSE replaces R² if any fold has R² below -1.
        repeat : int
            The repeat to show.
        **options
            Passed to `GeoDataFrame.explore`.

        Returns
        -------
        folium.Map
        """
        scores = self._run.scores.iloc[self.folds.in_repeat(repeat)]
        return plotting.interactive.score_map(scores, self._run.drawn_metric(metric), options)

    def to_file(self, path: FilePath, *, overwrite: bool = False) -> None:
        """Write the layers `scores` and `predictions` to a GeoPackage, as `Folds.to_file` does.

        Parameters
        ----------
        path : str or path
            A ``.gpkg`` file. If it exists, its other layers are kept.
        overwrite : bool
            Replace an evaluation that is already stored in the file.
        """
        storage.write(path, self._run, self.predictions, overwrite)


def run_of(result: Any) -> EvaluationRun:
    if not isinstance(result, Evaluation):
        raise TypeError(
            "result must come from gs.evaluate, or from comparison[model, scheme]; got "
            f"{type(result).__name__}."
        )
    return result._run
