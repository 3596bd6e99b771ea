"""Out-of-fold predictions, and the scores derived from them."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from typing import Any

import geopandas as gpd
import pandas as pd

from geosample.core.aliases import ColumnOrValues, FilePath
from geosample.core.arguments import Seed
from geosample.core.result import Narrative
from geosample.diagnostics.variables import MAIN_COLUMNS
from geosample.evaluation import intervals, storage
from geosample.evaluation.headline import headline
from geosample.evaluation.run import Run
from geosample.evaluation.views import confusion, narrative, notes, scales
from geosample.evaluation.views.groups import find_groups, scores_by
from geosample.evaluation.views.pictures import Pictures
from geosample.evaluation.views.scales import ScoreProfile
from geosample.metrics import curves
from geosample.space.units import Distance


class Evaluation(Pictures):
    """What `evaluate` returns. Wherever a method takes a `metric`, the default is the first
    that some fold defines.

    Attributes
    ----------
    folds : Folds
        The folds that were scored.
    models : list or None
        The fitted model of each fold, with `keep_models=True`.

    See Also
    --------
    evaluate : Makes one.
    Comparison : Several side by side.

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

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self.models = run.fitted and [fitted.estimator for fitted in run.fitted]

    @property
    def title(self) -> str:
        return f"Evaluation of {self.target}"

    @property
    def notes(self) -> list[str]:
        return [headline(self._run), self.folds.title, *notes.of_runs({(None, None): self._run})]

    def _narrative(self) -> Narrative:
        return narrative.of_runs({(None, None): self._run})

    def _pictures(self) -> list[Callable[[], Any]]:
        is_regressor = self._run.outcomes.classes is None
        return [self.plot, self.plot_calibration if is_regressor else self.plot_confusion]

    @property
    def target(self) -> Hashable:
        """The name of what was predicted."""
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
        """The class that AUC, the rates and the residuals are about; None if there is none."""
        return self._run.outcomes.pos_label

    @property
    def table(self) -> pd.DataFrame:
        """The same as `summary()`."""
        return self.summary()

    @property
    def fold_scores(self) -> pd.DataFrame:
        """The metrics by fold, without the regions, which take time to build."""
        return self._run.fold_scores.copy()

    @property
    def scores(self) -> gpd.GeoDataFrame:
        """One row per fold, with its region and a column per metric; NaN where undefined."""
        return self._run.scores

    @property
    def predictions(self) -> gpd.GeoDataFrame:
        """One row per fold and test row, on the data's index; `row` is its position in the data.

        `residual` is observed minus predicted. For a classifier it is 1 or 0 minus the probability
        of the positive class or, with no such class, 1 minus that of the observed one.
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
        table = self._sites.frame({**columns, "residual": outcomes.residuals}, held.rows)
        table.attrs[MAIN_COLUMNS] = ["residual"]
        return table

    def summary(self) -> pd.DataFrame:
        """By metric: the `pooled` score of all predictions together, each row counting equally.

        That is the score to report. `mean` and its `std_err` describe the `n` single folds where
        the metric is defined. Repeats reuse the rows, so they don't shrink `std_err`.

        Returns
        -------
        DataFrame
        """
        return self._run.summary()

    def intervals(
        self,
        level: float = 0.9,
        *,
        cellsize: Distance | None = None,
        n_resamples: int = 999,
        random_state: Seed = 0,
    ) -> pd.DataFrame:
        """How sure each pooled score is, by a block bootstrap of the out-of-fold predictions.

        Parameters
        ----------
        level : float
            The coverage of the intervals.
        cellsize, n_resamples, random_state
            As in `block_bootstrap`, but with a fixed seed by default.

        Returns
        -------
        DataFrame
            `estimate`, `low` and `high` by metric. `attrs` has the `cellsize` and `n_blocks` used.
        """
        return intervals.intervals(
            self._run,
            level=level,
            cellsize=cellsize,
            n_resamples=n_resamples,
            random_state=random_state,
        )

    def scores_by(self, groups: ColumnOrValues | Distance) -> gpd.GeoDataFrame:
        """The pooled metrics in each cell of a grid, each block, or each group of rows.

        Parameters
        ----------
        groups : distance, "block", column name or values
            A distance, such as "25 km", gives square cells of that size under any scheme.

        Returns
        -------
        GeoDataFrame
            By group: the `n` rows tested, a column per metric, and the group's area.
        """
        return scores_by(self._run, find_groups(self._run, groups))

    def scores_by_distance(self, bins: int | Iterable[Distance] = 6) -> ScoreProfile:
        """The pooled metrics by distance from a test row to its fold's nearest training row.

        Parameters
        ----------
        bins : int or list of distances
            A number of bands with about equally many predictions, or their edges.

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
            The sides of the cells.

        Returns
        -------
        ScoreProfile
        """
        return scales.scores_by_scale(self._run, cellsizes)

    def confusion_matrix(self) -> pd.DataFrame:
        """How many rows of each class were predicted as each, over all folds.

        Returns
        -------
        DataFrame
            Observed classes down, predicted across. A row counts once, or by its `sample_weight`,
            shared among its predictions if it was tested several times.
        """
        return confusion.confusion_matrix(self._run)

    def class_report(self) -> pd.DataFrame:
        """Each class's accuracy, from the pooled confusion matrix.

        Returns
        -------
        DataFrame
            By class: the `n` rows observed; `producers_accuracy` (recall),
            `users_accuracy` (precision) and `f1`; and `unlearned_folds`, the number of folds that
            had no row of the class to train on.
        """
        return confusion.class_report(self._run)

    def thresholds(self, label: Hashable = None) -> pd.DataFrame:
        """Sensitivity, specificity, TSS and precision by `fold` and `threshold`, from 0 to 1.

        The thresholds are every hundredth and every predicted probability.

        Parameters
        ----------
        label : optional
            The class to detect; by default the positive one.

        Returns
        -------
        DataFrame
            Its column `label` repeats the class.
        """
        folds = range(len(self.folds))
        tables = {
            fold: curves.by_threshold(self._run.held_out.in_fold(fold), label) for fold in folds
        }
        table = pd.concat(tables, names=["fold"]).reset_index("fold").reset_index(drop=True)
        return table.assign(label=self._run.detected(label))

    def to_file(self, path: FilePath, *, overwrite: bool = False) -> None:
        """Write the layers `scores` and `predictions` to a GeoPackage, as `Folds.to_file` does.

        Parameters
        ----------
        path : str or path
            A ``.gpkg`` file. If it exists, its other layers are kept.
        overwrite : bool
            Replace an evaluation stored in the file before.
        """
        storage.write(path, self._run, self.scores, self.predictions, overwrite)


def run_of(result: Any) -> Run:
    if not isinstance(result, Evaluation):
        raise TypeError(
            "result must come from gs.evaluate, or from comparison[model, scheme]; got "
            f"{type(result).__name__}."
        )
    return result._run
