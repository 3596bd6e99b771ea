"""Applying a fitted function over a domain, tile by tile."""

from collections.abc import Callable, Generator, Mapping
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

from geosample.core.aliases import FilePath, Progress
from geosample.core.arrays import Array
from geosample.core.errors import warn
from geosample.core.parallel import run_jobs
from geosample.domain.base import Chunk, Domain, MissingData
from geosample.domain.cells import RasterDomain
from geosample.domain.points import PointDomain
from geosample.mapping.raster_surface import RasterSurface
from geosample.mapping.surface import Encoder, Layer, LayerStatistics, PointSurface, Surface
from geosample.raster.gaps import describe_fills
from geosample.raster.rasters import Rasters

Compute: TypeAlias = Callable[[Chunk], dict[str, Array]]

_PLACES_AT_ONCE = 2**18
_VALUES_AT_ONCE = 2**22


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

    def check_before_fitting(self, given: Any, n_layers: int) -> None:
        """As `check`, for rasters or points whose features are not chosen yet."""
        if isinstance(given, Rasters):
            self.check(RasterDomain(given, given.crs, resample=True), n_layers)
        elif self.path is not None:
            PointSurface.check(self.path, self.overwrite)


def compute_surface(
    domain: Domain,
    layers: dict[str, Layer],
    compute: Compute,
    output: Output,
    n_classes: int = 0,
    counted: Mapping[str, int] | None = None,
) -> Surface:
    """`compute` gives each layer's values, and may give others of which only statistics are kept.

    `n_classes` is the number of probabilities that it may hold for each place. `counted` has the
    number of codes of any further value whose area is wanted by code.
    """
    output.check(domain, len(layers))
    places = domain.places
    surface: Surface
    if isinstance(places, RasterDomain):
        surface = RasterSurface(places, layers, output.path, output.overwrite)
    else:
        assert isinstance(places, PointDomain)
        surface = PointSurface(places, layers, output.path, output.overwrite)

    keys, size = surface.parts(), _piece_size(domain, len(layers) + 2 * n_classes)

    n_codes = {
        name: len(layer.classes) for name, layer in layers.items() if layer.classes is not None
    }
    n_codes |= counted or {}

    def parts() -> Generator[tuple[Any, Array], None, None]:
        tiles = run_jobs(
            _compute,
            (domain, compute, surface.encoder, size, n_codes),
            keys,
            n_jobs=output.n_jobs,
            progress=output.progress,
            unit="tile",
            prefer_threads=True,
            result_bytes=max(map(surface.encoder.n_bytes, keys), default=0),
        )
        with closing(tiles):  # Its workers must stop if the writing fails.
            for key, (values, statistics, missing) in zip(keys, tiles, strict=True):
                _add(surface.statistics, statistics)
                surface.missing += missing
                if values is not None:
                    yield key, values
        if not surface.statistics:
            raise ValueError("The domain is empty: no cell has data in every band that is used.")

    with closing(parts()) as computed:
        surface.fill(computed)
    if caution := describe_fills(surface.missing.fills):
        warn(caution)
    return surface


def _piece_size(domain: Domain, n_results: int) -> int:
    """How many places are computed at once, so that memory is bounded for any number of bands."""
    n_bands = len(domain.places.bands) if isinstance(domain.places, RasterDomain) else 0
    n_values = n_bands + n_results
    return max(min(_PLACES_AT_ONCE, _VALUES_AT_ONCE // n_values), 1)


def _compute(
    shared: tuple[Domain, Compute, Encoder, int, dict[str, int]], part: Any
) -> tuple[Array | None, dict[str, LayerStatistics], MissingData]:
    """The part's layers as they are stored, or None if it has no data."""
    domain, compute, encoder, size, n_codes = shared
    stored, missing = None, MissingData()
    statistics: dict[str, LayerStatistics] = {}
    for chunk in domain.pieces(part, size):
        missing += chunk.missing
        if not len(chunk):
            continue
        values = compute(chunk)
        _add(
            statistics,
            {
                name: LayerStatistics.of(values[name], chunk.areas, n_codes.get(name))
                for name in values
            },
        )
        stored = encoder.blank(part) if stored is None else stored
        encoder.put(stored, chunk.positions, values)
    return stored, statistics, missing


def _add(statistics: dict[str, LayerStatistics], others: dict[str, LayerStatistics]) -> None:
    for name, stats in others.items():
        statistics[name] = statistics.get(name, LayerStatistics()) + stats
