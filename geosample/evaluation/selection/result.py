"""The result of feature selection."""

from __future__ import annotations

from collections.abc import Hashable
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from geosample import plotting
from geosample.core.aliases import Model
from geosample.core.errors import count, in_prose, listing
from geosample.core.result import Narrative, Result, number
from geosample.evaluation.headline import SCORE_TABLE
from geosample.evaluation.selection.trials import SubsetRanking, Trial
from geosample.evaluation.views.notes import positive_class
from geosample.folds.folds import folds_in_prose
from geosample.models.default_features import describe_left_out
from geosample.models.selected_rows import NESTED_CALL

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Selection(Result):
    """The result of `select_features`.

    Attributes
    ----------
    features : list
        The selected columns. After forward selection, they are in the order of addition.
    model : Pipeline or function
        An unfitted pipeline that selects `features` from a DataFrame by name, and passes them to a
        copy of your model. If your model was a function of the training rows, so is this one.
        `evaluate` rejects it on the rows that were used for the selection.
    table : DataFrame
        A row per set tried: its `features`, `n_features`, `score` and `std_err`, the `n` folds
        used for the score, and whether it was `chosen`.
    score : float
        The score of the selected set, which is optimistic.
    metric, method : str
        The metric and the search method.
    folds : Folds
        The folds that the sets were scored on.

    See Also
    --------
    select_features

    Examples
    --------
    >>> from sklearn.linear_model import Ridge
    >>> land = gs.datasets.make_landscape()
    >>> plots, study = land.sample(300), {"target": "biomass", "features": land.features}
    >>> selection = gs.select_features(Ridge(), plots, gs.spatial_block_cv(plots), **study)
    >>> fitted = selection.model.fit(plots, plots["biomass"])
    >>> ax = selection.plot()
    """

    _table_options = SCORE_TABLE

    def __init__(
        self,
        ranking: SubsetRanking,
        winner: Trial,
        leaders: list[Trial],
        method: str,
        model: Model,
        ignored: list[Hashable],
    ) -> None:
        run, trials = ranking.first, ranking.trials
        self._features, self._model = winner.features, model
        self.folds, self.method = run.folds, method
        (self.metric,) = run.metrics
        self.score = float(getattr(winner, ranking.column))
        tried = pd.DataFrame(map(vars, trials))
        if ranking.column == "pooled":
            tried = tried.assign(std_err=np.nan, n=len(run.folds))
        self._table = tried.assign(
            n_features=tried["features"].map(len),
            score=tried[ranking.column],
            chosen=[trial is winner for trial in trials],
        )[["features", "n_features", "score", "std_err", "n", "chosen"]]
        self._leaders = [trials.index(trial) for trial in leaders]
        self._target, self._label = run.learner.target, run.metric_label(self.metric)
        self._basis = "pooled over the folds" if ranking.column == "pooled" else "mean over folds"
        self._aim = {np.inf: "higher", -np.inf: "lower"}.get(
            ranking.goal, f"closer to {round(ranking.goal, 9) + 0:g}"
        )
        left_out = run.learner.left_out | dict.fromkeys(ignored, "dropped by the model")
        self._remarks = [
            *filter(None, [positive_class(run)]),
            *([describe_left_out(left_out)] if left_out else []),
            *self._undefined_folds(),
            *(f"Warning: {text}" for text in run.warnings),
        ]

    @property
    def table(self) -> pd.DataFrame:
        return self._table.copy()

    @property
    def features(self) -> list[Hashable]:
        """The selected columns."""
        return list(self._features)

    @property
    def model(self) -> Model:
        """A new unfitted model that uses only `features`."""
        from sklearn.base import clone

        return clone(self._model) if hasattr(self._model, "fit") else self._model

    @property
    def title(self) -> str:
        return f"{self.method.capitalize()} selection of features for {self._target}"

    @property
    def notes(self) -> list[str]:
        score = number(self.score, 3) if np.isfinite(self.score) else self.score
        n_candidates = len(set().union(*self._table["features"]))
        return [
            f"Selected {len(self._features)} of {count(n_candidates, 'feature')}: "
            + in_prose(self.features, 30),
            f"{self._label} {score} ({self._basis}; {self._aim} is better), the best of "
            f"{count(len(self._table), 'set')} on {folds_in_prose(self.folds)}",
            *self._remarks,
            "This score is optimistic, because the same folds selected the features. For an "
            "unbiased score, repeat the selection inside each fold:",
            NESTED_CALL,
        ]

    def summary(self) -> pd.DataFrame:
        """The best set of each size, in the order of the search.

        Returns
        -------
        DataFrame
            By `n_features`: the `change` from the row before, and the scores as in `table`.
        """
        best = self._table.iloc[self._leaders].set_index("n_features")
        sets = best.pop("features").tolist()
        start = "all" if self.method == "backward" else ", ".join(map(str, sets[0]))
        best.insert(0, "change", [start, *map(_change, sets, sets[1:])])
        return best

    def plot(self, *, ax: Axes | None = None) -> Axes:
        """Plot the score of every set by its size, with a line through the best of each size.

        Parameters
        ----------
        ax : Axes, optional

        Returns
        -------
        Axes
        """
        return plotting.selection.search_path(
            self._table,
            self.summary(),
            label=f"{self._label} ({self._basis}; {self._aim} is better)",
            title=f"{self.title}\n{self.folds.title}",
            ax=ax,
        )

    def _narrative(self) -> Narrative:
        source = " (Meyer et al. 2018)" * (self.method == "forward")
        method = (
            f"Features were chosen by {self.method} selection{source}, which compared "
            f"{count(len(self._table), 'set')} by {self._label} on "
            f"{folds_in_prose(self.folds)} and kept {listing(self.features, 30)}."
        )
        optimism = "A score on the folds that were used to select the features is optimistic."
        return self.folds._narrative() + Narrative(method=[method], limits=[optimism])

    def _undefined_folds(self) -> list[str]:
        fewest, most = self._table["n"].agg(["min", "max"])
        notes = []
        if most < len(self.folds):
            notes.append(f"{self._label} is defined in {most:,} of {len(self.folds):,} folds.")
        if fewest < most:
            notes.append(f"Sets with {self._label} undefined in more folds were ranked last.")
        return notes


def _change(before: tuple[Hashable, ...], after: tuple[Hashable, ...]) -> str:
    added = [f"+ {name}" for name in after if name not in before]
    return ", ".join(added + [f"- {name}" for name in before if name not in after])
