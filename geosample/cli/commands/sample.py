"""The `geosample sample` command."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

import geopandas as gpd
import pandas as pd

import geosample as gs
from geosample.cli import sample_files
from geosample.cli.outputs import command_outputs
from geosample.cli.reading import read_second_file
from geosample.core.arguments import refuse_unused
from geosample.core.errors import count
from geosample.files.tables.names import find_column
from geosample.files.tables.sources import has_rows
from geosample.space.coordinates import matching_names
from geosample.survey.description import HECTARES, area_text
from geosample.survey.raster_candidates import map_band

SUMMARY = "Draw a probability sample of a map, to label and then pass to 'assess'."
USAGE = "MAP (-n N | --margin MARGIN) -o FILE"
EXAMPLE = "landcover.tif -n 300 -o points.gpkg"


def add_arguments(parser: ArgumentParser) -> None:
    add, size = parser.add_argument, parser.add_mutually_exclusive_group(required=True).add_argument
    add("input", type=Path, metavar="MAP", help="a raster, a folder of rasters, polygons or points")
    size("-n", "--n", type=int, help="the number of points")
    size("--margin", type=float, help="half the 95%% interval wanted for the accuracy or the mean")
    add("-o", "--out", type=Path, required=True, metavar="FILE", help="a .gpkg, .csv or .kml file")
    add("--mapped", "--band", metavar="NAME", help="the band or column that is the map")
    add("--categorical", action="store_true", help="the map has class codes, even if over 20")
    add("--within", type=Path, metavar="FILE", help="sample only inside these polygons")
    add("--within-layer", metavar="NAME", help="the layer of that file")
    add("--min-per-class", type=int, metavar="N", help="the fewest points in a mapped class")
    add("--seed", type=int, metavar="N", help="the random seed, to draw the same sample again")
    add("--crs", help="the CRS of a MAP that has none")
    add("--nodata", type=float, metavar="VALUE", help="a value that marks missing cells")
    add("--layer", metavar="NAME", help="the layer to read from a file of polygons or points")


def run(arguments: Namespace) -> None:
    domain, mapped = (_read_rows if has_rows(arguments.input) else _open_rasters)(arguments)
    rasters, within = domain if isinstance(domain, gs.Rasters) else None, arguments.within
    with command_outputs(arguments, rasters, [within] if within else []) as outputs:
        sample_files.check_path(arguments.out, arguments.overwrite)
        sample = gs.design_sample(
            domain,
            arguments.n,
            margin=arguments.margin,
            mapped=mapped,
            within=within and read_second_file(within, arguments.within_layer, "--within-layer"),
            min_per_class=arguments.min_per_class,
            random_state=arguments.seed,
        )
        sample_files.write_sample(sample, arguments.out, arguments.overwrite)
        outputs.paths.append(arguments.out)
        print(f"Probability sample of {count(len(sample), 'point')} (seed {arguments.seed})")
        print(_strata(sample).to_string(float_format=area_text))
        is_kml = arguments.out.suffix.lower() == ".kml"
        place = "each point's description" if is_kml else f"the column {sample_files.OBSERVED!r}"
        print(f"Enter the observations in {place}, and then run 'geosample assess'.")


def _open_rasters(arguments: Namespace) -> tuple[gs.Rasters, str | None]:
    refuse_unused("to rasters", layer=arguments.layer)
    rasters = gs.Rasters(arguments.input, crs=arguments.crs, nodata=arguments.nodata)
    name = arguments.mapped and (matching_names(rasters.names, arguments.mapped) or [None])[0]
    band = map_band(rasters, name or arguments.mapped)
    if arguments.categorical:
        if band is None:
            raise ValueError("--categorical needs the band that is the map. Name it with --band.")
        rasters = gs.Rasters(rasters, categorical=band.name)
    return rasters, band.name if band else None


def _read_rows(arguments: Namespace) -> tuple[gpd.GeoDataFrame, str | None]:
    refuse_unused("to polygons or points", nodata=arguments.nodata)
    if arguments.categorical and not arguments.mapped:
        raise ValueError("--categorical needs the column that is the map. Name it with --mapped.")
    classes = [arguments.mapped] if arguments.categorical else []
    rows = gs.read_points(
        arguments.input, crs=arguments.crs, layer=arguments.layer, categorical=classes
    )
    return rows, arguments.mapped and str(find_column(rows, arguments.mapped, "--mapped"))


def _strata(sample: gpd.GeoDataFrame) -> pd.DataFrame:
    factor = HECTARES.get(sample["area_unit"].iloc[0])
    areas = sample.groupby("stratum")["area"]
    heading = "area (ha)" if factor else "points in MAP"
    table = pd.DataFrame({heading: areas.sum() * (factor or 1.0), "points": areas.size()})
    return table.rename_axis(index=None, columns="stratum")
