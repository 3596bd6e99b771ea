"""The estimate: the surrogate's expected losses, corrected by the hold-outs."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from geosample import plotting
from geosample.arguments import Seed, one_of, resolve_seed
from geosample.arrays import Array, batches, dense_codes, one_hot, subsample
from geosample.display import number
from geosample.errors import count, listing
from geosample.evaluation.default_features import warn_of_left_out
from geosample.evaluation.learner import Learner
from geosample.evaluation.map_error.fits import Holdout, fit_all, plan_holdouts
from geosample.evaluation.map_error.losses import LOSSES, Loss
from geosample.evaluation.map_error.surrogate import Guess, Points, Scaling, Surrogate
from geosample.evaluation.metrics import METRICS
from geosample.evaluation.outcomes import Outcomes
from geosample.space.cloud import Cloud
from geosample.space.columns import column_names, feature_table
from geosample.space.sites import Sites

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MIN_ROWS = 30
_SURROGATE_ROWS = 1_000
_TESTED_ROWS = 10_000
_DOUBT_POINTS = 1_000
_POINTS_AT_ONCE = 20_000
_BANDS = 6
# A band's own correction counts for as much as the overall one once it has this many rows.
_BAND_PRIOR_ROWS = 100
_Z_90 = 1.645


@dataclass(frozen=True, eq=False)
class MapError:
    """What `estimate_map_error` returns.

    Attributes
    ----------
    metric : str
    estimate : float
        The metric to expect over the domain, from the model fitted on all the data.
    interval : (float, float)
        The low and high ends of a 90% interval for it.
    expected_error : Series
        On the domain's index. Its mean is the estimate for "mae" and "brier", and its root mean
        square for "rmse". For "accuracy" it is the chance of a wrong class.
    random_cv : float
        The metric under random folds, to compare.
    n_failed : int
        Hold-outs left out because the model raised an error, as when one takes a whole class.
    n_capped : int
        For a regressor, domain points whose expected error was cut to the worst in any hold-out.
        Their real error may be far larger.

    Examples
    --------
    >>> from sklearn.linear_model import Ridge
    >>> land = gs.datasets.make_landscape(resolution=50)
    >>> plots, study = land.sample(100), {"target": "biomass", "features": land.features}
    >>> ax = gs.estimate_map_error(Ridge(), plots, land.grid, **study).plot()
    """

    metric: str
    estimate: float
    interval: tuple[float, float]
    expected_error: pd.Series
    random_cv: float
    n_failed: int
    n_capped: int
    _domain: Sites = field(repr=False)

    def __repr__(self) -> str:
        failed = f"; the model failed on {count(self.n_failed, 'hold-out')}" * (self.n_failed > 0)
        capped = f"; capped at {count(self.n_capped, 'point')}" * (self.n_capped > 0)
        return (
            f"<MapError: {self._headline()} over {count(len(self.expected_error), 'point')}; "
            f"random folds give {number(self.random_cv, 3)}{failed}{capped}>"
        )

    def plot(self, ax: Axes | None = None) -> Axes:
        """Map the expected error."""
        return plotting.maps.value_map(
            self._domain,
            self.expected_error.to_numpy(),
            label=LOSSES[self.metric].label,
            title=self._headline(),
            ax=ax,
        )

    def _headline(self) -> str:
        estimate, low, high = (number(value, 3) for value in (self.estimate, *self.interval))
        return f"{METRICS[self.metric].label} {estimate} (90% interval {low} to {high})"


def estimate_map_error(
    model: Any,
    data: Any,
    domain: Any,
    *,
    target: Any,
    features: Any = None,
    metric: str = "rmse",
    random_state: Seed = None,
    n_jobs: int | None = None,
    progress: bool | str = "auto",
) -> MapError:
    """Estimate the error of the map that the model, fitted on all the data, makes of the domain.

    A Gaussian process on the features and location guesses the truth at each domain point, with a
    variance that grows away from the data. That gives the loss to expect from the model's
    prediction there. Hold-outs at several scales then show how far such expectations miss the
    real losses, and correct them. It takes at most 46 fits. The process sees a seeded sample of
    at most 1,000 rows, and the hold-outs are scored on at most 10,000.

    Parameters
    ----------
    model, target, features, n_jobs, progress
        As in `evaluate`.
    data : GeoDataFrame
        At least 30 rows. Lines and polygons stand at their centroids.
    domain : GeoDataFrame
        The points to be mapped, with the features. Each counts equally.
    metric : str
        "rmse" or "mae" for a regressor; "brier" or "accuracy" for a classifier.
    random_state : int or NumPy generator, optional
        Fixes the hold-outs. The result does not depend on `n_jobs`.

    Examples
    --------
    Random folds flatter a model of a clustered sample. Here the truth is known:

    >>> from sklearn.linear_model import Ridge
    >>> land = gs.datasets.make_landscape(resolution=100)
    >>> plots = land.sample(200, design="clustered")
    >>> error = gs.estimate_map_error(
    ...     Ridge(), plots, land.grid, target="biomass", features=land.features, random_state=0
    ... )
    >>> model = Ridge().fit(plots[land.features], plots["biomass"])
    >>> misses = land.grid["biomass"] - model.predict(land.grid[land.features])
    >>> truth = np.sqrt(np.mean(misses**2))
    >>> bool(error.random_cv < truth), bool(error.interval[0] < truth < error.interval[1])
    (True, True)
    """
    one_of("metric", metric, LOSSES)
    sites = Sites(data)
    sites.check_crs()
    if len(sites) < MIN_ROWS:
        raise ValueError(
            f"A map error needs at least {MIN_ROWS} rows of data; got {len(sites)}. For fewer, "
            "use gs.evaluate with gs.spatial_nndm_cv."
        )
    learner = Learner(model, data, target=target, features=features)
    warn_of_left_out(learner.left_out)
    table, places = _domain_features(domain, learner), sites.beside(domain, "domain")
    sampled, wanted = sites.cloud.centres, Cloud(places.xy, sites.verdict.ruler)
    scaling = Scaling(learner.X, sampled.coords)
    points = scaling.place(learner.X, sampled.coords)

    rng = np.random.default_rng(resolve_seed(random_state))
    tested = subsample(len(sites), _TESTED_ROWS, rng)
    holdouts = plan_holdouts(points, tested, rng)
    mapped, done = fit_all(learner, holdouts, table, metric, n_jobs, progress)
    known = subsample(len(sites), _SURROGATE_ROWS, rng)
    surrogate = Surrogate.fit(points[known], _target_columns(learner.y[known], mapped.classes))
    trial = _Trial(done, surrogate, known, points, sampled, LOSSES[metric])
    loss = trial.loss

    def guess_at(rows: Array | slice) -> tuple[Points, Guess]:
        here = scaling.place(table.iloc[rows], wanted.coords[rows])
        return here, surrogate.guess(here)

    expected = np.concatenate(
        [
            loss.expected(guess_at(rows)[1], mapped[rows])
            for rows in batches(len(table), _POINTS_AT_ONCE)
        ]
    )
    expected = trial.correct(expected, sampled.nearest(wanted)[0])
    # Far outside the data a trend grows without limit, and no hold-out vouches for that.
    n_capped = int((expected > trial.worst_loss).sum()) if mapped.classes is None else 0
    expected = np.minimum(expected, trial.worst_loss)
    if mapped.classes is None:
        # A prediction far beyond anything observed, as from a nodata value, is wrong by the excess.
        y = learner.y.astype(float)
        credible = mapped.predicted.clip(y.min() - np.ptp(y), y.max() + np.ptp(y))
        expected = np.maximum(expected, loss.actual(replace(mapped, observed=credible)))

    few = subsample(len(table), _DOUBT_POINTS, rng)
    here, guess = guess_at(few)
    doubt = loss.doubt(guess, mapped[few], surrogate.shared_doubt(here))
    # Half the sampling variance: the doubt already holds some, and each row is tested many times.
    doubt += _relative_variance(trial.random_losses) * (0.5 / len(tested) + 1 / len(table))
    ends = expected.mean() * np.exp(np.array([-_Z_90, _Z_90]) * np.sqrt(np.clip(doubt, 0, 1)))
    if metric == "accuracy":
        ends[1] = max(ends[1], 3 / len(tested))  # No mistakes in n rows still allows 3 in n.
    low, high = np.sort(loss.as_metric(ends.clip(0, loss.limit(mapped))))
    return MapError(
        metric,
        float(loss.as_metric(expected.mean())),
        (float(low), float(high)),
        pd.Series(loss.as_error(expected), places.index.copy(), name="expected_error"),
        float(loss.as_metric(trial.random_losses.mean())),
        len(holdouts) - len(done),
        n_capped,
        places,
    )


class _Trial:
    """The surrogate's expectations put to the test on the hold-outs, blind to the same rows."""

    def __init__(
        self,
        done: list[tuple[Holdout, Outcomes]],
        surrogate: Surrogate,
        known: Array,
        points: Points,
        sampled: Cloud,
        loss_type: type[Loss],
    ) -> None:
        guesses, distances = [], []
        for holdout, _ in done:
            is_training, test = holdout.is_training, holdout.test
            blind = surrogate.knowing_only(is_training[known].nonzero()[0])
            guesses.append(blind.guess(points[test]))
            distances.append(sampled[is_training.nonzero()[0]].nearest(sampled[test])[0])
        guess, held = Guess.join(guesses), Outcomes.join([outcomes for _, outcomes in done])
        self._n_rows = min(len(points), _TESTED_ROWS)
        self.loss = loss_type(guess, held, self._n_rows)
        self._distances = np.concatenate(distances)
        self._actual, self._expected = self.loss.actual(held), self.loss.expected(guess, held)
        self.worst_loss = self._actual.max()
        self.random_losses = np.concatenate([self.loss.actual(o) for h, o in done if h.is_random])

    def correct(self, expected: Array, distances: Array) -> Array:
        """Scale by the ratio of real to expected loss, at that distance from the training rows."""
        if not self._expected.any():
            return expected
        edges = np.quantile(self._distances, np.arange(1, _BANDS) / _BANDS)
        band = dense_codes(np.searchsorted(edges, self._distances))[1]
        middles = np.bincount(band, self._distances) / np.bincount(band)
        real, foreseen = (
            np.bincount(band, losses) + losses.sum() * _BAND_PRIOR_ROWS / self._n_rows
            for losses in (self._actual, self._expected)
        )
        return expected * np.interp(distances, middles, real / foreseen)


def _domain_features(domain: Any, learner: Learner) -> pd.DataFrame:
    columns = domain.columns if isinstance(domain, pd.DataFrame) else []
    if lacking := [name for name in learner.features if name not in columns]:
        raise ValueError(
            f"domain must be a GeoDataFrame of points that carry the features, but it lacks "
            f"{listing(lacking)}. Add them, or name those to use with features=."
        )
    return feature_table(domain, column_names(domain, learner.features, "domain"))


def _target_columns(values: Array, classes: pd.Index | None) -> Array:
    if classes is None:
        return values.astype(float)[:, None]
    return one_hot(classes.get_indexer(pd.Index(values, dtype=values.dtype)), len(classes))


def _relative_variance(losses: Array) -> float:
    return float((losses / losses.mean()).var()) if losses.any() else 0.0
