"""Moran's I, for many columns at once."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from numbers import Real
from typing import TYPE_CHECKING, Any, Literal

import geopandas as gpd
import numpy as np
import pandas as pd
import scipy

from geosample import plotting
from geosample.core.aliases import Columns
from geosample.core.arguments import Seed, resolve_seed, whole_number
from geosample.core.arrays import Array, batches, subsample
from geosample.core.errors import count, in_prose, listing
from geosample.core.result import Narrative, Result
from geosample.diagnostics import weights as spatial_weights
from geosample.diagnostics.given_weights import Graph, between_places
from geosample.diagnostics.variables import MAX_PAIRED_ROWS, MIN_ROWS, Variables, places_note
from geosample.diagnostics.weights import Weights
from geosample.space.units import Distance

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_PERMUTATIONS = 99_999
MAX_SHUFFLED_ROWS = 1_000_000_000
DEFAULT_K = 8
_VALUES_AT_ONCE = 1_000_000
_COUNTS = ("n", "n_rows", "n_missing")
_NO_NEIGHBOURS = "no row has a neighbour"


@dataclass(frozen=True, eq=False, repr=False)
class Moran(Result):
    """Moran's I of one or more columns, as returned by `morans_i`.

    Attributes
    ----------
    table : DataFrame
        By column: `I`; its `expected` value and `sd` without autocorrelation; the two-sided
        `p_value`; the number of locations used, `n`; of rows at those locations, `n_rows`; of rows
        with a missing value, `n_missing`; and of locations with no neighbour, `n_isolated`; and the
        `reason` where I is undefined. With permutations there is also `p_permutation`.
    weights : str
        A description of the spatial weights.

    See Also
    --------
    morans_i : Compute Moran's I.

    Examples
    --------
    >>> plots = gs.datasets.make_landscape().sample(300)
    >>> ax = gs.morans_i(plots).plot_scatter("elevation")
    """

    _table: pd.DataFrame
    weights: str
    _scatter: dict[Hashable, tuple[Array, Array]] = field(repr=False)

    @property
    def table(self) -> pd.DataFrame:
        return self._table.copy()

    @property
    def title(self) -> str:
        return f"Moran's I, {self.weights}"

    @property
    def notes(self) -> list[str]:
        n, n_rows, isolated = self._table[["n", "n_rows", "n_isolated"]].max()
        isolation = [f"{count(isolated, 'place')} without a neighbour"] if isolated else []
        undefined = [
            f"Undefined for {listing(rows.index)}: {reason}"
            for reason, rows in self.table.groupby("reason", sort=False)
        ]
        return places_note(n, n_rows) + isolation + undefined

    def _printed_table(self) -> pd.DataFrame:
        table = self.table.rename_axis(None)
        p_values = table.filter(like="p_").map(lambda p: "<0.001" if p < 0.001 else f"{p:.3f}")
        return pd.concat([table["I"].round(3), p_values.replace("nan", "NaN"), table["n"]], axis=1)

    def _narrative(self) -> Narrative:
        columns = in_prose(self._table.index)
        return Narrative(method=[f"Moran's I of {columns} was computed with {self.weights}."])

    def summary(self) -> pd.DataFrame:
        """The result as a table.

        Returns
        -------
        DataFrame
            The same as `table`.
        """
        return self.table

    def plot(self, ax: Axes | None = None) -> Axes:
        """Rank the columns by I.

        Parameters
        ----------
        ax : Axes, optional

        Returns
        -------
        Axes
        """
        return plotting.charts.ranking(
            self._table["I"],
            1.96 * self._table["sd"],
            label="Moran's I, with 1.96 standard deviations",
            title=self._caption,
            ax=ax,
        )

    def plot_scatter(self, column: Hashable | None = None, *, ax: Axes | None = None) -> Axes:
        """Each value against the mean of its neighbours. The slope of the line is I.

        Parameters
        ----------
        column : column name, optional
            Needed if several were measured.
        ax : Axes, optional

        Returns
        -------
        Axes
        """
        if column is None and len(self._table) == 1:
            column = self._table.index[0]
        if column not in self._table.index:
            raise ValueError(
                f"column must be one of {listing(self._table.index, 30)}; got {column!r}."
            )
        if column not in self._scatter:
            raise ValueError(f"I is undefined for {column!r}: {self._table['reason'][column]}.")
        return plotting.charts.moran_scatter(
            *self._scatter[column], self._table["I"][column], name=str(column), ax=ax
        )


def morans_i(
    data: gpd.GeoDataFrame,
    columns: Columns | None = None,
    *,
    weights: Literal["knn", "inverse_distance"]
    | Distance
    | scipy.sparse.sparray
    | scipy.sparse.spmatrix
    | Graph = "knn",
    k: int = DEFAULT_K,
    permutations: int = 0,
    random_state: Seed = 0,
) -> Moran:
    """Moran's I: near 0 without spatial autocorrelation, and near 1 if it is strong.

    The p-value is two-sided, under randomisation (Cliff and Ord 1981). Distances are measured
    between centroids, along great circles for lon/lat data. Missing values are dropped per column.
    Rows with the same centroid are averaged and count as one location.

    Parameters
    ----------
    data : GeoDataFrame
    columns : column name or list, optional
        By default every numeric column, or the residuals of an `Evaluation.predictions`.
    weights
        "knn", "inverse_distance", a distance band such as "20 km", a SciPy sparse matrix or a
        libpysal Graph or W, which is matched to the rows by its ids. Always row-standardised.
        With more than 20,000 locations, "inverse_distance" uses a sample of 20,000.
    k : int
        The number of neighbours, for "knn".
    permutations : int
        Also compute a p-value from this number of permutations.
    random_state : int or NumPy generator, optional

    Returns
    -------
    Moran

    See Also
    --------
    correlogram : Moran's I by distance.
    variogram : The distance at which autocorrelation ends.

    References
    ----------
    Cliff and Ord (1981).

    Examples
    --------
    >>> plots = gs.datasets.make_landscape().sample(500)
    >>> gs.morans_i(plots, ["rainfall", "noise"]).table["I"].round(1).abs().tolist()
    [0.9, 0.0]
    """
    variables = Variables(data, columns)
    all_pairs = isinstance(weights, str) and weights == "inverse_distance"
    n = len(variables.values)
    # A shuffle costs a pass over the rows or, at about a thousandth each, over their pairs.
    cost = max(min(n, MAX_PAIRED_ROWS) ** 2 // 1_000, n) if all_pairs else n
    permutations = whole_number(
        "permutations", permutations, 0, min(MAX_PERMUTATIONS, MAX_SHUFFLED_ROWS // cost)
    )
    rng = np.random.default_rng(resolve_seed(random_state))
    build, description = _weights_factory(variables, weights, whole_number("k", k, 1), data.index)
    records: dict[int, dict[str, Any]] = {}
    scatter = {}
    for known, positions in variables.by_missing_pattern():
        rows = known[subsample(len(known), MAX_PAIRED_ROWS, rng)] if all_pairs else known
        built = build(rows) if len(rows) >= MIN_ROWS else "too few values"
        failure = built if isinstance(built, str) else None
        n_isolated = len(rows) * (failure == _NO_NEIGHBOURS)
        if not isinstance(built, str):
            n_isolated = len(rows) - round(built.s0)
        for position in positions:
            sizes = dict(zip(_COUNTS, variables.sample_sizes(position, rows), strict=True))
            reason = variables.why_undefined(position, rows) or failure
            records[position] = {**sizes, "n_isolated": n_isolated, "reason": reason}
        usable = [position for position in positions if records[position]["reason"] is None]
        if isinstance(built, str) or not usable:
            continue
        scores = standard_scores(variables.values[rows][:, usable])
        lags = built.lag(scores) * (len(rows) / built.s0)
        for position, score, lag in zip(usable, scores.T, lags.T, strict=True):
            records[position] |= statistics(score, lag, built)
            if permutations:
                p_value = _permutation_p_value(score, lag, built, permutations, rng)
                records[position]["p_permutation"] = p_value
            scatter[variables.names[position]] = score, lag
    fields = ["I", "expected", "sd", "p_value", *(["p_permutation"] if permutations else [])]
    table = pd.DataFrame(
        [records[position] for position in sorted(records)],
        index=pd.Index(variables.names, name="column", tupleize_cols=False),
        columns=[*fields, *_COUNTS, "n_isolated", "reason"],
    )
    return Moran(table.astype(dict.fromkeys(fields, float)), description, scatter)


def standard_scores(values: Array) -> Array:
    centred = values - values.mean(axis=0)
    centred /= np.abs(centred).max(axis=0)  # Keeps the squares of huge or tiny values finite.
    return centred / centred.std(axis=0)


def statistics(score: Array, lag: Array, weights: Weights) -> dict[str, float]:
    n, s0, s1, s2 = float(len(score)), weights.s0, weights.s1, weights.s2
    observed, expected = float((score * lag).mean()), -1 / (n - 1)
    kurtosis = np.square(score * score).mean()
    normal_part = n * ((n * n - 3 * n + 3) * s1 - n * s2 + 3 * s0 * s0)
    kurtosis_part = kurtosis * ((n * n - n) * s1 - 2 * n * s2 + 6 * s0 * s0)
    second_moment = (normal_part - kurtosis_part) / ((n - 1) * (n - 2) * (n - 3) * s0 * s0)
    # Where every row neighbours every other, no shuffle changes I.
    varies = second_moment > expected**2 * (1 + 1e-9)
    sd = float(np.sqrt(second_moment - expected**2)) if varies else 0.0
    p_value = float(2 * scipy.special.ndtr(-abs(observed - expected) / sd)) if varies else 1.0
    return {"I": observed, "expected": expected, "sd": sd, "p_value": p_value}


def _permutation_p_value(
    score: Array, lag: Array, weights: Weights, permutations: int, rng: np.random.Generator
) -> float:
    n, expected = len(score), -1 / (len(score) - 1)
    observed, as_extreme = abs((score * lag).mean() - expected), 0
    for batch in batches(permutations, _VALUES_AT_ONCE // n):
        shuffles = rng.permuted(np.tile(score, (batch.stop - batch.start, 1)), axis=1).T
        null = (shuffles * weights.lag(shuffles)).sum(axis=0) / weights.s0
        as_extreme += int((np.abs(null - expected) >= observed - 1e-12).sum())
    return (as_extreme + 1) / (permutations + 1)


def _weights_factory(
    variables: Variables, weights: Any, k: int, index: pd.Index
) -> tuple[Callable[[Array], Weights | str], str]:
    """A function that returns the weights of rows (or why there are none), and a description."""
    neighbours, kind = variables.neighbours, weights if isinstance(weights, str) else None
    if kind != "knn" and k != DEFAULT_K:
        raise ValueError("k can only be used with weights='knn'. Remove k.")
    if kind == "knn":
        if k >= len(neighbours) > 1:
            raise ValueError(
                f"k={k:,} neighbours need more than {len(neighbours):,} places. Lower k."
            )
        description = f"{k} nearest neighbours"
    elif kind == "inverse_distance":
        description = "inverse distance weights"
    elif kind is not None and not any(map(str.isdigit, kind)):
        raise ValueError(f"weights must be 'knn', 'inverse_distance' or a distance; got {kind!r}.")
    elif kind is not None or isinstance(weights, Real):
        kind, band = "band", variables.unit.parse("weights", weights, positive=True)
        description = f"neighbours within {variables.unit.show(weights)}"
    else:
        matrix, description = between_places(weights, variables, index), "given weights"

    def build(rows: Array) -> Weights | str:
        if kind == "knn" and len(rows) <= k:
            return f"too few values for {k} neighbours"
        if kind == "knn":
            built = spatial_weights.nearest_neighbours(neighbours[rows], k)
        elif kind == "inverse_distance":
            built = spatial_weights.inverse_distance(neighbours[rows])
        elif kind == "band":
            built = spatial_weights.distance_band(neighbours[rows], band, variables.unit)
        else:
            built = spatial_weights.from_matrix(matrix[rows][:, rows])
        return built if built.s0 else _NO_NEIGHBOURS

    return build, description
