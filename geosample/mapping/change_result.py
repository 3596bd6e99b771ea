"""The layers and the table of a change between two maps."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from geosample.core.result import Basis, Facets, Narrative, Picture, number, percent
from geosample.evaluation.views.narrative import BACKGROUND_LIMIT, SCOPE_LIMIT
from geosample.mapping.applicability import APPLICABLE
from geosample.mapping.layered import Layered
from geosample.mapping.surface import Layer, PointSurface, Surface

# In the order of the code 2 * before + after.
_RANGE_CHANGES = {"absent": "#e4e4e4", "gained": "#3f90da", "lost": "#e76300", "kept": "#4d4d4d"}


def change_layers(
    subject: str,
    classes: pd.Index | None,
    positive: int | None,
    has_applicability: bool,
    is_range: bool,
) -> tuple[dict[str, Layer], dict[str, int]]:
    """The layers, and the number of codes of each further value whose areas are counted."""
    applicable = {"applicable": APPLICABLE} if has_applicability else {}
    if classes is None:
        return {"change": Layer(f"Change in {subject}", look={"centred": True})} | applicable, {}
    counted = {"pair": 2 * len(classes) ** 2}
    if positive is not None:
        look = {"palette": list(_RANGE_CHANGES.values())}
        label = "Range" if is_range else f"{subject} = {classes[positive]}"
        change = Layer(label, pd.Index(list(_RANGE_CHANGES)), look)
        return {"change": change} | applicable, counted
    became = pd.Index(["no change", *(f"became {label}" for label in classes)])
    look = {
        "palette": [
            _RANGE_CHANGES["absent"],
            *Layer(subject, classes).with_colors(None, None).look["palette"],
        ]
    }
    pairs = pd.Index([f"{before} to {after}" for before in classes for after in classes])
    layers = {"change": Layer(subject, became, look), "transition": Layer(subject, pairs)}
    return layers | applicable, counted


class MapChange(Layered):
    """The change between two maps, which `map_change` returns. It plots and saves as a map does.

    For numbers, the layer "change" is after minus before. For two classes it is "absent",
    "gained", "lost" or "kept". For more it is the new class, and "transition" has both classes.
    "applicable" marks the places inside the area of applicability of both maps.

    Attributes
    ----------
    outside_share : float
        The share of the change that lies outside the area of applicability of either map. For
        numbers, places count by the size of their change. NaN if a map lacks "applicable".

    See Also
    --------
    map_change : Returns it.

    Examples
    --------
    >>> from sklearn.linear_model import Ridge
    >>> land = gs.datasets.make_landscape(resolution=30)
    >>> study = {"target": "biomass", "features": ["rainfall"], "layers": "prediction"}
    >>> fitted = gs.fit_map(Ridge(), land.sample(100), land.grid, **study)
    >>> drier = land.grid.assign(rainfall=land.grid["rainfall"] - 200)
    >>> ax = gs.map_change(fitted.predict(land.grid), fitted.predict(drier)).plot()
    """

    def __init__(
        self,
        surface: Surface,
        subject: str,
        classes: pd.Index | None,
        positive: int | None,
        is_range: bool,
        warnings: list[str],
        maps: Mapping[str, Layered],
    ) -> None:
        """Only the descriptions of the `maps` "before" and "after" are kept."""
        super().__init__(surface)
        self._map_narratives = {side: mapped._narrative() for side, mapped in maps.items()}
        self._map_facets = {side: mapped._facets for side, mapped in maps.items()}
        self._subject, self._classes, self._positive = subject, classes, positive
        self._is_range, self._warnings = is_range, warnings
        self._on_points = isinstance(surface, PointSurface)
        if classes is None:
            changed, outside = (surface.statistics[name].total for name in ("size", "size outside"))
        else:
            by_side = self._pair_sizes[~np.eye(len(classes), dtype=bool).ravel()].sum(axis=0)
            changed, outside = by_side.sum(), by_side[1]
        self._changed = float(changed)
        self.outside_share = float(outside / (changed or 1))
        if "applicable" not in surface.layers:
            self.outside_share = np.nan

    @property
    def _pair_sizes(self) -> np.ndarray:
        """For each pair of classes, its size inside and outside the area of applicability."""
        return self._surface.statistics["pair"].by_class.reshape(-1, 2)

    def summary(self) -> pd.DataFrame:
        """The change as a table.

        Returns
        -------
        DataFrame
            For classes, a row for each pair (`before`, `after`) with its `area_km2`, and for two
            classes the name of the `change`. For numbers, one row with the compared `area_km2`
            and the means `before`, `after` and their `difference`. `outside_km2` is the part
            outside the area of applicability of either map. On points, the areas are missing,
            and `n_points` and `n_outside` count the points.
        """
        statistics = self._surface.statistics
        if self._classes is None:
            inside = statistics["applicable"]
            sizes = np.array([[inside.total, inside.area - inside.total]])
            means = {"before": "before", "after": "after", "difference": "change"}
            table = pd.DataFrame(
                {column: statistics[name].mean for column, name in means.items()}, [self._subject]
            )
        else:
            sizes, classes = self._pair_sizes, self._classes
            table = pd.DataFrame(
                index=pd.MultiIndex.from_product([classes, classes], names=["before", "after"])
            )
            if self._positive is not None:
                table["change"] = list(_RANGE_CHANGES)[:: 1 if self._positive else -1]
        total, outside = ("area_km2", "outside_km2")
        if self._on_points:
            table["area_km2"], sizes = np.nan, sizes.round().astype(int)
            total, outside = ("n_points", "n_outside")
        table[total] = sizes.sum(axis=1)
        return table.assign(**{outside: sizes[:, 1]} if "applicable" in self._layers else {})

    @property
    def title(self) -> str:
        return f"{self._topic}: {self._result}"

    @property
    def _topic(self) -> str:
        if self._classes is None or self._positive is None:
            return f"Change in {self._subject}"
        name = f"{self._subject} = {self._classes[self._positive]}"
        return "Change in range" if self._is_range else f"Change in the area of {name}"

    @property
    def _result(self) -> str:
        statistics = self._surface.statistics["change"]
        if self._classes is None:
            return f"{'+' * (statistics.mean > 0)}{number(statistics.mean, 3)} on average"
        if self._positive is None:
            return (
                f"{self._size(self._changed)} changed ({percent(self._changed / statistics.area)})"
            )
        sizes = dict(zip(_RANGE_CHANGES, statistics.by_class, strict=True))
        return ", ".join(f"{self._size(sizes[name])} {name}" for name in ("kept", "lost", "gained"))

    def _size(self, size: float) -> str:
        return f"{size:,.0f} points" if self._on_points else f"{number(size, 2)} km²"

    @property
    def _limits(self) -> list[str]:
        limits = ["This is mapped change: an error in either map can appear as change"]
        if self.outside_share > 0:
            share = percent(self.outside_share).capitalize()
            limits.insert(0, f"{share} of the change is outside the area of applicability of a map")
        return self._warnings + limits

    @property
    def notes(self) -> list[str]:
        return self._limits + super().notes

    @property
    def _missing_cause(self) -> str:
        return "only one of the maps has a value"

    def _title_of(self, layer: str) -> str:
        return f"{self._topic}\n{self._result}"

    def _narrative(self) -> Narrative:
        weighting = "point by point" if self._on_points else "cell by cell, by ground area"
        method = f"The two maps were compared {weighting}, where both have a prediction."
        limits = [f"{note}." for note in self._limits + self._missing_notes]
        of_maps = sum(self._map_narratives.values(), Narrative())
        headlines = []
        for side, narrative in reversed(self._map_narratives.items()):
            for line in narrative.headlines:
                # A cross-validated score describes the training data, and neither of the maps.
                which = f", for the map {side} the change" * (line.basis == Basis.MODEL)
                headlines.append(replace(line, source=line.source + which, facets=self._facets))
        origins = [
            f"The map {side} the change is from {facets['rasters']}."
            for side, facets in self._map_facets.items()
            if "rasters" in facets
        ]
        subject = " ".join([f"Two maps of {self._subject} were compared.", *origins])
        limits += [BACKGROUND_LIMIT] if self._is_range else []
        limits += [SCOPE_LIMIT] if SCOPE_LIMIT in of_maps.limits else []
        return Narrative(
            method=[*of_maps.method, method],
            limits=limits,
            subject=[subject],
            headlines=headlines,
            unsuitable=of_maps.unsuitable,
            totals=[f"{self.title}."],
        )

    @property
    def _heading(self) -> str:
        return self._topic

    @property
    def _facets(self) -> Facets:
        """Such as "2024.tif to 2030.tif", where the maps differ."""
        values: dict[str, list[str]] = {}
        for facets in self._map_facets.values():
            for key, value in facets.items():
                values.setdefault(key, []).append(value)
        return {key: " to ".join(dict.fromkeys(both)) for key, both in values.items()}

    def _lead_picture(self) -> Picture:
        return lambda: self._marking_inapplicable(self.plot(), self._topic)

    def _printed_table(self) -> pd.DataFrame:
        table = self.summary()
        if self._classes is None or self._positive is not None:
            return table.set_index("change") if "change" in table else table
        size = "n_points" if self._on_points else "area_km2"
        matrix = table[size].to_numpy().reshape(len(self._classes), -1)
        after = self._classes.rename(f"after ({'points' if self._on_points else 'km²'})")
        return pd.DataFrame(matrix, self._classes.rename("before"), after)

    def _tables(self) -> dict[str, pd.DataFrame]:
        names = {"outside_km2": "outside the area of applicability_km2"}
        table = self._printed_table()
        caption = f"Columns: the class {table.columns.name}" if table.columns.name else ""
        return {caption: table.rename(columns=names)}
