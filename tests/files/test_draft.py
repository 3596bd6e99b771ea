import sqlite3
from contextlib import closing
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import pyogrio
import pytest
import shapely

import geosample as gs
from geosample.files import draft, layers


def rows(n, radius=0):
    rng = np.random.default_rng(n)
    points = gpd.points_from_xy(*rng.uniform([4e5, 5e6], [6e5, 5.2e6], (n, 2)).T, crs=32633)
    values = np.where(rng.random(n) < 0.2, np.nan, rng.random(n))
    table = {"value": values, "flag": values > 0.5, "name": rng.choice(["å", "b", None], n)}
    table["count"] = pd.Series(values * 9).round().astype("Int64")
    return gpd.GeoDataFrame(table, geometry=points.buffer(radius, 1) if radius else points)


def declared(path):
    with closing(sqlite3.connect(path)) as db:
        queries = ["SELECT name, sql FROM sqlite_master", "SELECT * FROM gpkg_extensions"]
        return [set(db.execute(query)) for query in queries]


@pytest.mark.parametrize(("n", "radius"), [(2, 0), (301, 0), (450, 5000)])
def test_the_spatial_index_covers_every_batch(monkeypatch, n, radius):
    monkeypatch.setattr(draft, "_ROWS_PER_CALL", 150)
    data = rows(n, radius)
    gs.vfold_cv(data, n_splits=2, random_state=0).to_file("a.gpkg", data=data)
    with closing(sqlite3.connect("a.gpkg")) as db:
        assert db.execute("SELECT rtreecheck('rtree_rows_geom')").fetchone() == ("ok",)
    corner = shapely.get_coordinates(data.geometry.iloc[-1])[0]
    for box in [(4.5e5, 5.05e6, 5.2e5, 5.1e6), (*corner, *(corner + 1)), (*(corner - 1), *corner)]:
        found = gpd.read_file("a.gpkg", layer="rows", bbox=box)["position"]
        assert sorted(found) == np.flatnonzero(data.intersects(shapely.box(*box))).tolist()


# A page has 51 entries, so these trees have one, two and three levels.
@pytest.mark.parametrize(("n", "n_empty"), [(9, 9), (51, 0), (60, 8), (2601, 0), (2700, 30)])
def test_the_spatial_index_has_a_box_around_each_shape(monkeypatch, tmp_path, n, n_empty):
    monkeypatch.setattr(draft, "_ROWS_PER_CALL", n // 2)
    data = rows(n, 300)
    data.loc[data.sample(n_empty, random_state=0).index, "geometry"] = shapely.Polygon()
    draft.write_draft(tmp_path / "a.gpkg", {"rows": data})
    with closing(sqlite3.connect(tmp_path / "a.gpkg")) as db:
        assert db.execute("SELECT rtreecheck('rtree_rows_geom')").fetchone() == ("ok",)
        boxes = pd.read_sql("SELECT * FROM rtree_rows_geom ORDER BY id", db)
    bounds = data.bounds.dropna()
    assert boxes["id"].tolist() == (bounds.index + 1).tolist()
    margins = (boxes[list(bounds)].to_numpy() - bounds.to_numpy()) * [-1, -1, 1, 1]
    assert ((margins >= 0) & (margins < 1)).all()


def test_the_spatial_index_follows_later_edits(monkeypatch, tmp_path):
    monkeypatch.setattr(draft, "_ROWS_PER_CALL", 150)
    draft.write_draft(tmp_path / "a.gpkg", {"rows": rows(400)})
    pyogrio.write_dataframe(rows(20), tmp_path / "a.gpkg", layer="rows", append=True)
    with closing(sqlite3.connect(tmp_path / "a.gpkg")) as db:
        db.execute("DELETE FROM rows WHERE fid % 3 = 0")
        assert db.execute("SELECT rtreecheck('rtree_rows_geom')").fetchone() == ("ok",)
        indexed = db.execute("SELECT id FROM rtree_rows_geom ORDER BY id").fetchall()
        assert indexed == db.execute("SELECT fid FROM rows").fetchall()


def test_ctrl_c_stops_the_write_after_the_current_batch(monkeypatch):
    monkeypatch.setattr(draft, "_ROWS_PER_CALL", 10)
    monkeypatch.delenv("OGR_SQLITE_SYNCHRONOUS")
    pyogrio.set_gdal_config_options({"OGR_SQLITE_SYNCHRONOUS": None})
    rows(5).to_file("a.gpkg", layer="mine")
    before, sizes, write = Path("a.gpkg").read_bytes(), [], pyogrio.write_dataframe

    def interrupted(batch, *arguments, **options):
        write(batch, *arguments, **options)
        sizes.append(len(batch))
        if len(sizes) == 2:
            raise KeyboardInterrupt

    monkeypatch.setattr(pyogrio, "write_dataframe", interrupted)
    with pytest.raises(KeyboardInterrupt):
        gs.vfold_cv(rows(50)).to_file("a.gpkg")
    assert sizes == [10, 10]
    assert Path("a.gpkg").read_bytes() == before
    assert pyogrio.get_gdal_config_option("OGR_SQLITE_SYNCHRONOUS") is None


def stored(path):
    queries = [
        "SELECT * FROM rows",
        "SELECT table_name, round(min_x, 5), round(min_y, 5), round(max_x, 5), round(max_y, 5) "
        "FROM gpkg_contents",
        "SELECT * FROM gpkg_ogr_contents",
        "SELECT * FROM gpkg_geometry_columns",
        "SELECT * FROM sqlite_sequence",
    ]
    with closing(sqlite3.connect(path)) as db:
        return [db.execute(query).fetchall() for query in queries]


@pytest.mark.parametrize(
    ("radii", "height", "crs"),
    [
        ([0], None, 32633),
        ([0], 7.5, None),
        ([900], None, "+proj=laea +lat_0=45 +lon_0=15"),
        ([0, 900], None, 32633),
    ],
)
@pytest.mark.parametrize("suits_arrow", [False, True])
@pytest.mark.filterwarnings("ignore:'crs' was not provided")
def test_a_layer_written_in_batches_equals_one_written_at_once(
    monkeypatch, tmp_path, radii, height, crs, suits_arrow
):
    data = pd.concat([rows(60, radius) for radius in radii], ignore_index=True)
    data = data.set_crs(crs, allow_override=True)
    data = data.set_geometry(data.force_3d(height)) if height else data
    data['a "b"; ?1'] = np.resize([np.nan, np.inf, -0.0, 1e-310, 3.0], len(data))
    data["whole"] = np.resize([-(2**63), 2**63 - 1, 0], len(data))
    data["text"] = pd.Series(np.resize([None, "", "007", "'); --é"], len(data)))
    data["day"] = pd.date_range("2020", periods=len(data))
    data["name"] = data["name"].mask(data.index < 30).astype("category")
    data["date"] = data["day"].dt.date.where(data.index >= 30, None)
    data["checked"] = data["flag"].astype(object).where(data.index >= 30, None)
    data["seen"] = data["day"].astype(object).where(data.index >= 30, None)
    for dtype in ("int8", "int32", "Int16", "float32", "Float64", "boolean"):
        data[dtype] = data["flag"].astype(dtype)
    if suits_arrow:
        data["text"] = data["text"].astype("string")
        data["boolean"] = data["boolean"].mask(data.index % 7 == 0)
        data = data.drop(columns=["day", "name", "date", "checked", "seen"])
    data = layers.layer(data.drop(columns="geometry"), data.geometry, crs)
    assert draft._suits_arrow(data) == suits_arrow
    pyogrio.write_dataframe(data, "once.gpkg", "rows", dataset_options={"VERSION": "1.2"})
    monkeypatch.setattr(draft, "_ROWS_PER_CALL", 25)
    draft.write_draft(tmp_path / "batches.gpkg", {"rows": data})
    assert stored("batches.gpkg") == stored("once.gpkg")
    assert declared("batches.gpkg") == declared("once.gpkg")
