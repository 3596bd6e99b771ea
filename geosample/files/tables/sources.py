"""Loading the tables in a plain file, a compressed file, an archive or a workbook as text."""

import bz2
import gzip
import io
import lzma
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePath
from tempfile import TemporaryDirectory
from typing import Any

import pyogrio

from geosample.core.errors import argument

_TEXT = {".csv", ".tsv", ".tab", ".txt", ".dat"}
_WORKBOOKS = {".xlsx", ".xlsm", ".ods"}
_GIS = {".shp", ".gpkg", ".geojson", ".kml", ".gml", ".fgb", ".gdbtable", ".map", ".mif"}
_COMPRESSED: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
# These are configuration options because GDAL does not apply open options to every sheet.
_CELLS_AS_TEXT = {
    f"OGR_{driver}_{option}": value
    for driver in ("XLSX", "ODS")
    for option, value in (("HEADERS", "DISABLE"), ("FIELD_TYPES", "STRING"))
}


@dataclass(frozen=True)
class TableSource:
    layer: str | None  # The sheet or archive member.
    name: str
    load: Callable[[], bytes]  # As UTF-8, with "\n" for line ends.
    unit: str = "line"


def table_sources(path: Path, encoding: str | None = None) -> list[TableSource]:
    """The tables in a file. A GIS file has none."""
    if not path.exists():
        raise FileNotFoundError(f"There is no file {path}.")
    suffix = _suffix(path)
    if suffix in _WORKBOOKS:
        return _sheets(path.read_bytes(), suffix, str(path))
    if suffix in _TEXT or (suffix in _COMPRESSED and _suffix(path.stem) in {*_TEXT, ""}):
        opener = partial(_COMPRESSED.get(suffix, open), path, "rb")
        return [TableSource(None, str(path), partial(_text, opener, str(path), encoding))]
    members = _members(path) if suffix == ".zip" else []
    if _gis_files(members):
        return []
    if {"meta.xml", "occurrence.txt"} <= set(members):  # A Darwin Core archive, as from GBIF.
        members = ["occurrence.txt"]
    sources = []
    for member in members:
        name = f"{member} in {path}"
        if _suffix(member) in _TEXT:
            opener = partial(_unzipped, path, member)
            sources.append(TableSource(member, name, partial(_text, opener, name, encoding)))
        elif _suffix(member) in _WORKBOOKS:
            sources += _sheets(_unzipped(path, member).read(), _suffix(member), name)
    return sources


def has_rows(path: Path) -> bool:
    """Whether the file is a table or a vector file, rather than a raster."""
    if _suffix(path) == ".zip" and path.exists():
        return bool(_gis_files(_members(path)))
    others = {".gdb", ".json", ".kmz", ".parquet", ".geoparquet"}
    return _suffix(path) in {*_TEXT, *_WORKBOOKS, *_GIS, *others}


def gis_address(path: Path) -> str:
    """The path for GDAL to open. For an archive with one GIS file, it points to that file."""
    members = _members(path) if _suffix(path) in (".zip", ".kmz") else []
    found = _gis_files(members)
    return f"/vsizip/{{{path.resolve()}}}/{found[0]}" if len(found) == 1 else str(path)


def _gis_files(members: list[str]) -> list[str]:
    return [member for member in members if _suffix(member) in _GIS]


def _suffix(name: str | Path) -> str:
    return PurePath(name).suffix.lower()


def _members(path: Path) -> list[str]:
    if not zipfile.is_zipfile(path):
        raise ValueError(f"{path} is not a zip archive, or is truncated.")
    with zipfile.ZipFile(path) as archive:
        return [name for name in archive.namelist() if not PurePath(name).name.startswith("._")]


def _unzipped(path: Path, member: str) -> io.BytesIO:
    with zipfile.ZipFile(path) as archive:
        return io.BytesIO(archive.read(member))


def _text(opener: Callable[[], Any], name: str, encoding: str | None) -> bytes:
    with opener() as file:
        content = file.read()
    try:
        if encoding or not content.isascii():  # ASCII is already valid UTF-8.
            content = content.decode(encoding or "utf-8").removeprefix("\ufeff").encode()
    except UnicodeError as error:
        raise UnicodeError(
            f"{name} is not {encoding or 'utf-8'} text ({error}). Save it as CSV UTF-8, or give "
            f"its encoding, such as {argument('encoding', 'cp1252')}, or utf-16 for Unicode text."
        ) from None
    return content.replace(b"\r\n", b"\n").replace(b"\r", b"\n")


@contextmanager
def _workbook(content: bytes, suffix: str) -> Iterator[Path]:
    """A temporary copy, because GDAL cannot open a workbook inside an archive."""
    before = {option: pyogrio.get_gdal_config_option(option) for option in _CELLS_AS_TEXT}
    with TemporaryDirectory() as folder:
        path = Path(folder, f"workbook{suffix}")
        path.write_bytes(content)
        pyogrio.set_gdal_config_options(_CELLS_AS_TEXT)
        try:
            yield path
        finally:
            pyogrio.set_gdal_config_options(before)


def _sheets(content: bytes, suffix: str, name: str) -> list[TableSource]:
    with _workbook(content, suffix) as path:
        try:
            sheets = pyogrio.list_layers(path)[:, 0]
        except pyogrio.errors.DataSourceError:
            raise ValueError(f"{name} is not a workbook, or is damaged or encrypted.") from None
    load = partial(_sheet, content, suffix)
    return [TableSource(s, f"sheet {s!r} of {name}", partial(load, s), "sheet row") for s in sheets]


def _sheet(content: bytes, suffix: str, sheet: str) -> bytes:
    """The sheet as CSV. Blank rows are kept, so that line numbers equal row numbers."""
    with _workbook(content, suffix) as path:
        cells = pyogrio.read_dataframe(path, layer=sheet, fid_as_index=True)
    if cells.empty:
        return b""
    cells = cells.reindex(range(1, cells.index.max() + 1)).astype("string")
    cells = cells.replace(r"[\r\n]+", " ", regex=True)
    return cells.to_csv(header=False, index=False, lineterminator="\n").encode()
