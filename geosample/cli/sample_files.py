"""Writing a sample for people to label, as a GeoPackage, a CSV file or a KML file."""

from pathlib import Path

import geopandas as gpd
import pandas as pd

from geosample.core.errors import listing
from geosample.core.numerals import tidy
from geosample.files import geopackage, kml, layers
from geosample.files.atomic import check_replaceable, replacing
from geosample.files.spreadsheets import write_csv
from geosample.files.styles import Checklist
from geosample.files.tables.attributes import read_attributes
from geosample.files.tables.names import matching_columns

OBSERVED = "observed"
_LAYER = "sample"
_COORDINATES = ("lon", "lat", "x", "y")
_ONLY_FOR_NUMBERS = ("map_value", "map_mean")


def check_path(path: Path, overwrite: bool) -> None:
    if path.suffix.lower() == ".gpkg":
        geopackage.check_writable(path, _LAYER, [_LAYER], overwrite)
    elif path.suffix.lower() in (".csv", ".kml"):
        check_replaceable(path, overwrite)
    else:
        raise ValueError(f"{path.name} must end in .gpkg, .csv or .kml.")


def write_sample(sample: gpd.GeoDataFrame, path: Path, overwrite: bool) -> None:
    """Write the points with an empty column for the observations."""
    reserved = ("name", "description") if path.suffix.lower() == ".kml" else _COORDINATES
    taken = matching_columns(sample, [OBSERVED, *reserved])
    sample = sample.rename(columns={name: f"{name}_domain" for name in taken})
    sample.insert(1, OBSERVED, pd.Series(index=sample.index, dtype="string").array)
    table = pd.DataFrame(sample.drop(columns=sample.geometry.name))
    if path.exists():
        _refuse_labelled(path, list(table))
    if path.suffix.lower() == ".gpkg":
        layer = layers.layer(table, sample.geometry.array, sample.crs)
        styles = {_LAYER: Checklist(OBSERVED, "point")}
        geopackage.write(path, _LAYER, {_LAYER: layer}, {}, overwrite, styles)
    elif path.suffix.lower() == ".csv":
        points, degrees = sample.geometry, sample.geometry.to_crs(4326)
        coordinates = zip(_COORDINATES, [degrees.x, degrees.y, points.x, points.y], strict=True)
        for position, (name, values) in enumerate(coordinates, 2):
            table.insert(position, name, values.to_numpy().round(8))
        write_csv(table, path, overwrite)
    else:
        with replacing(path, overwrite) as draft:
            draft.write_text(kml.points_as_kml(sample, "point", path.stem), encoding="utf-8")


def _refuse_labelled(path: Path, columns: list[str]) -> None:
    """Fieldwork cannot be repeated, so even --overwrite replaces only an unlabelled sample."""
    is_geopackage = path.suffix.lower() == ".gpkg"
    if is_geopackage and geopackage.read_contents(path, _LAYER) is None:
        return  # The sample becomes one more layer.
    fix = "so --overwrite does not replace it. Choose another name, or delete the file yourself"
    try:
        old = read_attributes(path, [OBSERVED], layer=_LAYER if is_geopackage else None)
    except ValueError:
        raise FileExistsError(f"{path} is not an unlabelled sample, {fix}.") from None
    if "name" in old and "point" in old and old["name"].equals(old["point"]):
        old = old.drop(columns="name")  # Placemarks that nobody has renamed.
    generated = {*columns, *_COORDINATES, *_ONLY_FOR_NUMBERS, "geometry"} - {OBSERVED}
    if filled := [name for name in old if name not in generated and tidy(old[name]).notna().any()]:
        raise FileExistsError(f"{path} may have observations in {listing(filled)}, {fix}.")
