"""Out-of-fold predictions, and the scores and pictures derived from them."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from os import PathLike
from typing import TYPE_CHECKING, Any

import geopandas as gpd
import numpy as np
import pandas as pd

from geosample import plotting
from geosample.core.arguments import whole_number
from geosample.core.arrays import members
from geosample.core.columns import categories, per_row
from geosample.core.result import Result
from geosample.diagnostics.variables import MAIN_COLUMNS
from geosample.evaluation import curves, storage
from geosample.evaluation.default_features import describe_left_out, follows_classes
from geosample.evaluation.outcomes import Outcomes
from geosample.evaluation.run import Run
from geosample.folds.folds import layout_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_CURVES = 100


class Evaluation(Result):
    """What `evaluate` returns. Wherever a method takes a `metric`, the default is the first
    that some fold defines.

    Attributes
    ----------
    folds : Folds
    models : list or None
        The fitted model of each fold, with `keep_models=True`.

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
        self._run = run
        self._sites = run.rule.sites
        self.folds = run.folds
        self.models = run.fitted and [fitted.estimator for fitted in run.fitted]

    @property
    def title(self) -> str:
        return f"Evaluation of {self.target}"

    @property
    def notes(self) -> list[str]:
        left_out = self._run.learner.left_out
        return [
            self.folds.title,
            *([] if self.pos_label is None else [f"Positive class: {self.pos_label}"]),
            *([describe_left_out(left_out)] if left_out else []),
            *(f"Caution: {caution}" for caution in self._run.cautions),
        ]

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
        regions = self.folds.regions
        sizes = {"n_train": self._run.held_out.n_train, "n_test": self._run.held_out.n_test}
        if (thresholds := self._run.held_out.thresholds) is not None:
            sizes["threshold"] = thresholds
        table = regions.assign(**sizes).join(self.fold_scores)
        return table[[*table.columns.drop("geometry"), "geometry"]]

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
        """By metric: the `mean` over the `n` folds where it is defined, and its `std_err`.

        `pooled` scores all predictions together instead, each row counting equally. Repeats
        reuse the rows, so they don't shrink `std_err`.
        """
        return self._run.summary()

    def scores_by(self, groups: Any) -> gpd.GeoDataFrame:
        """The pooled metrics and territory of each group: "block", a column name, or values."""
        layout = layout_of(self.folds)
        if isinstance(groups, str) and groups == "block" and "block" not in self._run.data:
            if layout.blocks is None:
                raise ValueError(f"{self.folds.scheme} have no blocks. Name a column.")
            codes, areas = layout.blocks.of_row, layout.block_polygons.copy()
            names = layout.blocks.names
            index = pd.Index(
                range(len(areas)) if names is None else names, tupleize_cols=False, name="block"
            )
        else:
            values = per_row(groups, "groups", self._run.data, self._sites.index)
            self._refuse_target(values)
            codes, labels = categories(values)
            index, areas = labels.rename(values.name or "group"), layout.territories(codes)
        entries = members(codes[self._run.held_out.rows], len(index))
        scores = [
            self._run.score(self._run.held_out.pooled(e) if len(e) else None) for e in entries
        ]
        table = pd.DataFrame(scores, index, self.metrics)
        table.insert(
            0, "n", np.bincount(codes[np.unique(self._run.held_out.rows)], minlength=len(index))
        )
        return gpd.GeoDataFrame(table, geometry=areas, crs=self._sites.crs)

    def thresholds(self, label: Any = None) -> pd.DataFrame:
        """Sensitivity, specificity, TSS and precision by `fold` and `threshold`, from 0 to 1.

        The thresholds are every hundredth and every predicted probability. `label` is the class to
        detect, by default the positive one; the column `label` repeats it.
        """
        folds = range(len(self.folds))
        tables = {
            fold: curves.by_threshold(self._run.held_out.in_fold(fold), label) for fold in folds
        }
        table = pd.concat(tables, names=["fold"]).reset_index("fold").reset_index(drop=True)
        return table.assign(label=self._run.detected(label))

    def plot(self, *, ax: Axes | None = None) -> Axes:
        """Map the first metric by fold, as `plot_scores` does."""
        return self.plot_scores(ax=ax)

    def plot_scores(
        self, metric: str | None = None, by: Any = None, *, repeat: int = 0, ax: Axes | None = None
    ) -> Axes:
        """Map a metric on each fold's region or, with `by`, on the groups of `scores_by`."""
        name = self._run.metric_name(metric)
        label = self._run.metric_label(name)
        if by is None:
            return self.folds.plot(self.fold_scores[name].rename(label), repeat=repeat, ax=ax)
        if repeat:
            raise ValueError("repeat can't apply with by, which pools all repeats. Leave it out.")
        scores = self.scores_by(by)
        return plotting.maps.score_map(
            self._sites,
            np.asarray(scores.geometry.array),
            scores[name].to_numpy(),
            label=label,
            title=f"{label} by {scores.index.name}\n{self.folds.title}",
            ax=ax,
        )

    def plot_predictions(self, ax: Axes | None = None) -> Axes:
        """Map the out-of-fold quantity, probability of the positive class, or class."""
        outcomes, n_rows = self._run.outcomes, len(self._sites)
        title = f"Out-of-fold predictions of {self.target}\n{self.folds.title}"
        if outcomes.classes is None:
            values, label = outcomes.predicted, f"Predicted {self.target}"
        elif outcomes.has_probabilities and outcomes.positive is not None:
            _, values, positive = outcomes.against_rest(None, probabilities=True)
            label = f"Probability of {positive}"
        else:
            codes = np.full(n_rows, -1)
            codes[self._run.held_out.rows] = outcomes.predicted
            names = [str(name) for name in outcomes.classes]
            return plotting.maps.class_map(
                self._sites, codes, names, "Predicted", title=title, ax=ax
            )
        values = self._run.held_out.row_means(values, n_rows)
        return plotting.maps.value_map(self._sites, values, label=label, title=title, ax=ax)

    def plot_residuals(self, ax: Axes | None = None) -> Axes:
        """Map the out-of-fold residuals. Patches of one colour are structure the model missed."""
        outcomes, label = self._run.outcomes, "Observed minus predicted"
        if outcomes.classes is not None and outcomes.positive is not None:
            label += f" probability of {outcomes.classes[outcomes.positive]}"
        return plotting.maps.value_map(
            self._sites,
            self._run.held_out.row_means(outcomes.residuals, len(self._sites)),
            label=label,
            title=f"Out-of-fold residuals of {self.target}\n{self.folds.title}",
            centred=True,
            ax=ax,
        )

    def plot_roc(self, label: Any = None, *, ax: Axes | None = None) -> Axes:
        """The ROC curve of each fold, under the pooled one."""
        by_fold, pooled = self._curves(lambda outcomes: curves.roc(outcomes, label))
        title = f"ROC curves for {self._run.detected(label)}\n{self.folds.title}"
        return plotting.curves.roc({"Pooled": pooled}, by_fold, title=title, ax=ax)

    def plot_calibration(
        self, label: Any = None, *, n_bins: int = 8, ax: Axes | None = None
    ) -> Axes:
        """Observed against predicted, for each fold and pooled. Calibrated is on the diagonal."""
        n_bins = whole_number("n_bins", n_bins, 2, 1_000)
        by_fold, pooled = self._curves(lambda outcomes: curves.calibration(outcomes, label, n_bins))
        what = str(self.target)
        if self._run.outcomes.classes is not None:
            what = f"share of {self._run.outcomes.against_rest(label, probabilities=True)[2]}"
        title = f"Calibration\n{self.folds.title}"
        return plotting.curves.calibration(pooled, by_fold, what=what, title=title, ax=ax)

    def plot_thresholds(self, label: Any = None, *, ax: Axes | None = None) -> Axes:
        """Sensitivity, specificity and TSS by threshold, with each fold's best TSS marked."""
        by_fold, pooled = self._curves(lambda outcomes: curves.by_threshold(outcomes, label))
        title = f"Choosing a threshold for {self._run.detected(label)}\n{self.folds.title}"
        return plotting.curves.thresholds(pooled, by_fold, title=title, ax=ax)

    def explore(self, metric: str | None = None, *, repeat: int = 0, **options: Any) -> Any:
        """An interactive score map; needs the `explore` extra. `options` go to GeoPandas' own."""
        scores = self.scores.iloc[self.folds.in_repeat(repeat)]
        return plotting.interactive.score_map(scores, self._run.metric_name(metric), options)

    def to_file(self, path: str | PathLike[str], *, overwrite: bool = False) -> None:
        """Write the layers `scores` and `predictions` to a GeoPackage, as `Folds.to_file` does."""
        storage.write(path, self._run, self.scores, self.predictions, overwrite)

    def _refuse_target(self, groups: pd.Series) -> None:
        learner, is_classifier = self._run.learner, self._run.outcomes.classes is not None
        if groups.name == learner.target or (
            is_classifier and follows_classes(groups, learner.classes[0])
        ):
            fix = (
                "For per-class scores, use thresholds(label=...) or evaluate(pos_label=...)"
                if is_classifier
                else "For the error along its range, use plot_calibration()"
            )
            raise ValueError(
                f"These groups follow the target, {learner.target!r}, so scores within them would "
                f"mislead. {fix}."
            )

    def _curves(self, curve: Callable[[Outcomes], Any]) -> tuple[list[Any], Any]:
        """One curve per fold, unless folds are too many to tell apart, and the pooled one."""
        shown = range(len(self.folds) if len(self.folds) <= _MAX_CURVES else 0)
        return [curve(self._run.held_out.in_fold(fold)) for fold in shown], curve(
            self._run.held_out.pooled()
        )


def run_of(result: Any) -> Run:
    if not isinstance(result, Evaluation):
        raise TypeError(
            "result must come from gs.evaluate, or from comparison[model, scheme]; got "
            f"{type(result).__name__}."
        )
    return result._run
