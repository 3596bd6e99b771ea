"""Applying a fitted function over a domain, tile by tile."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from geosample.core.aliases import FilePath, Progress
from geosample.core.arrays import Array
from geosample.core.parallel import stream_jobs
from geosample.domain.base import Chunk, Domain, Holes
from geosample.domain.cells import RasterDomain
from geosample.domain.points import PointDomain
from geosample.mapping.raster_surface import RasterSurface
from geosample.mapping.surface import Layer, PointSurface, Surface, Tally

Compute: TypeAlias = Callable[[Chunk], dict[str, Array]]


@dataclass(frozen=True)
class Output:
    """Where the layers go, and how the tiles are run."""

    out: FilePath | None = None
    overwrite: bool = False
    n_jobs: int | None = None
    progress: Progress = "auto"

    @property
    def path(self) -> Path | None:
        return None if self.out is None else Path(self.out).expanduser()

    def check(self, domain: Domain, n_layers: int) -> None:
        if isinstance(domain.places, RasterDomain):
            RasterSurface.check(domain.places, n_layers, self.path, self.overwrite)
        elif self.path is not None:
            PointSurface.check(self.path, self.overwrite)


def apply(domain: Domain, layers: dict[str, Layer], compute: Compute, output: Output) -> Surface:
    """`compute` gives a value per place for each layer, and any others that are only tallied."""
    output.check(domain, len(layers))
    places = domain.places
    surface: Surface
    if isinstance(places, RasterDomain):
        surface = RasterSurface(places, layers, output.path, output.overwrite)
    else:
        assert isinstance(places, PointDomain)
        surface = PointSurface(places, layers, output.path, output.overwrite)

    def parts() -> Iterator[tuple[Any, Array, dict[str, Array]]]:
        keys = (
            places.written(places.parts()) if isinstance(places, RasterDomain) else places.parts()
        )
        tiles = stream_jobs(
            _compute,
            (domain, compute, layers),
            keys,
            n_jobs=output.n_jobs,
            progress=output.progress,
        )
        for key, (positions, values, tallies, holes) in zip(keys, tiles, strict=True):
            for name, tally in tallies.items():
                surface.tallies[name] = surface.tallies.get(name, Tally()) + tally
            surface.holes += holes
            yield key, positions, values
        if not surface.tallies:
            raise ValueError("The domain is empty: no cell has data in every band that is used.")

    surface.fill(parts())
    return surface


def _compute(
    shared: tuple[Domain, Compute, dict[str, Layer]], part: Any
) -> tuple[Array, dict[str, Array], dict[str, Tally], Holes]:
    domain, compute, layers = shared
    chunk = domain.read(part)
    values = compute(chunk) if len(chunk) else {}
    tallies = {
        name: Tally.of(column, chunk.areas, layers[name].classes if name in layers else None)
        for name, column in values.items()
    }
    kept = {name: values[name] for name in layers if values}
    if isinstance(domain.places, RasterDomain):  # As stored, and half the size while it waits.
        kept = {name: column.astype(np.float32) for name, column in kept.items()}
    return chunk.positions, kept, tallies, chunk.holes
