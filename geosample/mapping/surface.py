"""Layers of values over a domain, computed chunk by chunk."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import pandas as pd

from geosample import plotting
from geosample.core.arrays import Array
from geosample.core.errors import count
from geosample.core.parallel import run_jobs
from geosample.domain.base import Chunk, Domain
from geosample.domain.points import PointDomain

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Compute: TypeAlias = Callable[[Chunk], dict[str, Array]]


@dataclass(frozen=True)
class Layer:
    """With `classes`, values are positions in it. `look` has options for drawing a quantity."""

    label: str
    classes: pd.Index | None = None
    look: dict[str, Any] = field(default_factory=dict)


@dataclass
class Tally:
    """The running statistics of one layer, by ground area."""

    count: int = 0
    area: float = 0.0
    total: float = 0.0
    low: float = np.nan
    high: float = np.nan
    by_class: Any = 0.0

    @classmethod
    def of(cls, values: Array, areas: Array | None, classes: pd.Index | None) -> Tally:
        if not (known := ~np.isnan(values)).all():
            values, areas = values[known], None if areas is None else areas[known]
        if not len(values):
            return cls()
        area = len(values) if areas is None else areas.sum()
        total = values.sum(dtype=float) if areas is None else (values * areas).sum()
        shares = 0.0 if classes is None else np.bincount(values.astype(int), areas, len(classes))
        return cls(len(values), area, total, float(values.min()), float(values.max()), shares)

    def __add__(self, other: Tally) -> Tally:
        return Tally(
            self.count + other.count,
            self.area + other.area,
            self.total + other.total,
            np.fmin(self.low, other.low),
            np.fmax(self.high, other.high),
            self.by_class + other.by_class,
        )

    @property
    def mean(self) -> float:
        return float(self.total / self.area) if self.area else np.nan


class Surface(ABC):
    """Named layers with their tallies. Values that are no layer are only tallied."""

    noun: str

    def __init__(self, layers: dict[str, Layer]) -> None:
        self.layers = layers
        self.tallies: dict[str, Tally] = {}
        self.n_empty = 0

    @abstractmethod
    def __getitem__(self, name: str) -> Any: ...

    @abstractmethod
    def plot(self, name: str, title: str, ax: Axes | None) -> Axes: ...

    def computed(
        self, domain: Domain, compute: Compute, n_jobs: int | None, progress: bool | str
    ) -> Iterator[tuple[Any, Array, dict[str, Array]]]:
        """Each part of the domain, with the positions in it that have data and their values."""
        shared, parts = (domain, compute, self.layers), domain.parts()
        results = run_jobs(_compute, shared, parts, n_jobs=n_jobs, progress=progress, unit="tile")
        for part, (positions, values, tallies) in zip(parts, results, strict=True):
            for name, tally in tallies.items():
                self.tallies[name] = self.tallies.get(name, Tally()) + tally
            yield part, positions, values


def _compute(
    shared: tuple[Domain, Compute, dict[str, Layer]], part: Any
) -> tuple[Array, dict[str, Array], dict[str, Tally]]:
    domain, compute, layers = shared
    chunk = domain.read(part)
    values = compute(chunk) if len(chunk) else {}
    tallies = {
        name: Tally.of(column, chunk.areas, layers[name].classes if name in layers else None)
        for name, column in values.items()
    }
    return chunk.positions, {name: values[name] for name in layers if values}, tallies


class PointSurface(Surface):
    noun = "point"

    def __init__(
        self,
        domain: PointDomain,
        layers: dict[str, Layer],
        compute: Compute,
        n_jobs: int | None,
        progress: bool | str,
    ) -> None:
        super().__init__(layers)
        self._domain, self.n_empty = domain, int((~domain.has_data).sum())
        self._values = {name: np.full(len(domain.index), np.nan) for name in layers}
        for part, positions, values in self.computed(domain, compute, n_jobs, progress):
            for name, column in values.items():
                self._values[name][part][positions] = column

    def __getitem__(self, name: str) -> pd.Series:
        values: Any = self._values[name].copy()
        if (classes := self.layers[name].classes) is not None:
            codes = np.nan_to_num(values, nan=-1).astype(int)
            # Only nullable dtypes keep whole numbers and booleans as they are beside a gap.
            values = (
                classes[codes]
                if codes.min() >= 0
                else pd.array(classes.tolist()).take(codes, allow_fill=True)
            )
        return pd.Series(values, self._domain.index.copy(), name=name)

    def plot(self, name: str, title: str, ax: Axes | None) -> Axes:
        rows, values, layer = self._domain.own_sites, self._values[name], self.layers[name]
        if layer.classes is None:
            return plotting.maps.value_map(
                rows, values, label=layer.label, title=title, ax=ax, **layer.look
            )
        codes, names = np.nan_to_num(values, nan=-1).astype(int), list(map(str, layer.classes))
        return plotting.maps.class_map(
            rows, codes, names, layer.label, title=title, spare="No value", ax=ax
        )


def make_surface(
    domain: Domain,
    layers: dict[str, Layer],
    compute: Compute,
    *,
    n_jobs: int | None = None,
    progress: bool | str = "auto",
) -> Surface:
    assert isinstance(domain, PointDomain)
    return PointSurface(domain, layers, compute, n_jobs, progress)


def empty_note(surface: Surface) -> list[str]:
    empty = f"{count(surface.n_empty, surface.noun)} with no features left out"
    return [empty] if surface.n_empty else []
