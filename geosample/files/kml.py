"""Points with data fields in KML. GDAL's KML driver reads no data fields unless it has libkml."""

import html
import re
import zipfile
from pathlib import Path
from xml.etree import ElementTree

import geopandas as gpd
import pandas as pd
import shapely

from geosample.files.xml_templates import render

SUFFIXES = (".kml", ".kmz")
_HTML_TAG = re.compile(r"</?[a-zA-Z][^>]*>")


def points_as_kml(points: gpd.GeoDataFrame, name_field: str, title: str) -> str:
    """A placemark for each point. Its balloon shows the name and description, but no fields."""
    places = points.geometry.to_crs(4326)
    fields = points.drop(columns=points.geometry.name).astype("string").fillna("")
    placemarks = zip(fields[name_field], places.x, places.y, fields.to_dict("records"), strict=True)
    return render("points.kml", title=title, placemarks=placemarks)


def read_placemarks(path: Path) -> gpd.GeoDataFrame:
    """The name, description and data fields of the placemarks in all folders, as text."""
    try:
        placemarks = ElementTree.fromstring(_document(path)).findall(".//{*}Placemark")
    except (ElementTree.ParseError, zipfile.BadZipFile) as error:
        raise ValueError(f"{path} is not a KML file, or is damaged: {error}.") from None
    if not placemarks:
        raise ValueError(f"{path} has no placemarks.")
    index = pd.RangeIndex(1, len(placemarks) + 1, name="placemark")
    table = pd.DataFrame(map(_fields, placemarks), index, dtype="string")
    return gpd.GeoDataFrame(table, geometry=list(map(_point, placemarks)), crs=4326)


def _document(path: Path) -> bytes:
    if path.suffix.lower() == ".kml":
        return path.read_bytes()
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if name.lower().endswith(".kml")]
        return archive.read(names[0]) if names else b""


def _fields(placemark: ElementTree.Element) -> dict[str | None, str | None]:
    fields: dict[str | None, str | None] = {"name": placemark.findtext("{*}name")}
    fields |= {d.get("name"): d.findtext("{*}value") for d in placemark.iterfind(".//{*}Data")}
    fields |= {d.get("name"): d.text for d in placemark.iterfind(".//{*}SimpleData")}
    if description := placemark.findtext("{*}description"):  # Google Earth stores it as HTML.
        fields["description"] = html.unescape(_HTML_TAG.sub(" ", description)).strip()
    return fields


def _point(placemark: ElementTree.Element) -> shapely.Point | None:
    coordinates = placemark.findtext(".//{*}Point/{*}coordinates")
    return shapely.Point(*map(float, coordinates.split(",")[:2])) if coordinates else None
