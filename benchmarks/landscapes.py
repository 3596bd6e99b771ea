"""Landscapes whose truth is known, the ways to sample them, and helpers to run a study."""

import argparse
import json
import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
from scipy.spatial import KDTree
from scipy.special import ndtri
from sklearn.cluster import KMeans
from tqdm import tqdm

import geosample as gs

SPREAD_DESIGNS = ["random", "clustered", "preferential", "one side"]
DESIGNS = [*SPREAD_DESIGNS, "repeated visits", "pixels in polygons"]
# In these two, the sample has a column that describes the design.
OPTIONS = {"stratified": {"sample_weight": "weight"}, "grouped pixels": {"group": "polygon"}}
PROBABILITY_DESIGNS = ["random", "stratified"]
SHAPES = ["log-normal", "zero-inflated", "heteroscedastic"]
SEPARABLE = "separable classes"
DOMAIN_POINTS = 3_000
_VISITS, _POLYGONS, _CENTRES = 4, 30, 12
_STRATA_QUANTILES = [0.5, 0.8, 0.95]
# Features that also serve as targets, each predicted from the landscape's other features.
_COLUMNS = {
    "amazon_biomass": ["rain", "soil_carbon"],
    "california_houses": ["median_income"],
    "ebergoetzen_sand": ["thermal"],
    "georgia_forest": ["elevation"],
    "minnesota_yield": ["elevation"],
    "mongon_ndvi": ["elevation"],
    "raleigh_landcover": ["nir"],
    "washington_forest": ["precip_annual", "canopy_cover"],
}


@dataclass(frozen=True)
class Landscape:
    """`places` have the features and a column named "target", of the given `kind`."""

    name: str
    places: gpd.GeoDataFrame
    features: list[str]
    has_classes: bool
    kind: str = "original"

    def other_targets(self) -> Iterator["Landscape"]:
        """The same places, with targets made from their own columns."""
        for column in _COLUMNS.get(self.name, []):
            places = self.places.assign(target=self.places[column].astype(float))
            features = [name for name in self.features if name != column]
            yield Landscape(self.name, places, features, False, "column")
        if self.has_classes:
            return
        target, rng = self.places["target"], np.random.default_rng(0)
        score, driver = (
            ndtri((values.rank() - 0.5) / len(values))
            for values in (target, self.places[self.features[0]])
        )
        noise = target.std() * np.exp(0.6 * driver - 0.7) * rng.normal(size=len(target))
        shapes = [np.exp(score), (target - target.quantile(0.75)).clip(0), target + noise]
        for kind, values in zip(SHAPES, shapes, strict=True):
            yield replace(self, places=self.places.assign(target=values), kind=kind)
        # Two or three uneven classes, in turn.
        cuts = target.quantile([0.7] if len(self.features) % 2 else [0.45, 0.85])
        classes = self.places.assign(target=np.digitize(target, cuts))
        yield replace(self, places=classes, has_classes=True, kind="cut into classes")

    def separable_targets(self) -> Iterator["Landscape"]:
        """Classes that the features almost determine, so that a map has few mistakes."""
        rng, table = np.random.default_rng(0), self.places[self.features].astype(float)
        table = table.loc[:, table.nunique() > 20]
        scaled = ((table - table.mean()) / table.std()).clip(-3, 3).to_numpy()
        noisy = scaled + rng.normal(0, 0.1, scaled.shape)
        mixture = noisy @ rng.normal(size=scaled.shape[1])
        for classes in (
            KMeans(4, n_init=1, random_state=0).fit_predict(noisy),
            np.digitize(noisy[:, 0], np.quantile(noisy[:, 0], [0.45, 0.85])),
            (mixture > np.quantile(mixture, 0.65)).astype(int),
        ):
            places = self.places.assign(target=classes)
            yield replace(self, places=places, has_classes=True, kind=SEPARABLE)

    def draw(self, design: str, n: int, seed: int) -> tuple[gpd.GeoDataFrame, gpd.GeoDataFrame]:
        """A sample of about `n` rows, and the places that it left out, in random order."""
        rng = np.random.default_rng(seed)
        if design == "stratified":
            rows, columns = self._strata(n, rng)
        elif "pixels" in design:
            rows, columns = self._patches(n // _POLYGONS, rng)
        else:
            rows, columns = self._rows(design, n, rng), {}
        sample = self.places.iloc[rows].reset_index(drop=True).assign(**columns)
        others = np.setdiff1d(np.arange(len(self.places)), rows)
        unsampled = self.places.iloc[rng.permutation(others)]
        if design == "repeated visits" and not self.has_classes:
            # The unsampled places get the same measurement noise, since any score includes it.
            return self._measured(sample, rng), self._measured(unsampled, rng)
        return sample, unsampled

    def _measured(self, rows: gpd.GeoDataFrame, rng: np.random.Generator) -> gpd.GeoDataFrame:
        target = self.places["target"]
        noisy = rows["target"] + rng.normal(0, 0.1 * target.std(), len(rows))
        return rows.assign(target=noisy.clip(target.min(), target.max()))

    def _rows(self, design: str, n: int, rng: np.random.Generator) -> np.ndarray:
        xy = self.places.get_coordinates().to_numpy()
        if design == "repeated visits":
            return rng.choice(len(xy), n // _VISITS, replace=False).repeat(_VISITS)
        log_odds = np.zeros(len(xy))
        if design == "clustered":
            radius = rng.uniform(0.04, 0.12) * np.sqrt(xy.var(axis=0).sum())
            log_odds = -0.5 * (KDTree(rng.choice(xy, _CENTRES)).query(xy)[0] / radius) ** 2
        elif design == "preferential":
            ranks = self.places[rng.choice(self.features)].rank().to_numpy()
            log_odds = rng.choice([-1, 1]) * rng.uniform(1.2, 2.2) * ranks / ranks.std()
        elif design == "one side":
            angle = rng.uniform(0, 2 * np.pi)
            along = xy @ [np.cos(angle), np.sin(angle)]
            log_odds = np.where(along < np.quantile(along, 0.4), 0, -np.inf)
        return np.argsort(-log_odds - rng.gumbel(size=len(xy)))[:n]

    def _strata(self, n: int, rng: np.random.Generator) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """Equally many places from each class or range of the target, up to a third of it."""
        target = self.places["target"]
        if not self.has_classes:
            target = np.digitize(target, target.quantile(_STRATA_QUANTILES), right=True)
        _, strata, sizes = np.unique(target, return_inverse=True, return_counts=True)
        taken = np.minimum(n // len(sizes), -(-sizes // 3))
        members = (np.flatnonzero(strata == stratum) for stratum in range(len(sizes)))
        drawn = [rng.choice(*both, replace=False) for both in zip(members, taken, strict=True)]
        rows = rng.permutation(np.concatenate(drawn))
        # The truth is measured on the unsampled places, so the weights represent those.
        weights = ((sizes - taken) / taken)[strata[rows]]
        return rows, {"weight": weights / weights.mean()}

    def _patches(
        self, size: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """The places nearest to each of some centres; for classes, those of the centre's class."""
        xy = self.places.get_coordinates().to_numpy()
        target, centres = self.places["target"].to_numpy(), rng.choice(len(xy), _POLYGONS)
        patches = [
            near[target[near] == target[near[0]]] if self.has_classes else near
            for near in KDTree(xy).query(xy[centres], 2 * size)[1]
        ]
        patches = [patch[:size] for patch in patches]
        rows, first = np.unique(np.concatenate(patches), return_index=True)
        return rows, {"polygon": np.repeat(range(_POLYGONS), list(map(len, patches)))[first]}


def real_landscapes(folder: Path) -> list[Landscape]:
    """index.json gives each one's crs, task and features; its Parquet file x, y and target too."""
    found = []
    for name, about in json.loads((folder / "index.json").read_text(encoding="utf-8")).items():
        table = pd.read_parquet(folder / f"{name}.parquet")
        has_classes = about["task"] == "classification"
        table["target"] = table["target"].astype(int if has_classes else float)
        points = gpd.points_from_xy(table["x"], table["y"], crs=about["crs"])
        places = gpd.GeoDataFrame(table, geometry=points)
        found.append(Landscape(name, places, about["features"], has_classes))
    return found


def simulated_landscapes() -> list[Landscape]:
    found = []
    for seed, (name, size) in enumerate([("fine", "15 km"), ("broad", "120 km")]):
        land = gs.datasets.make_landscape(resolution=130, patch_size=size, random_state=seed)
        for target in ["biomass", "forest"]:
            places = land.grid.assign(target=land.grid[target])
            found.append(Landscape(f"{name} {target}", places, land.features, target == "forest"))
    return found


def read_options(
    about: str, repeats: int = 0, **counts: int
) -> tuple[argparse.Namespace, list[Landscape]]:
    """`counts` are further options, with their default numbers of cases."""
    parser = argparse.ArgumentParser(description=about.splitlines()[0])
    folder = Path(os.environ.get("GEOSAMPLE_DATA", "."), "landscapes")
    parser.add_argument("--landscapes", type=Path, default=folder, help=real_landscapes.__doc__)
    parser.add_argument("--simulated", action="store_true", help="use simulated landscapes")
    parser.add_argument("--seed", type=int, default=700_000, help="the first case's seed")
    if repeats:
        parser.add_argument("--repeats", type=int, default=repeats, help="cases of each kind")
    for name, count in counts.items():
        parser.add_argument(f"--{name}", type=int, default=count, help="the number of cases")
    parser.add_argument("--csv", help="also write each case's results to this file")
    options = parser.parse_args()
    if options.simulated:
        return options, simulated_landscapes()
    if not (options.landscapes / "index.json").exists():
        parser.error(f"{options.landscapes} has no index.json. Set --landscapes, or --simulated.")
    lands = real_landscapes(options.landscapes)
    return options, lands + [other for land in lands for other in land.other_targets()]


def in_rounds(kinds: list[Any], count: int, first_seed: int) -> list[tuple[int, Any]]:
    """`count` cases with their seeds. Each round has every kind once, in random order."""
    if not kinds:
        return []
    rng = np.random.default_rng(first_seed)
    order = [at for _ in range(0, count, len(kinds)) for at in rng.permutation(len(kinds))]
    return list(enumerate((kinds[at] for at in order[:count]), first_seed))


def run_study(
    cases: list[tuple[int, Any]], run: Callable[..., Iterable[dict[str, Any]]], csv: str | None
) -> pd.DataFrame:
    """The rows of `run(seed, *case)` for all cases. Cases already in `csv` are read from it."""
    parts = [pd.read_csv(csv)] if csv and Path(csv).exists() else []
    done = set(parts[0]["seed"]) if parts else set()
    for seed, case in tqdm([item for item in cases if item[0] not in done], disable=None):
        try:
            parts.append(pd.DataFrame(run(seed, *case)).assign(seed=seed))
        except gs.FoldError as error:
            print(f"Skipping the case with seed {seed}: {error}\n")
            continue
        if csv:
            parts[-1].to_csv(csv, mode="a", header=len(parts) == 1, index=False)
    rows = pd.concat(parts, ignore_index=True)
    return rows[rows["seed"].isin(dict(cases))]


def print_table(title: str, rows: dict[str, dict[str, str]]) -> None:
    header = [title, *next(iter(rows.values()))]
    lines = [header, ["---"] + ["---:"] * (len(header) - 1)]
    lines += [[str(name), *cells.values()] for name, cells in rows.items()]
    print("\n".join(f"| {' | '.join(line)} |" for line in lines), end="\n\n")
