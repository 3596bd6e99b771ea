"""How near `Map.aggregate` comes to the true means and class areas of twelve zones.

Each landscape is cut into the Voronoi cells of twelve k-means centres. The factors that widen the
intervals are refitted here with each landscape left out.
"""

from collections.abc import Iterator

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from accuracy import MODELS, make_model
from landscapes import DESIGNS, OPTIONS, Landscape, print_table, read_options
from sklearn.cluster import KMeans
from tqdm import tqdm

import geosample as gs
from geosample.mapping.zones.estimates import WIDENING

_ZONES, _PLACES, _LEVEL = 12, 4_000, 0.9
_SIZES = [150, 200, 300, 400]
_CLASS_REPEATS = 4
_FACTORS = np.arange(0.9, 1.61, 0.05)


def zones_of(land: Landscape) -> gpd.GeoDataFrame:
    xy = land.places.get_coordinates().to_numpy()
    centres = KMeans(_ZONES, n_init=1, random_state=0).fit(xy[::5]).cluster_centers_
    extent = shapely.box(*land.places.total_bounds).buffer(1)
    cells = shapely.voronoi_polygons(shapely.multipoints(centres), extend_to=extent)
    return gpd.GeoDataFrame(geometry=shapely.get_parts(cells), crs=land.places.crs)


def run_case(land: Landscape, design: str, seed: int, n_places: int) -> Iterator[pd.DataFrame]:
    """For the zones and the whole map: class shares, or means in standard deviations."""
    sample, places = land.draw(design, _SIZES[seed % len(_SIZES)], seed)
    places, model = places.head(n_places), make_model(MODELS[seed % len(MODELS)], land.has_classes)
    layers = ["prediction", *(["expected_error"] if land.has_classes else ["lower", "upper"])]
    options = {"features": land.features, "layers": layers, **OPTIONS.get(design, {})}
    mapped = gs.predict_map(model, sample, places, target="target", random_state=seed, **options)
    for extent, zones in {"zones": zones_of(land), "whole map": None}.items():
        table = mapped.aggregate(zones, level=_LEVEL).summary().drop(columns="area_km2")
        zone = pd.Series("whole map", places.index)
        if zones is not None:
            zone = places.sjoin(zones).groupby(level=0)["index_right"].first()
        if land.has_classes:
            truth = places.groupby([zone, "target"]).size().rename_axis(table.index.names)
            table["truth"] = truth.reindex(table.index, fill_value=0)
            table = table.div(zone.value_counts().rename_axis("zone"), axis=0, level=0)
        else:
            known = {"truth": places["target"], "lower": mapped["lower"], "upper": mapped["upper"]}
            table = table.join(pd.DataFrame(known).groupby(zone).mean()) / places["target"].std()
        yield table.dropna().assign(extent=extent, case=seed)


def interval_score(low: pd.Series, high: pd.Series, truth: pd.Series) -> float:
    misses = (low - truth).clip(0) + (truth - high).clip(0)
    return float((high - low + 2 / (1 - _LEVEL) * misses).mean())


def widened(rows: pd.DataFrame, factor: float) -> pd.DataFrame:
    """With another factor. Ends that the package cut at a bound stay there."""
    ratio = factor / WIDENING[rows["task"].iloc[0]]
    ends = {
        end: rows["estimate"] + (rows[end] - rows["estimate"]) * ratio for end in ("low", "high")
    }
    is_cut = {end: rows[end].isin([0, 1]) for end in ends}
    return rows.assign(**{end: ends[end].mask(is_cut[end], rows[end]) for end in ends})


def coverage(rows: pd.DataFrame) -> float:
    return float(
        rows["truth"].between(rows["low"], rows["high"]).groupby(rows["case"]).mean().mean()
    )


def with_each_landscape_left_out(rows: pd.DataFrame) -> pd.DataFrame:
    parts, chosen = [], {}
    for name, own in rows.groupby("landscape"):
        others = rows[(rows["landscape"] != name) & (rows["extent"] == "zones")]
        chosen[name] = min(_FACTORS, key=lambda f: abs(coverage(widened(others, f)) - _LEVEL))
        parts.append(widened(own, chosen[name]))
    least, most = min(chosen.values()), max(chosen.values())
    print(f"Factors from the other landscapes: {least:.2f} to {most:.2f}\n")
    return pd.concat(parts)


def judged(rows: pd.DataFrame) -> dict[str, str]:
    errors = rows[["estimate", "mapped"]].sub(rows["truth"], axis=0).abs()
    errors = errors.groupby(rows["case"]).mean().mean()
    cells = {"cases": str(rows["case"].nunique()), "coverage": f"{coverage(rows):.0%}"}
    cells["error, against mapped"] = f"{errors['estimate'] / errors['mapped']:.2f}"
    if rows["lower"].notna().all():
        ours, bounds = (
            interval_score(rows[a], rows[b], rows["truth"])
            for a, b in [("low", "high"), ("lower", "upper")]
        )
        cells["interval score, against averaged bounds"] = f"{ours / bounds:.2f}"
    return cells


def main() -> None:
    options, lands = read_options(__doc__, repeats=1)
    lands = [land for land in lands if land.kind in ("original", "log-normal", "cut into classes")]
    cases = [(land, design) for land in lands for design in [*DESIGNS, *OPTIONS]] * options.repeats
    tables = []
    for seed, (land, design) in enumerate(tqdm(cases, disable=None), options.seed):
        about = {"landscape": land.name, "design": design, "target": land.kind}
        about["task"] = "classes" if land.has_classes else "numbers"
        tables += [table.assign(**about) for table in run_case(land, design, seed, _PLACES)]
    rows = pd.concat(tables, ignore_index=True)
    if options.csv:
        rows.to_csv(options.csv, index=False)
    for task, own in rows.groupby("task"):
        shipped = coverage(own[own["extent"] == "zones"])
        print(f"Coverage of zones with the package's factor {WIDENING[task]}: {shipped:.0%}\n")
        own = with_each_landscape_left_out(own)
        print_table(task, {extent: judged(part) for extent, part in own.groupby("extent")})
        for extent, by in [
            ("zones", "design"),
            ("zones", "target"),
            ("zones", "landscape"),
            ("whole map", "design"),
        ]:
            parts = own[own["extent"] == extent].groupby(by)
            print_table(f"{task}, {extent}, by {by}", {name: judged(part) for name, part in parts})
    print_class_areas(lands, options.seed + len(cases))


def print_class_areas(lands: list[Landscape], first_seed: int) -> None:
    """More random samples, on all places, so that a zone's truth has little noise of its own."""
    cases = [land for land in lands if land.has_classes] * _CLASS_REPEATS
    seeds = enumerate(cases, first_seed)
    tables = [t for seed, land in seeds for t in run_case(land, "random", seed, len(land.places))]
    parts = pd.concat(tables, ignore_index=True).assign(lower=np.nan).groupby("extent")
    print_table("classes, random, all places", {name: judged(part) for name, part in parts})


if __name__ == "__main__":
    main()
