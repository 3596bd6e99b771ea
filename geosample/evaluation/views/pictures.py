"""The maps and charts of an evaluation."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, Any

import numpy as np

from geosample import plotting
from geosample.core.aliases import ColumnOrValues
from geosample.core.arguments import whole_number
from geosample.core.arrays import members
from geosample.core.result import Result
from geosample.evaluation.run import Run
from geosample.evaluation.views import confusion, groups, response
from geosample.folds.folds import layout_of
from geosample.metrics import curves
from geosample.metrics.catalogue import AUCS
from geosample.models.outcomes import Outcomes
from geosample.space.units import Distance

if TYPE_CHECKING:
    import folium
    from matplotlib.axes import Axes

_MAX_CURVES = 100


class Pictures(Result):
    """The half of `Evaluation` that draws."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._sites = run.rule.sites
        self.folds = run.folds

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
        """Map a metric by fold or, to see where the model does badly, on a grid or other groups.

        An AUC is red below 0.5, and is shown with the presences that it rests on. Where areas
        overlap, as folds of repeated visits do, the map shows their mean.

        Parameters
        ----------
        metric : str, optional
            By default the first that some fold defines, but RMSE for an R² below -1 in any.
        by : distance, "block", column name or values, optional
            As in `scores_by`. Without it, all of a fold's areas show the fold's one score.
        repeat : int
            The repeat whose folds to show.
        ax : Axes, optional

        Returns
        -------
        Axes
        """
        run, held = self._run, self._run.held_out
        name = run.drawn_metric(metric)
        label = run.metric_label(name)
        if by is None and run.rule.timeline is not None and not run.rule.apart:
            # Every fold tests the same ground, so its score goes against time.
            return self.folds.plot(run.fold_scores[name].rename(label), repeat=repeat, ax=ax)
        if by is None:
            folds = self.folds.in_repeat(repeat)
            areas = layout_of(self.folds).regions(folds)
            scores = run.fold_scores[name].to_numpy()[folds]
            codes, rows = held.fold - folds[0], held.rows
            title = f"{label} by fold\nEach fold's overall score, not the local one"
            title += f" (repeat {repeat})" if self.folds.n_repeats > 1 else ""
        elif repeat:
            raise ValueError("repeat can't apply with by, which pools all repeats. Leave it out.")
        else:
            found, rows = groups.find_groups(run, by), np.unique(held.rows)
            areas, scores = found.areas, groups.scores_by(run, found)[name].to_numpy()
            codes, title = found.codes[rows], f"{label} by {found.name}"
        look: dict[str, Any] = {"is_auc": True} if name in run.names_of(AUCS) else {}
        if look and run.outcomes.positive is not None:
            present = run.learner.classes[0][rows] == run.outcomes.positive
            look["counts"] = np.array([len(own) for own in members(codes[present], len(areas))])
            look["counted"] = f"rows of class {run.outcomes.pos_label}"
        title += f"\n{self.folds.title}"
        return plotting.scores.score_map(
            self._sites, areas, scores, label=label, title=title, ax=ax, **look
        )

    def plot_predictions(self, ax: Axes | None = None) -> Axes:
        """Map the out-of-fold quantity, probability of the positive class, or class.

        A row that was tested more than once shows its mean, or its most frequent class.

        Parameters
        ----------
        ax : Axes, optional

        Returns
        -------
        Axes
        """
        outcomes, n_rows = self._run.outcomes, len(self._sites)
        title = f"Out-of-fold predictions of {self._run.learner.target}\n{self.folds.title}"
        if outcomes.classes is None:
            values, label = outcomes.predicted, f"Predicted {self._run.learner.target}"
        elif outcomes.has_probabilities and outcomes.positive is not None:
            _, values, positive = outcomes.against_rest(None, probabilities=True)
            label = f"Probability of {positive}"
        else:
            votes = np.zeros((n_rows, len(outcomes.classes)), dtype=np.int32)
            np.add.at(votes, (self._run.held_out.rows, outcomes.predicted), 1)
            codes = np.where(votes.any(axis=1), votes.argmax(axis=1), -1)
            names = [str(name) for name in outcomes.classes]
            return plotting.maps.class_map(
                self._sites, codes, names, "Predicted", title=title, ax=ax
            )
        values = self._run.held_out.row_means(values, n_rows)
        return plotting.maps.value_map(self._sites, values, label=label, title=title, ax=ax)

    def plot_residuals(self, ax: Axes | None = None) -> Axes:
        """Map the out-of-fold residuals. Patches of one colour are structure the model missed.

        Parameters
        ----------
        ax : Axes, optional

        Returns
        -------
        Axes
        """
        outcomes, label = self._run.outcomes, "Observed minus predicted"
        look: dict[str, Any] = {"centred": True}
        if outcomes.positive is not None:
            label += f" probability of {outcomes.pos_label}"
        elif outcomes.classes is not None:  # These have no sign.
            label, look = "Probability given to wrong classes", {"limits": (0, 1)}
        return plotting.maps.value_map(
            self._sites,
            self._run.held_out.row_means(outcomes.residuals, len(self._sites)),
            label=label,
            title=f"Out-of-fold residuals of {self._run.learner.target}\n{self.folds.title}",
            ax=ax,
            **look,
        )

    def plot_roc(self, label: Hashable = None, *, ax: Axes | None = None) -> Axes:
        """The ROC curve of each fold, under the pooled one.

        Parameters
        ----------
        label : optional
            The class to detect; by default the positive one.
        ax : Axes, optional

        Returns
        -------
        Axes
        """
        by_fold, pooled = self._curves(lambda outcomes: curves.roc(outcomes, label))
        title = f"ROC curves for {self._run.detected(label)}\n{self.folds.title}"
        return plotting.curves.roc({"Pooled": pooled}, by_fold, title=title, ax=ax)

    def plot_calibration(
        self, label: Hashable = None, *, n_bins: int = 8, ax: Axes | None = None
    ) -> Axes:
        """Observed against predicted, for each fold and pooled. Calibrated is on the diagonal.

        Parameters
        ----------
        label : optional
            The class to detect; by default the positive one.
        n_bins : int
            Bins of equally many rows.
        ax : Axes, optional

        Returns
        -------
        Axes
        """
        n_bins = whole_number("n_bins", n_bins, 2, 1_000)
        by_fold, pooled = self._curves(lambda outcomes: curves.calibration(outcomes, label, n_bins))
        what = str(self._run.learner.target)
        if self._run.outcomes.classes is not None:
            what = f"share of {self._run.outcomes.against_rest(label, probabilities=True)[2]}"
        title = f"Calibration\n{self.folds.title}"
        return plotting.curves.calibration(pooled, by_fold, what=what, title=title, ax=ax)

    def plot_thresholds(self, label: Hashable = None, *, ax: Axes | None = None) -> Axes:
        """Sensitivity, specificity and TSS by threshold, with each fold's best TSS marked.

        Parameters
        ----------
        label : optional
            The class to detect; by default the positive one.
        ax : Axes, optional

        Returns
        -------
        Axes
        """
        by_fold, pooled = self._curves(lambda outcomes: curves.by_threshold(outcomes, label))
        title = f"Choosing a threshold for {self._run.detected(label)}\n{self.folds.title}"
        return plotting.curves.thresholds(pooled, by_fold, title=title, ax=ax)

    def plot_confusion(self, *, ax: Axes | None = None) -> Axes:
        """The pooled confusion matrix, with each class's user's and producer's accuracy.

        Parameters
        ----------
        ax : Axes, optional

        Returns
        -------
        Axes
        """
        run = self._run
        matrix, report = confusion.confusion_matrix(run), confusion.class_report(run)
        title = f"Out-of-fold classes of {run.learner.target}{run.at_threshold}\n{self.folds.title}"
        return plotting.models.confusion(matrix, report, title=title, ax=ax)

    def plot_response(
        self, feature: Hashable, label: Hashable = None, *, ax: Axes | None = None
    ) -> Axes:
        """Each fold's partial dependence on a feature, over the values that it trained on.

        That is the mean prediction for up to 500 training rows, with the feature set to each
        value in turn. Up to 20 folds are drawn, and refitted unless `keep_models` was set.

        Parameters
        ----------
        feature : column name
            A number, a date or a category.
        label : optional
            The class to detect; by default the positive one.
        ax : Axes, optional

        Returns
        -------
        Axes
        """
        run = self._run
        table, what = response.partial_dependence(run, feature, label), str(run.learner.target)
        if run.outcomes.classes is not None:
            kind = "probability of" if run.outcomes.has_probabilities else "score for"
            what = f"{kind} {run.detected(label)}"
        values, n_shown = run.learner.X[feature], len(table.columns)
        is_ordered = response.is_ordered(values)
        return plotting.models.response(
            table,
            values.quantile(np.arange(1, 10) / 10).to_numpy() if is_ordered else None,
            what=f"Mean predicted {what}",
            each="Each fold" if n_shown == len(self.folds) else f"Each of {n_shown} folds",
            title=f"Response to {feature}\n{self.folds.title}",
            ax=ax,
        )

    def explore(
        self, metric: str | None = None, *, repeat: int = 0, **options: object
    ) -> folium.Map:
        """An interactive map of the scores by fold; needs the `explore` extra.

        Parameters
        ----------
        metric : str, optional
            By default the first that some fold defines, but RMSE for an R² below -1 in any.
        repeat : int
            The repeat whose folds to show.
        **options
            Passed to `GeoDataFrame.explore`.

        Returns
        -------
        folium.Map
        """
        scores = self._run.scores.iloc[self.folds.in_repeat(repeat)]
        return plotting.interactive.score_map(scores, self._run.drawn_metric(metric), options)

    def _curves(self, curve: Callable[[Outcomes], Any]) -> tuple[list[Any], Any]:
        """One curve per fold, unless folds are too many to tell apart, and the pooled one."""
        shown = range(len(self.folds) if len(self.folds) <= _MAX_CURVES else 0)
        return [curve(self._run.held_out.in_fold(fold)) for fold in shown], curve(
            self._run.held_out.pooled()
        )
