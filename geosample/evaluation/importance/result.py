"""The result class for feature importance, and its plots."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import TYPE_CHECKING, TypeVar

import pandas as pd

from geosample import plotting
from geosample.core.errors import count, in_prose
from geosample.core.result import Narrative, Result, number
from geosample.diagnostics.moran import Moran
from geosample.evaluation.headline import SCORE_TABLE

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Label = TypeVar("Label", bound=Hashable)

_HEADLINE_FEATURES, _PRINTED_FEATURES = 3, 15


class Importance(Result):
    """The result of `permutation_importance` and `model_importance`.

    Attributes
    ----------
    table : DataFrame
        By feature, most important first: the mean `importance` over the folds, its `std` between
        them, and the `rank`, from 1.
    by_fold : DataFrame
        The importances of each fold.
    measure : str
        A description of the importance measure.
    seed : int or None
        The `random_state` that reproduces the shuffles, if there were any.

    See Also
    --------
    permutation_importance, model_importance : Create an `Importance`.
    plot_importance_ranks : Compare several rankings.

    Examples
    --------
    >>> from sklearn.linear_model import Ridge
    >>> plots = gs.datasets.make_landscape().sample(300)
    >>> folds = gs.spatial_block_cv(plots)
    >>> result = gs.evaluate(Ridge(), plots, folds, target="biomass", features=["slope", "noise"])
    >>> ax = gs.model_importance(result).plot(moran=gs.morans_i(plots))
    """

    _table_options = SCORE_TABLE

    def __init__(self, by_fold: pd.DataFrame, measure: str, seed: int | None = None) -> None:
        self._by_fold = by_fold.rename_axis(index="fold", columns="feature")
        self.measure, self.seed = measure, seed
        table = pd.DataFrame({"importance": self._by_fold.mean(), "std": self._by_fold.std()})
        table = table.sort_values("importance", ascending=False, kind="stable")
        self._table = table.assign(rank=range(1, len(table) + 1))

    @property
    def table(self) -> pd.DataFrame:
        return self._table.copy()

    @property
    def by_fold(self) -> pd.DataFrame:
        return self._by_fold.copy()

    @property
    def title(self) -> str:
        return f"Feature importance: {self.measure[0].lower()}{self.measure[1:]}"

    @property
    def notes(self) -> list[str]:
        importance, n_folds = self._table["importance"], len(self._by_fold)
        top = importance[importance > 0].head(_HEADLINE_FEATURES)
        named = [f"{name} ({number(value, 3)})" for name, value in top.items()]
        lines = [f"Most important: {in_prose(named)}" if named else "No importance is above zero"]
        lines.append(f"Mean and standard deviation over {count(n_folds, 'fold')}")
        if len(importance) > _PRINTED_FEATURES:
            lines[-1] += f", for the top {_PRINTED_FEATURES} of {len(importance):,} in .table"
        return lines

    def _printed_table(self) -> pd.DataFrame:
        return self._table.head(_PRINTED_FEATURES)

    def _narrative(self) -> Narrative:
        return Narrative(method=[f"Feature importance was averaged over folds ({self.measure})."])

    def summary(self) -> pd.DataFrame:
        """The result as a table.

        Returns
        -------
        DataFrame
            The same as `table`.
        """
        return self.table

    def plot(self, ax: Axes | None = None, *, moran: Moran | None = None) -> Axes:
        """Plot the features by importance or, with `moran`, importance against autocorrelation.

        A feature that is high in both may be a proxy for location.

        Parameters
        ----------
        ax : Axes, optional
        moran : Moran, optional
            The result of `morans_i` for the features.

        Returns
        -------
        Axes
        """
        importance = self._table["importance"]
        if moran is None:
            label = f"{self.measure} (mean and SD over folds)"
            title = "Feature importance"
            return plotting.charts.ranking(
                importance, self._table["std"], label=label, title=title, ax=ax
            )
        autocorrelation = moran.table["I"].reindex(importance.index).dropna()
        if autocorrelation.empty:
            raise ValueError("moran contains none of these features. Call gs.morans_i on them.")
        shown = importance[autocorrelation.index]
        return plotting.charts.importance_scatter(autocorrelation, shown, self.measure, ax)


def plot_importance_ranks(
    importances: Mapping[Label, Importance], *, ax: Axes | None = None
) -> Axes:
    """A slope chart of each feature's rank across models.

    Parameters
    ----------
    importances : dict
        `Importance` results by name.
    ax : Axes, optional

    Returns
    -------
    Axes

    See Also
    --------
    permutation_importance, model_importance : Create the input for this plot.

    Examples
    --------
    >>> from sklearn.linear_model import Ridge
    >>> land = gs.datasets.make_landscape()
    >>> plots = land.sample(300)
    >>> folds = gs.spatial_block_cv(plots, n_splits=3, random_state=0)
    >>> result = gs.evaluate(Ridge(), plots, folds, target="biomass", features=land.features)
    >>> ax = gs.plot_importance_ranks(
    ...     {"own": gs.model_importance(result), "shuffled": gs.permutation_importance(result)}
    ... )
    """
    if not isinstance(importances, Mapping) or not importances:
        raise TypeError("importances must be a dict of names to Importance results.")
    ranks = pd.DataFrame({name: result.table["rank"] for name, result in importances.items()})
    return plotting.charts.slope_chart(ranks, ax=ax)
