"""A simulated landscape with known values everywhere."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import geopandas as gpd
import numpy as np
import shapely

from geosample.core.arguments import (
    Seed,
    fraction,
    one_of,
    refuse_unused,
    resolve_seed,
    whole_number,
)
from geosample.core.arrays import Array
from geosample.core.errors import needs_extra
from geosample.raster.bands import Band
from geosample.raster.grids import Grid
from geosample.raster.raster_objects import ArraySource
from geosample.raster.rasters import Rasters
from geosample.space.neighbours import NeighbourIndex
from geosample.space.units import Distance, Unit

_CRS = 32633
_CENTRE = np.array([500_000.0, 5_000_000.0])
_MIN_SIZE, _MAX_SIZE = 10, 2_000_000
_MAX_RESOLUTION = 2_000
_SOILS = {1: "sand", 2: "clay", 3: "loam"}


@dataclass(frozen=True, eq=False, repr=False)
class Landscape:
    """A simulated study area, as returned by `make_landscape`.

    Attributes
    ----------
    grid : GeoDataFrame
        A point for every cell of the study area, with the features and both responses: the
        class `forest` ("yes" or "no") and the quantity `biomass`.
    area : GeoDataFrame
        The study area, one polygon with a lake in it.
    features : list of str
        The numeric covariates. `grid` also has a categorical one, `soil`.
    rasters : Rasters
        The covariates and `soil` as bands in memory, with the same values as `grid`.
        It needs the `raster` extra.

    See Also
    --------
    make_landscape

    Examples
    --------
    >>> land = gs.datasets.make_landscape()
    >>> land.features
    ['elevation', 'rainfall', 'temperature', 'slope', 'noise']
    """

    grid: gpd.GeoDataFrame
    area: gpd.GeoDataFrame
    features: list[str]
    _side: float = field(kw_only=True)
    _resolution: int = field(kw_only=True)

    @cached_property
    def rasters(self) -> Rasters:
        with needs_extra("raster", "Landscape.rasters"):
            from rasterio import Affine
        step = self._side / self._resolution
        west, north = _CENTRE + self._side * np.array([-0.5, 0.5])
        transform = Affine(step, 0, float(west), 0, -step, float(north))
        grid = Grid(self.area.crs, transform, (self._resolution, self._resolution))
        _, rows, columns = grid.cells_at(self.grid.get_coordinates().to_numpy(), self.grid.crs)
        soil = self.grid["soil"].map({name: code for code, name in _SOILS.items()})
        table = self.grid[self.features].assign(soil=soil)
        layers = np.full((table.shape[1], *grid.shape), np.nan)
        layers[:, rows, columns] = table.to_numpy(dtype=float).T
        source = ArraySource(grid, dict(enumerate(layers, 1)), "the landscape")
        classes = {"soil": _SOILS}
        bands: Any = [
            Band(source, number, name, layers.dtype, (np.nan,), classes=classes.get(name))
            for number, name in enumerate(table, 1)
        ]
        return Rasters(bands)

    def __repr__(self) -> str:
        return f"<Landscape: {len(self.grid):,} cells over {self.area.area.sum() / 1e6:,.0f} km²>"

    def sample(
        self,
        n: int,
        *,
        design: Literal["random", "clustered", "preferential"] = "random",
        n_clusters: int | None = None,
        random_state: Seed = 0,
    ) -> gpd.GeoDataFrame:
        """Draw `n` distinct rows of `grid`, keeping their index.

        Parameters
        ----------
        n : int
        design : str
            "random" gives every cell the same probability. "clustered" samples around `n_clusters`
            random centres, 12 by default. "preferential" favours low elevations, as many surveys
            do.
        n_clusters : int, optional
        random_state : int or NumPy generator, optional

        Returns
        -------
        GeoDataFrame
        """
        n = whole_number("n", n, 1, len(self.grid))
        one_of("design", design, ["random", "clustered", "preferential"])
        if design != "clustered":
            refuse_unused(f"with design={design!r}", n_clusters=n_clusters)
        rng = np.random.default_rng(resolve_seed(random_state))
        log_odds = np.zeros(len(self.grid))
        if design == "preferential":
            elevation = self.grid["elevation"].to_numpy()
            log_odds = -2 * elevation / elevation.std()
        elif design == "clustered":
            xy = self.grid.get_coordinates().to_numpy()
            n_centres = 12 if n_clusters is None else n_clusters
            n_centres = whole_number("n_clusters", n_centres, 1, len(xy))
            centres = NeighbourIndex(xy[rng.choice(len(xy), n_centres, replace=False)])
            distances = centres.nearest(NeighbourIndex(xy))[0]
            log_odds = -0.5 * (distances / (0.025 * np.ptp(xy[:, 0]))) ** 2
        # The highest Gumbel-perturbed keys are a weighted sample without replacement.
        keys = log_odds + rng.gumbel(size=len(log_odds))
        return self.grid.iloc[np.sort(np.argsort(-keys)[:n])].copy()


def make_landscape(
    *,
    size: Distance = "300 km",
    resolution: int = 200,
    patch_size: Distance | None = None,
    hidden: float = 0.35,
    noise: float = 0.1,
    random_state: Seed = 0,
) -> Landscape:
    """Simulate a spatially autocorrelated landscape, to compare estimates with the truth.

    Each response mixes a non-linear effect of the covariates, a smooth field that is unrelated to
    the covariates, and noise. A model can learn the hidden field only by memorising locations,
    which improves its score under random folds.

    Parameters
    ----------
    size : distance
        The side of the square around the study area; a number without a unit is in metres.
    resolution : int
        Cells along that side.
    patch_size : distance, optional
        The approximate correlation range of the hidden field; a fifth of `size` by default.
    hidden, noise : float
        The shares of the responses' variance that are hidden field and noise.
    random_state : int or NumPy generator, optional

    Returns
    -------
    Landscape

    See Also
    --------
    fetch_forested : Real forest plots.

    Examples
    --------
    >>> land = gs.datasets.make_landscape(random_state=1)
    >>> land.sample(50, design="clustered").shape
    (50, 9)
    """
    side = Unit().parse("size", size, positive=True)
    if not _MIN_SIZE <= side <= _MAX_SIZE:
        limits = " to ".join(map(Unit().show, (_MIN_SIZE, _MAX_SIZE)))
        raise ValueError(f"size must be from {limits}; got {size!r}.")
    cells = whole_number("resolution", resolution, 10, _MAX_RESOLUTION)
    patch = 0.2
    if patch_size is not None:
        patch = Unit().parse("patch_size", patch_size, positive=True) / side
    explained = 1 - fraction("hidden", hidden) - fraction("noise", noise)
    if explained < -1e-12:
        raise ValueError(f"hidden and noise can add up to 1 at most; got {hidden} and {noise}.")
    rng = np.random.default_rng(resolve_seed(random_state))
    area = _study_area(side, rng)
    steps = ((np.arange(cells) + 0.5) / cells - 0.5) * side
    x, y = (axis.ravel() for axis in np.meshgrid(steps + _CENTRE[0], steps + _CENTRE[1]))
    inside = shapely.contains_xy(area, x, y)

    def smooth(correlation_range: float) -> Array:
        return _standard(_smooth_noise(cells, correlation_range, rng).ravel()[inside])

    def response(effect: Array) -> Array:
        parts = _standard(effect), smooth(patch), rng.normal(size=len(effect))
        return np.sqrt([max(explained, 0), hidden, noise]) @ np.array(parts)

    height, wet, steep, ground = smooth(0.35), smooth(0.6), smooth(0.05), smooth(0.25)
    warm = _standard(smooth(0.9) - 0.7 * height)
    vigour = response(
        wet + np.tanh(1.5 * warm) - 0.4 * height**2 - 0.4 * steep + 0.5 * (ground > 0.5)
    )
    cover = response(wet + 0.8 * height - 0.3 * warm**2 + 0.4 * steep)
    columns = {
        "elevation": (900 + 220 * height).round(),
        "rainfall": (1100 + 230 * wet).round(),
        "temperature": (9 + 2.5 * warm).round(2),
        "slope": np.exp(2 + 0.45 * steep).round(1),
        "noise": rng.normal(size=len(height)).round(3),
        "soil": np.array(list(_SOILS.values()))[np.digitize(ground, [-0.5, 0.5])],
        "forest": np.where(cover > 0, "yes", "no"),
        "biomass": (200 + 40 * vigour).round(1),
    }
    grid = gpd.GeoDataFrame(columns, geometry=gpd.points_from_xy(x[inside], y[inside]), crs=_CRS)
    outline = gpd.GeoDataFrame(geometry=[area], crs=_CRS)
    return Landscape(grid, outline, list(columns)[:5], _side=side, _resolution=cells)


def _standard(values: Array) -> Array:
    return (values - values.mean()) / values.std()


def _smooth_noise(cells: int, correlation_range: float, rng: np.random.Generator) -> Array:
    """A Matérn field (smoothness 1.5) whose range is a fraction of the side."""
    padded = 2 * cells  # Keeps opposite edges from mirroring each other.
    frequency = np.hypot(*np.meshgrid(np.fft.rfftfreq(padded), np.fft.fftfreq(padded)))
    amplitude = (
        1 + (2 * np.pi * frequency * min(correlation_range, 100) * cells / 4.7) ** 2
    ) ** -1.25
    spectrum = np.fft.rfft2(rng.normal(size=(padded, padded))) * amplitude
    return np.fft.irfft2(spectrum)[:cells, :cells]


def _study_area(side: float, rng: np.random.Generator) -> shapely.Polygon:
    angles = np.linspace(0, 2 * np.pi, 120, endpoint=False)
    waves = np.arange(2, 8)[:, None]

    def ring(radius: float, centre: Array) -> Array:
        variation = (np.sin(waves * angles + rng.uniform(0, 7, waves.shape)) / waves).sum(axis=0)
        radii = radius * side * (1 + 0.15 * variation / np.abs(variation).max())
        directions = np.column_stack([np.cos(angles), np.sin(angles)])
        return (centre + radii[:, None] * directions).round(2)

    lake = _CENTRE + rng.uniform(-0.15, 0.15, 2) * side
    return shapely.Polygon(ring(0.43, _CENTRE), [ring(0.06, lake)])
