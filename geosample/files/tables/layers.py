"""Reading a layer of a GIS file."""

from pathlib import Path

import geopandas as gpd
import pandas as pd

from geosample.core import numerals
from geosample.core.arguments import refuse_unused
from geosample.core.errors import argument, listing, needs_extra
from geosample.files.tables.column_types import convert_text
from geosample.files.tables.sources import gis_address
from geosample.files.vector_paths import readable_path


def read_layer(path: Path, layer: str | None) -> pd.DataFrame:
    if path.suffix.lower() in (".parquet", ".geoparquet"):
        refuse_unused("to GeoParquet", layer=layer)
        with needs_extra("parquet", "GeoParquet"):
            from pyarrow import parquet
        is_plain = path.is_file() and b"geo" not in (parquet.read_schema(path).metadata or {})
        return pd.read_parquet(path) if is_plain else gpd.read_parquet(path)
    with readable_path(path) as readable:
        return _gis_layer(path, gis_address(readable), layer)


def _gis_layer(path: Path, address: str, layer: str | None) -> pd.DataFrame:
    layers = gpd.list_layers(address)
    if layers["geometry_type"].notna().any():
        layers = layers.dropna()
    names = layers["name"].tolist()
    is_kml = address.lower().endswith((".kml", ".kmz"))
    if is_kml and names and (layer is None or layer in names):
        return _placemarks(address, names, layer)
    if layer not in names and (layer is not None or len(names) != 1):
        lacking = "" if layer is None else f", but none named {layer!r}"
        raise ValueError(
            f"{path} has the layers {listing(names, 20)}{lacking}. "
            f"Choose one with {argument('layer')}."
        )
    return gpd.read_file(address, layer=layer or names[0])


def _placemarks(address: str, names: list[str], layer: str | None) -> pd.DataFrame:
    """Join the folders of a KML file into one table, and convert its values from text."""
    positions = [at for at, name in enumerate(names) if layer in (None, name)]
    folders = {at: gpd.read_file(address, layer=at) for at in positions}
    folders = {at: rows for at, rows in folders.items() if len(rows)} or folders
    table = pd.concat([rows.dropna(axis=1, how="all") for rows in folders.values()])
    table = table.reset_index(drop=True)
    for name in [name for name in table if pd.api.types.infer_dtype(table[name]) == "string"]:
        table[name] = convert_text(numerals.tidy(table[name]))
    if len(folders) > 1:
        column = "kml_folder" if "folder" in map(str.lower, table) else "folder"
        table[column] = [names[at] for at, rows in folders.items() for _ in range(len(rows))]
    return table
