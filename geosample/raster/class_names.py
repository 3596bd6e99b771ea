"""Reading a band's class names from tags, category names and attribute tables."""

import re
from collections.abc import Hashable, Mapping
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import pandas as pd
import pyogrio
from pyogrio.errors import DataSourceError

from geosample.files.vector_paths import readable_path
from geosample.raster.sources import load_rasterio

# GDAL's codes for the usage and the type of a column in an attribute table.
_USED = _GENERIC, _NAME, _MIN, _MAX, _VALUE = tuple("02345")
_TEXT = "2"
_CODE_COLUMN = re.compile(r"value|code|^dn$|^class|^id$|_id$", re.I)
_NAME_COLUMN = re.compile(r"name|class|label|categor|desc", re.I)
_NO_CODE_COLUMN = re.compile(
    r"count|hist|area|^(o|f|object)id|^(r|g|b|red|green|blue|alpha|opacity)$", re.I
)
_COLOUR_COLUMN = re.compile(r"colou?r|hex|rgb", re.I)


def tagged_classes(tags: Mapping[Any, Any], *, is_map: bool) -> dict[int, Hashable] | None:
    """Class names from tags such as CLASS_3=loam. Maps from version 0.2 have no CLASS_TYPE."""
    found = ((re.fullmatch(r"CLASS_(-?\d+)", str(key)), name) for key, name in tags.items())
    names = dict(sorted((int(code[1]), str(name)) for code, name in found if code))
    is_whole = all(re.fullmatch(r"(0|-?[1-9]\d*)(\.0)?", name) for name in names.values())
    if is_whole and tags.get("CLASS_TYPE", "number" if is_map else "text") == "number":
        return {code: int(name.removesuffix(".0")) for code, name in names.items()} or None
    return dict(names) or None


def as_vrt(dataset: Any) -> str:
    rasterio = load_rasterio()
    with rasterio.MemoryFile(ext=".vrt") as memory:
        rasterio.shutil.copy(dataset, memory.name, driver="VRT")
        return memory.read().decode()


def listed_classes(dataset: Any) -> dict[int, dict[int, Hashable]]:
    """Class names by band, from GDAL's category names and attribute tables.

    rasterio has no interface for either, so they are read from a VRT copy of the dataset.
    """
    listed: dict[int, dict[int, Hashable]] = {}
    tables = {}
    if dataset.driver == "GTiff":
        tables = _embedded_tables(dataset)
    if dataset.driver != "GTiff" or len(dataset.files) != 1:
        for band in ElementTree.fromstring(as_vrt(dataset)).findall("VRTRasterBand"):
            number, categories = int(band.attrib["band"]), band.iterfind("CategoryNames/Category")
            listed[number] = dict(enumerate(entry.text for entry in categories))
            if (table := band.find("GDALRasterAttributeTable")) is not None:
                tables[number] = table
    listed |= {number: names for number, table in tables.items() if (names := _from_xml(table))}
    if dataset.count == 1 and dataset.files and not listed.get(1):
        listed[1] = _from_esri_table(dataset.files[0])
    return {
        number: {
            c: name for c, name in names.items() if name and c != dataset.nodatavals[number - 1]
        }
        for number, names in listed.items()
    }


def _embedded_tables(dataset: Any) -> dict[int, ElementTree.Element]:
    """GDAL 3.12 keeps tables inside the TIFF. Earlier versions give only the tag's text."""
    text = dataset.get_tag_item("TIFFTAG_GDAL_METADATA", "_DEBUG_") or ""
    if "GDALRasterAttributeTable" not in text:
        return {}
    return {
        int(item.get("sample", 0)) + 1: table
        for item in ElementTree.fromstring(text)
        for table in item.iter("GDALRasterAttributeTable")
    }


def _from_xml(table: ElementTree.Element) -> dict[int, Hashable]:
    fields = table.findall("FieldDefn")
    rows = [[cell.text or "" for cell in row] for row in table.iter("Row")]
    names = [field.findtext("Name", "") for field in fields]
    values = pd.DataFrame(rows, columns=range(len(fields)))
    uses = [field.findtext("Usage") for field in fields]
    text = [
        at for at, f in enumerate(fields) if f.findtext("Type") == _TEXT and uses[at] == _GENERIC
    ]
    if _NAME in uses:
        text = [uses.index(_NAME)]
    if (
        _MIN in uses
        and _MAX in uses
        and not values[uses.index(_MIN)].equals(values[uses.index(_MAX)])
    ):
        return {}  # The rows name ranges of a continuous variable, not classes.
    values = values.drop(columns=[at for at, use in enumerate(uses) if use not in _USED])
    declared = [at for at, use in enumerate(uses) if use in (_VALUE, _MIN)]
    if "Row0Min" in table.attrib and not declared:
        if float(table.get("BinSize", 1)) != 1:
            return {}
        values.index += round(float(table.attrib["Row0Min"]) + 0.25)  # Bins may start at -0.5.
        return _from_columns(values, names, None, text)
    return _from_columns(values, names, declared, text)


def _from_esri_table(file: str) -> dict[int, Hashable]:
    """ArcGIS stores the table in a separate file, which GDAL reads only from version 3.11."""
    table = Path(f"{file}.vat.dbf")
    if table.is_file():
        with readable_path(table) as readable:
            values = pyogrio.read_dataframe(readable)
    elif file.startswith("/vsizip/"):
        try:
            values = pyogrio.read_dataframe(f"{file}.vat.dbf")
        except DataSourceError:
            return {}
    else:
        return {}
    text = [at for at, kind in enumerate(values.dtypes) if kind.kind == "O"]
    return _from_columns(values.set_axis(range(values.shape[1]), axis=1), list(values), [], text)


def _from_columns(
    values: pd.DataFrame, names: list[str], declared: list[int] | None, text: list[int]
) -> dict[int, Hashable]:
    """Choose the columns of codes and of names in an attribute table.

    `declared` lists the columns declared as codes, or is None if the row numbers are the codes.
    `text` lists the columns that may contain names.
    """
    numbers = values.apply(pd.to_numeric, errors="coerce")
    whole = [at for at, column in numbers.items() if column.is_unique and (column % 1 == 0).all()]
    likely = [at for at in whole if not _NO_CODE_COLUMN.search(names[at])]
    likely.sort(key=lambda at: (names[at].lower() != "value", not _CODE_COLUMN.search(names[at])))
    code_columns = [] if declared is None else declared or likely
    text = [
        at for at in text if at not in code_columns[:1] and not _COLOUR_COLUMN.search(names[at])
    ]
    if not text:
        return {}
    labels = values[min(text, key=lambda at: not _NAME_COLUMN.search(names[at]))].fillna("")
    codes = numbers[code_columns[0]] if code_columns else values.index
    return {int(c): label.strip() for c, label in zip(codes, labels, strict=True) if c % 1 == 0}
