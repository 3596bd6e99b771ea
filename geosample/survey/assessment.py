"""The result of `assess_map`."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd

from geosample import plotting
from geosample.core.arrays import Array
from geosample.core.errors import count, in_prose
from geosample.core.result import Basis, Headline, Narrative, Result, level_text, number, percent
from geosample.metrics.meanings import meaning
from geosample.survey import measures
from geosample.survey.description import (
    LabelledSample,
    area_note,
    area_text,
    cautions,
    method_sentences,
)
from geosample.survey.intervals import Estimate

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_NAMES = {"accuracy": "Accuracy", "rmse": "RMSE", "mean": "Mean"}
_CLASS_MEASURES = {
    "area": "True area of each class ({unit})",
    "users_accuracy": "User's accuracy (the share of a mapped class that is right)",
    "producers_accuracy": "Producer's accuracy (the share of a true class that the map finds)",
}


class Assessment(Result):
    """What `assess_map` returns: design-based estimates with confidence intervals.

    Attributes
    ----------
    classes : list or None
        The mapped and observed classes, in sorted order.
    level : float
        The confidence level of `low` and `high`.
    n_labelled : int
        The points that the estimates come from.
    n_missing : int
        The points that were drawn but have no observation, including deleted rows.
    total_area : float or None
        The area that the sample represents, in `area_unit`.
    area_unit : str or None
        "km2", "ha", "points" for a domain of points, or None for the unit of the given `areas`.

    See Also
    --------
    assess_map : Makes it.

    Examples
    --------
    >>> land = gs.datasets.make_landscape(resolution=50)
    >>> sample = gs.design_sample(land.grid[["soil", "forest", "geometry"]], 80, random_state=0)
    >>> checked = gs.assess_map(sample, observed="forest")
    >>> checked.class_report().index.tolist()
    [('no', 'area'), ('yes', 'area')]
    >>> ax = checked.plot()
    """

    _table_options: ClassVar = {
        "max_rows": 60,
        "float_format": partial(number, digits=3),
        "na_rep": "",
    }

    def __init__(
        self, sample: LabelledSample, zones: tuple[Hashable, dict[Any, Array]] | None
    ) -> None:
        self._sample, self._zones = sample, zones
        self._found, self._estimator = sample.observations, sample.weighting.estimator
        self._everywhere = np.ones(sample.n_labelled, dtype=bool)
        self.classes = None if self._found.classes is None else self._found.classes.tolist()
        self.level, self.n_labelled = sample.level, sample.n_labelled
        self.n_missing = sample.n_drawn - sample.n_labelled
        self.total_area, self.area_unit = sample.weighting.total_area, sample.weighting.area_unit

    @property
    def title(self) -> str:
        source = f"design-based, from {count(self.n_labelled, 'point')}"
        if self._headline is None:
            return f"Class areas of {self._found.name} ({source})"
        return f"{_NAMES[self._headline]} {self._stated(self._headline)}, {source}"

    @property
    def notes(self) -> list[str]:
        notes = []
        if self.classes is not None:
            notes.append(area_note(self._sample))
        if self._zones is not None:
            sizes = {name: zone.sum() for name, zone in self._zones[1].items()}
            if few := [name for name, size in sizes.items() if size < 10]:
                notes.append(f"Zones with fewer than 10 labelled points: {in_prose(few, 8)}")
            if outside := int(np.sum(~np.any(list(self._zones[1].values()), axis=0))):
                notes.append(f"Outside every zone: {count(outside, 'labelled point')}")
        if self.classes is None and self.summary()["low"].isna().any():
            notes.append("There is no interval where the sampled values do not vary")
        return notes + cautions(self._sample)

    def summary(self) -> pd.DataFrame:
        """The estimates for the whole map, or for each zone.

        Returns
        -------
        DataFrame
            The `estimate`, its `std_err`, and the `low` and `high` limits of its interval. For
            classes, the row is "accuracy". For numbers, the rows are the true "mean", and the
            map's "bias" (mapped minus observed), "rmse", "mae" and "r2". Without a map, there is
            only the mean, or the `class_report`.
        """
        return self.class_report() if self._headline is None else self._by_zone(self._measures)

    def class_report(self) -> pd.DataFrame:
        """The true area of each class, and how well the class is mapped.

        Returns
        -------
        DataFrame
            The columns of `summary`, by class and measure. "area" is in `area_unit`.
            "users_accuracy" is the share of the area mapped as the class that truly has it, and
            "producers_accuracy" is the share of the class's true area that is mapped as it.
        """
        return self._by_zone(self._class_measures)

    def confusion_matrix(self) -> pd.DataFrame:
        """The error matrix, as estimated shares of the area (with `by`, of each zone's area).

        Returns
        -------
        DataFrame
            A row for each mapped class, and a column for each observed class.
        """
        return self._by_zone(self._confusion)

    def plot(self, *, ax: Axes | None = None) -> Axes:
        """Draw the class areas, or observed against mapped values; with `by`, each zone's estimate.

        Parameters
        ----------
        ax : Axes, optional

        Returns
        -------
        Axes
        """
        if self._zones is None or self._headline is None:
            return self._plot_overall(ax)
        name = "mean" if self.classes is None else "accuracy"
        label = "Accuracy" if self.classes else f"Mean of {self._found.name}"
        table, title = self.summary().xs(name, level=-1), f"{label} by {self._zones[0]}"
        return plotting.survey.intervals(table, None, label, self.level, title, ax)

    def __repr__(self) -> str:
        if self.classes is None or self._headline is None:
            return super().__repr__()
        heading = f"area ({self._sample.reading_unit[1]})" if self.area_unit else "area"
        # For a rare class, the standard error can be far smaller than the interval implies.
        table = self._areas_for_readers().drop(columns="std_err")
        table = table.rename_axis(index=None, columns=heading)
        return f"{super().__repr__()}\n{table.to_string(float_format=area_text, na_rep='')}"

    @property
    def _headline(self) -> str | None:
        if self._found.mapped is None:
            return None if self.classes else "mean"
        return "accuracy" if self.classes else "rmse"

    def _by_zone(self, table_of: Callable[[Array], pd.DataFrame]) -> pd.DataFrame:
        if self._zones is None:
            return table_of(self._everywhere)
        name, zones = self._zones
        return pd.concat({key: table_of(zone) for key, zone in zones.items()}, names=[name])

    def _measures(self, zone: Array) -> pd.DataFrame:
        found = self._found
        if self.classes is not None and found.mapped is not None:
            accuracy = measures.accuracy(
                self._estimator, found.observed, found.mapped, zone, self.level
            )
            rows = {"accuracy": accuracy}
        else:
            rows = measures.number_measures(
                self._estimator, found.observed, found.mapped, zone, self.level
            )
        return pd.DataFrame(rows.values(), pd.Index(rows, name="measure"))

    def _class_measures(self, zone: Array) -> pd.DataFrame:
        found = self._found
        rows: dict[tuple[Hashable, str], Estimate] = {}
        for code, label in enumerate(self._class_index):
            share = measures.class_share(self._estimator, found.observed == code, zone, self.level)
            of_class = {"area": share.times(self.total_area or 1.0) if zone.any() else Estimate()}
            if found.mapped is not None:
                of_class |= measures.class_accuracies(
                    self._estimator, found.observed, found.mapped, code, zone, self.level
                )
            rows |= {(label, name): estimate for name, estimate in of_class.items()}
        index = pd.MultiIndex.from_tuples(rows, names=["class", "measure"])
        return pd.DataFrame(rows.values(), index)

    def _confusion(self, zone: Array) -> pd.DataFrame:
        found, classes = self._found, self._class_index
        if found.mapped is None:
            raise ValueError("An error matrix needs a map, and this assessment has none.")
        shares = measures.confusion_shares(
            self._estimator, found.observed, found.mapped, len(classes), zone
        )
        return pd.DataFrame(shares, classes.rename("mapped"), classes.rename("observed"))

    @property
    def _class_index(self) -> pd.Index:
        if self._found.classes is None:
            raise ValueError(
                f"{self._found.name!r} has numbers, not classes: see summary(). If the numbers are "
                "class codes, use assess_map(..., categorical=True)."
            )
        return self._found.classes

    def _formatted(self, measure: str) -> tuple[str, str]:
        """An estimate for the whole area, and its interval."""
        row = self._measures(self._everywhere).loc[measure, ["estimate", "low", "high"]]
        estimate, low, high = (f"{v:.1%}" if self.classes else number(v, 3) for v in row)
        if np.isnan(row["low"]):
            return estimate, "no interval"
        return estimate, f"{level_text(self.level)} interval {low} to {high}"

    def _stated(self, measure: str) -> str:
        return "{} ({})".format(*self._formatted(measure))

    def _areas_for_readers(self) -> pd.DataFrame:
        areas = self._class_measures(self._everywhere).xs("area", level="measure")
        return areas * self._sample.reading_unit[0]

    def _plot_overall(self, ax: Axes | None = None) -> Axes:
        found, weights = self._found, self._estimator.weights
        if self.classes is None and found.mapped is not None:
            return plotting.survey.agreement(
                found.mapped, found.observed, weights, found.name, self.title, ax
            )
        if self.classes is None:
            mean = self._measures(self._everywhere).loc["mean"]
            return plotting.survey.distribution(
                found.observed, weights, mean, found.name, self.title, ax
            )
        (factor, unit), mapped_areas = self._sample.reading_unit, None
        if found.mapped is not None:
            shares = self._confusion(self._everywhere).sum(axis=1) * (weights @ ~found.is_unmapped)
            mapped_areas = shares.to_numpy() * (self.total_area or 1.0) * factor
        title = f"Class areas, design-based, from {count(self.n_labelled, 'point')}"
        return plotting.survey.intervals(
            self._areas_for_readers(), mapped_areas, f"Area ({unit})", self.level, title, ax
        )

    def _pictures(self) -> list[Callable[[], Axes]]:
        pictures: list[Callable[[], Axes]] = [self._plot_overall]
        if self.classes is not None and self._found.mapped is not None:
            pictures.append(
                partial(plotting.survey.error_matrix, self._confusion(self._everywhere))
            )
        return pictures + [self.plot] * (self._zones is not None and self._headline is not None)

    @property
    def _heading(self) -> str:
        if self._found.mapped is None:
            return f"Survey of {self._found.name}"
        return "Validation of the map"

    def _tables(self) -> dict[str, pd.DataFrame]:
        intervals = f"with {level_text(self.level)} intervals from low to high"
        tables = {}
        if self._headline is not None:
            unit = "" if self.classes else f", in the unit of {self._found.name} (except r2)"
            tables[f"Estimates{unit}, {intervals}"] = self.summary()
        if self.classes is not None:
            factor, unit = self._sample.reading_unit
            for measure, table in self.class_report().groupby(level="measure", sort=False):
                caption = _CLASS_MEASURES[measure].format(unit=unit)
                shown = (
                    table * factor
                    if measure == "area"
                    else table.map("{:.1%}".format, na_action="ignore")
                )
                tables[f"{caption}, {intervals}"] = shown.droplevel("measure")
        return tables

    def _narrative(self) -> Narrative:
        points = count(self.n_labelled, "labelled point")
        subject = f"{self._found.name} was observed at {count(self.n_labelled, 'point')}."
        headlines = []
        if self._headline in ("accuracy", "rmse"):
            subject = f"A map was compared with the values of {self._found.name} at {points}."
            score = self._measures(self._everywhere).loc[self._headline, "estimate"]
            explained = meaning(self._headline, score, self._found.name, "the area")
            value, interval = self._formatted(self._headline)
            label, source = _NAMES[self._headline], f"from {points}"
            headlines = [Headline(label, value, interval, Basis.DESIGN, source, explained)]
        limits = [*self._weakest_class(), *(f"{caution}." for caution in cautions(self._sample))]
        if headlines and not limits:
            limits = ["The score is an average over the area. Local errors can be much larger."]
        method = method_sentences(self._sample)
        return Narrative([self._finding()], method, limits, [subject], headlines)

    def _finding(self) -> str:
        if self.classes is None:
            return f"The design-based mean of {self._found.name} is {self._stated('mean')}."
        areas = [
            f"{label}: {area_text(row.estimate)} ({area_text(row.low)} to {area_text(row.high)})"
            for label, row in self._areas_for_readers().iterrows()
        ]
        return (
            f"The design-based class areas in {self._sample.reading_unit[1]}, with "
            f"{level_text(self.level)} intervals, are as follows. Class {'; class '.join(areas)}."
        )

    def _weakest_class(self) -> list[str]:
        if self._headline != "accuracy":
            return []
        table = self._class_measures(self._everywhere).xs("users_accuracy", level="measure")
        label = table["estimate"].idxmin()
        estimate, low, high = map(percent, table.loc[label, ["estimate", "low", "high"]])
        return [
            f"The least reliable class is {label}: it is right for {estimate} ({low} to {high}) of "
            "the area mapped as it."
        ] * bool(table["estimate"].min() < 1)
