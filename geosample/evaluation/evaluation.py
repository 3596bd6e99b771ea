"""Out-of-fold predictions, and the scores and pictures derived from them."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING, Any

import geopandas as gpd
import numpy as np
import pandas as pd

from geosample import plotting
from geosample.arguments import one_of, whole_number
from geosample.arrays import members
from geosample.display import Tabular
from geosample.evaluation import curves
from geosample.evaluation.default_features import describe_left_out, follows_classes
from geosample.evaluation.fitted import Fitted
from geosample.evaluation.learner import Learner
from geosample.evaluation.metrics import METRICS, RATES_OF_A_CLASS, Metric
from geosample.evaluation.outcomes import HeldOut, Outcomes
from geosample.files import index_fields
from geosample.files.layers import as_multi, layer
from geosample.folds import storage
from geosample.folds.cautions import class_caution
from geosample.folds.description import headline
from geosample.folds.folds import Folds
from geosample.space.columns import categories, per_row

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_CURVES = 100


class Evaluation(Tabular):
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

    def __init__(
        self,
        folds: Folds,
        learner: Learner,
        data: pd.DataFrame,
        held_out: HeldOut,
        metrics: dict[str, Metric],
        models: list[Fitted] | None,
    ) -> None:
        self.folds = folds
        self.fitted = models
        self.models = models and [fitted.estimator for fitted in models]
        self.learner = learner
        self.held_out = held_out
        self.metrics = metrics
        self._data = data
        self._sites = folds.rule.sites
        classes = held_out.outcomes.classes
        lacking = (
            None if classes is None else class_caution(folds.rule, learner.classes[0], classes)
        )
        self.cautions = list(dict.fromkeys(filter(None, [*folds.provenance.cautions, lacking])))

    @property
    def table(self) -> pd.DataFrame:
        return self.summary()

    @property
    def _caption(self) -> str:
        return "\n".join([f"Evaluation of {self.learner.target}", self._scheme, *self.notes])

    @property
    def notes(self) -> list[str]:
        notes = [] if self.pos_label is None else [f"Positive class: {self.pos_label}"]
        notes += [describe_left_out(self.learner.left_out)] if self.learner.left_out else []
        return notes + [f"Caution: {caution}" for caution in self.cautions]

    @property
    def features(self) -> list[Hashable]:
        """The columns that the model was given."""
        return list(self.learner.features)

    @property
    def pos_label(self) -> Any:
        """The class that AUC, the rates and the residuals are about; None if there is none."""
        return self.held_out.outcomes.pos_label

    def detected(self, label: Any) -> Any:
        return self.held_out.outcomes.against_rest(label, probabilities=False)[2]

    def metric_label(self, name: str) -> str:
        metric = self.metrics[name]
        is_rate = metric in [METRICS[rate] for rate in RATES_OF_A_CLASS]
        return metric.label + (
            f" for {self.pos_label}" if is_rate and self.pos_label is not None else ""
        )

    @property
    def _scheme(self) -> str:
        return headline(self.folds.rule, self.folds.provenance)

    def score(self, outcomes: Outcomes | None) -> list[float]:
        return [np.nan if outcomes is None else m.score(outcomes) for m in self.metrics.values()]

    def metric_name(self, metric: str | None) -> str:
        if metric is None:
            return str(self.fold_scores.notna().any().idxmax())
        one_of("metric", metric, list(self.metrics))
        return metric

    @property
    def fold_scores(self) -> pd.DataFrame:
        """The metrics by fold, without the regions, which take time to build."""
        return self._fold_scores.copy()

    @cached_property
    def _fold_scores(self) -> pd.DataFrame:
        scores = [self.score(self.held_out.in_fold(fold)) for fold in range(len(self.folds))]
        table = pd.DataFrame(scores, pd.RangeIndex(len(scores), name="fold"), list(self.metrics))
        table[self.held_out.on_model.columns] = self.held_out.on_model
        return table

    @property
    def scores(self) -> gpd.GeoDataFrame:
        """One row per fold, with its region and a column per metric; NaN where undefined."""
        regions = self.folds.regions
        sizes = {"n_train": self.held_out.n_train, "n_test": self.held_out.n_test}
        table = regions.assign(**sizes).join(self.fold_scores)
        return table[[*table.columns.drop("geometry"), "geometry"]]

    @property
    def predictions(self) -> gpd.GeoDataFrame:
        """One row per fold and test row, on the data's index; `row` is its position in the data.

        `residual` is observed less predicted. For a classifier it is 1 or 0 less the probability
        of the positive class or, with no such class, 1 less that of the observed one.
        """
        held, outcomes = self.held_out, self.held_out.outcomes
        columns = {"fold": held.fold}
        if len(self.folds.rule.labels) > 1:
            columns["repeat"] = held.fold // self.folds.rule.per_repeat
        columns["row"] = held.rows
        columns["observed"] = outcomes.labels(outcomes.observed)
        columns["predicted"] = outcomes.labels(outcomes.predicted)
        if outcomes.classes is not None and outcomes.scores is not None:
            prefix = "prob" if outcomes.has_probabilities else "score"
            names = [f"{prefix}_{label}" for label in outcomes.classes]
            columns |= dict(zip(names, outcomes.scores.T, strict=True))
        return self._sites.frame({**columns, "residual": outcomes.residuals}, held.rows)

    def summary(self) -> pd.DataFrame:
        """By metric: the `mean` over the `n` folds where it is defined, and its `std_err`.

        `pooled` scores all predictions together instead, each row counting equally. Repeats
        reuse the rows, so they don't shrink `std_err`.
        """
        scores, n_repeats = self.fold_scores, len(self.folds.rule.labels)
        independent = (scores.count() / n_repeats).clip(lower=1)
        table = pd.DataFrame({"mean": scores.mean(), "std_err": scores.std() / independent**0.5})
        if self.held_out.is_leave_one_out:
            # One row's RMSE is its absolute error, whose plain mean would be the MAE.
            for name in (
                name for name, metric in self.metrics.items() if metric == METRICS["rmse"]
            ):
                root = (scores[name] ** 2).mean() ** 0.5
                table.loc[name] = root, (scores[name] ** 2).sem() / (2 * root) if root else 0.0
        pooled = self.score(self.held_out.pooled())
        return table.assign(n=scores.count(), pooled=pooled).rename_axis("metric")

    def scores_by(self, groups: Any) -> gpd.GeoDataFrame:
        """The pooled metrics and territory of each group: "block", a column name, or values."""
        layout = self.folds.layout
        if isinstance(groups, str) and groups == "block" and "block" not in self._data:
            if layout.blocks is None:
                raise ValueError(f"{self.folds.provenance.scheme} have no blocks. Name a column.")
            codes, areas = layout.blocks.of_row, layout.block_polygons.copy()
            names = layout.blocks.names
            index = pd.Index(
                range(len(areas)) if names is None else names, tupleize_cols=False, name="block"
            )
        else:
            values = per_row(groups, "groups", self._data, self._sites.index)
            self._refuse_target(values)
            codes, labels = categories(values)
            index, areas = labels.rename(values.name or "group"), layout.territories(codes)
        entries = members(codes[self.held_out.rows], len(index))
        scores = [self.score(self.held_out.pooled(e) if len(e) else None) for e in entries]
        table = pd.DataFrame(scores, index, list(self.metrics))
        table.insert(
            0, "n", np.bincount(codes[np.unique(self.held_out.rows)], minlength=len(index))
        )
        return gpd.GeoDataFrame(table, geometry=areas, crs=self._sites.crs)

    def thresholds(self, label: Any = None) -> pd.DataFrame:
        """Sensitivity, specificity, TSS and precision by `fold` and `threshold`, from 0 to 1.

        The thresholds are every hundredth and every predicted probability. `label` is the class to
        detect, by default the positive one; the column `label` repeats it.
        """
        folds = range(len(self.folds))
        tables = {fold: curves.by_threshold(self.held_out.in_fold(fold), label) for fold in folds}
        table = pd.concat(tables, names=["fold"]).reset_index("fold").reset_index(drop=True)
        return table.assign(label=self.detected(label))

    def plot_scores(
        self, metric: str | None = None, by: Any = None, *, repeat: int = 0, ax: Axes | None = None
    ) -> Axes:
        """Map a metric on each fold's region or, with `by`, on the groups of `scores_by`."""
        name = self.metric_name(metric)
        label = self.metric_label(name)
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
            title=f"{label} by {scores.index.name}\n{self._scheme}",
            ax=ax,
        )

    def plot_predictions(self, ax: Axes | None = None) -> Axes:
        """Map the out-of-fold prediction: a quantity, the positive class's chance, or a class."""
        outcomes, n_rows = self.held_out.outcomes, len(self._sites)
        title = f"Out-of-fold predictions of {self.learner.target}\n{self._scheme}"
        if outcomes.classes is None:
            values, label = outcomes.predicted, f"Predicted {self.learner.target}"
        elif outcomes.has_probabilities and outcomes.positive is not None:
            _, values, positive = outcomes.against_rest(None, probabilities=True)
            label = f"Probability of {positive}"
        else:
            codes = np.full(n_rows, -1)
            codes[self.held_out.rows] = outcomes.predicted
            names = [str(name) for name in outcomes.classes]
            return plotting.maps.class_map(
                self._sites, codes, names, "Predicted", title=title, ax=ax
            )
        values = self.held_out.row_means(values, n_rows)
        return plotting.maps.value_map(self._sites, values, label=label, title=title, ax=ax)

    def plot_residuals(self, ax: Axes | None = None) -> Axes:
        """Map the out-of-fold residuals. Patches of one colour are structure the model missed."""
        outcomes, label = self.held_out.outcomes, "Observed less predicted"
        if outcomes.classes is not None and outcomes.positive is not None:
            label += f" chance of {outcomes.classes[outcomes.positive]}"
        return plotting.maps.value_map(
            self._sites,
            self.held_out.row_means(outcomes.residuals, len(self._sites)),
            label=label,
            title=f"Out-of-fold residuals of {self.learner.target}\n{self._scheme}",
            centred=True,
            ax=ax,
        )

    def plot_roc(self, label: Any = None, *, ax: Axes | None = None) -> Axes:
        """The ROC curve of each fold, under the pooled one."""
        by_fold, pooled = self._curves(lambda outcomes: curves.roc(outcomes, label))
        title = f"ROC curves for {self.detected(label)}\n{self._scheme}"
        return plotting.curves.roc({"Pooled": pooled}, by_fold, title=title, ax=ax)

    def plot_calibration(
        self, label: Any = None, *, n_bins: int = 8, ax: Axes | None = None
    ) -> Axes:
        """Observed against predicted, for each fold and pooled. Calibrated is on the diagonal."""
        n_bins = whole_number("n_bins", n_bins, 2, 1_000)
        by_fold, pooled = self._curves(lambda outcomes: curves.calibration(outcomes, label, n_bins))
        what = str(self.learner.target)
        if self.held_out.outcomes.classes is not None:
            what = f"share of {self.held_out.outcomes.against_rest(label, probabilities=True)[2]}"
        title = f"Calibration\n{self._scheme}"
        return plotting.curves.calibration(pooled, by_fold, what=what, title=title, ax=ax)

    def plot_thresholds(self, label: Any = None, *, ax: Axes | None = None) -> Axes:
        """Sensitivity, specificity and TSS by threshold, with each fold's best TSS marked."""
        by_fold, pooled = self._curves(lambda outcomes: curves.by_threshold(outcomes, label))
        title = f"Choosing a threshold for {self.detected(label)}\n{self._scheme}"
        return plotting.curves.thresholds(pooled, by_fold, title=title, ax=ax)

    def explore(self, metric: str | None = None, *, repeat: int = 0, **options: Any) -> Any:
        """An interactive score map; needs the `explore` extra. `options` go to GeoPandas' own."""
        scores = self.scores.iloc[self.folds.in_repeat(repeat)]
        return plotting.interactive.score_map(scores, self.metric_name(metric), options)

    def to_file(self, path: str | PathLike[str], *, overwrite: bool = False) -> None:
        """Write the layers `scores` and `predictions` to a GeoPackage, as `Folds.to_file` does."""
        predictions = self.predictions
        table = pd.DataFrame(predictions.drop(columns="geometry")).reset_index(drop=True)
        index, _ = index_fields.to_fields(predictions.index, list(table))
        rows = self._sites.shapes[self.held_out.rows]
        scores = as_multi(self.scores)
        layers = {
            "scores": layer(scores.drop(columns="geometry"), scores.geometry.array, scores.crs),
            "predictions": layer(table.assign(**index), rows, self._sites.crs),
        }
        contents = {
            "target": str(self.learner.target),
            "features": [str(name) for name in self.learner.features],
            "pos_label": None if self.pos_label is None else str(self.pos_label),
            "scheme": self.folds.provenance.scheme,
            "settings": self.folds.provenance.settings,
            "seed": self.folds.seed,
            "fingerprint": self.folds.rule.fingerprint(),
        }
        storage.write_beside(path, "evaluation", layers, contents, overwrite)

    def _refuse_target(self, groups: pd.Series) -> None:
        learner, is_classifier = self.learner, self.held_out.outcomes.classes is not None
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
        return [curve(self.held_out.in_fold(fold)) for fold in shown], curve(self.held_out.pooled())
