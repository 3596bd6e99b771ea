"""Pooled scores by distance from the training rows, and by the size of aggregation cells."""

from __future__ import annotations

from collections.abc import Iterable
from numbers import Integral
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like

from geosample import plotting
from geosample.core.arguments import one_of, whole_number
from geosample.core.arrays import Array, members, one_hot
from geosample.core.result import Result
from geosample.evaluation.run import EvaluationRun
from geosample.metrics.catalogue import METRICS
from geosample.models.outcomes import Outcomes
from geosample.space.grid import squares
from geosample.space.units import Distance, Unit

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_OF_SHARES = ("r2", "rmse", "mae")


class ScoreProfile(Result):
    """The result of `Evaluation.scores_by_distance` and `Evaluation.scores_by_scale`.

    ``profile["rmse"]`` is a column of its table.

    Attributes
    ----------
    table : DataFrame
        By distance, a row per band: its `low` and `high` ends, the median `distance`, and the `n`
        rows scored. By scale, a row per `cellsize`: the `n` occupied cells and their mean
        `rows_per_cell`. Then a column per metric.
    unit : str
        The unit of the distances.

    See Also
    --------
    Evaluation.scores_by : Scores by location.
    fold_distances : Compares these distances with the prediction distances of a map.

    References
    ----------
    Riemann et al. (2010), for scores by scale.

    Examples
    --------
    >>> from sklearn.linear_model import Ridge
    >>> plots = gs.datasets.make_landscape().sample(300)
    >>> folds = gs.spatial_block_cv(plots, random_state=0)
    >>> result = gs.evaluate(Ridge(), plots, folds, target="biomass", features="rainfall")
    >>> ax = result.scores_by_scale(["10 km", "25 km", "50 km"]).plot("rmse")
    """

    def __init__(
        self, table: pd.DataFrame, labels: dict[str, str], caption: list[str], unit: Unit
    ) -> None:
        self._table, self.unit = table, unit.name
        self._labels, self._lines, self._unit = labels, caption, unit

    def __getitem__(self, column: str) -> pd.Series:
        return self._table[column]

    @property
    def table(self) -> pd.DataFrame:
        return self._table.copy()

    @property
    def title(self) -> str:
        return self._lines[0]

    @property
    def notes(self) -> list[str]:
        return [*self._lines[1:], f"Distances are in {self.unit}"]

    def summary(self) -> pd.DataFrame:
        """The scores as a table.

        Returns
        -------
        DataFrame
            The same as `table`.
        """
        return self.table

    def plot(self, metric: str | None = None, *, ax: Axes | None = None) -> Axes:
        """Plot a metric against distance or cell size, with the number of rows or cells.

        Parameters
        ----------
        metric : str, optional
            By default, the first metric that is defined.
        ax : Axes, optional

        Returns
        -------
        Axes
        """
        table = self._table
        if metric is None:
            metric = str(table[list(self._labels)].notna().any().idxmax())
        one_of("metric", metric, list(self._labels))
        label, title = self._labels[metric], "\n".join(self._lines)
        return plotting.charts.score_profile(
            table, metric, self._unit, label=label, title=title, ax=ax
        )


def scores_by_distance(run: EvaluationRun, bins: int | Iterable[Distance] = 6) -> ScoreProfile:
    """The pooled scores in bands of distance from a test row to its fold's nearest training row.

    A band includes its upper edge, and the first band also its lower edge. Empty bands are omitted.
    """
    rule, held, unit = run.rule, run.held_out, run.rule.sites.unit
    distances = np.concatenate([found for _, found, _ in rule.nearest_training()])
    edges = _edges(bins, distances, unit)
    band = edges.searchsorted(distances - rule.sites.neighbours.rounding) - 1
    band[(band < 0) & (distances >= edges[0])] = 0
    rows = [
        [
            *(np.median(distances[entries]), low, high, len(np.unique(held.rows[entries]))),
            *run.score(held.pooled(entries)),
        ]
        for low, high, entries in zip(edges, edges[1:], members(band, len(edges) - 1), strict=False)
        if len(entries)
    ]
    if not rows:
        raise ValueError(
            f"No test row falls within bins: the distances range from "
            f"{unit.show(distances.min())} to {unit.show(distances.max())}."
        )
    table = pd.DataFrame(rows, columns=["distance", "low", "high", "n", *run.metrics])
    title = f"Scores of {run.learner.target} by distance from the training rows"
    labels = {name: run.metric_label(name) for name in run.metrics}
    return ScoreProfile(table.rename_axis("band"), labels, [title, run.folds.title], unit)


def scores_by_scale(run: EvaluationRun, cellsizes: Distance | Iterable[Distance]) -> ScoreProfile:
    """Scores of mean predicted against mean observed in square cells (Riemann et al. 2010).

    Each occupied cell counts once. A classifier gets R², RMSE and MAE of its mean probability
    against the observed share: of the positive class or, without one, of every class.
    """
    sites, outcomes = run.rule.sites, run.held_out.pooled()
    given: list[Distance] = list(cellsizes) if is_list_like(cellsizes) else [cellsizes]  # type: ignore[arg-type,list-item]
    if not given:
        raise ValueError("cellsizes must contain at least one size, such as ['1 km', '10 km'].")
    sites.check_crs()
    metrics, labels = run.metrics, {name: run.metric_label(name) for name in run.metrics}
    what = f"cell means of {run.learner.target}"
    if outcomes.classes is not None:
        metrics = {name: METRICS[name] for name in _OF_SHARES}
        labels = {name: metric.label for name, metric in metrics.items()}
        which = "each class" if outcomes.positive is None else outcomes.pos_label
        what = f"cell shares of {which} in {run.learner.target}"
    rows, xy = [], sites.xy[run.held_out.rows]
    n_tested = len(np.unique(run.held_out.rows))
    for size in [sites.unit.parse("cellsizes", size, positive=True) for size in given]:
        cells = squares(xy, sites.bounds[:2], np.full(2, size))
        means = _cell_means(outcomes, cells.of_row)
        scores = [metric.score(means) for metric in metrics.values()]
        rows.append([size, len(cells), n_tested / len(cells), *scores])
    table = pd.DataFrame(rows, columns=["cellsize", "n", "rows_per_cell", *metrics])
    return ScoreProfile(table, labels, [f"Scores of {what}", run.folds.title], sites.unit)


def _edges(bins: int | Iterable[Distance], distances: Array, unit: Unit) -> Array:
    if isinstance(bins, Integral) or not is_list_like(bins):
        shares = np.linspace(0, 1, whole_number("bins", bins, 1, 1_000) + 1)
        # If the lowest edge occurs twice, the rows at exactly that distance form a band.
        highs = np.quantile(distances, shares[1:], method="inverted_cdf")
        return np.append(distances.min(), np.unique(highs))
    edges = np.array([edge if edge == np.inf else unit.parse("bins", edge) for edge in bins])  # type: ignore[union-attr]
    if len(edges) < 2 or not (edges[1:] > edges[:-1]).all():
        raise ValueError(
            "bins must be a number of bands, or at least two increasing edges such as "
            f"[0, '1 km', '5 km']; got {bins!r}."
        )
    return edges


def _cell_means(o: Outcomes, cell_of: Array) -> Outcomes:
    weights = o.row_weights
    totals = np.bincount(cell_of, weights)

    def means(values: Array) -> Array:
        sums = [np.bincount(cell_of, weights * column) for column in values.T]
        return np.array(sums)[:, totals > 0] / totals[totals > 0]

    if o.classes is None:
        observed, predicted = means(np.column_stack([o.observed, o.predicted]))
        return Outcomes(observed=observed, predicted=predicted)
    kept = slice(None) if o.positive is None else [o.positive]
    observed = means(one_hot(o.observed, len(o.classes))[:, kept])
    # Centred by class, so that R² gives no credit for knowing which classes are common.
    centre = observed.mean(axis=1, keepdims=True)
    predicted = means(o.probabilities[:, kept]) - centre
    return Outcomes(observed=(observed - centre).ravel(), predicted=predicted.ravel())
