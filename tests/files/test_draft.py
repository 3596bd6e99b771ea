import sqlite3
from contextlib import closing

import geopandas as gpd
import numpy as np
import pandas as pd
import pyogrio
import pytest
import shapely
from geopandas.testing import assert_geodataframe_equal

import geosample as gs
from geosample.files import draft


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


@pytest.mark.parametrize(("n", "radius"), [(2, 0), (51, 0), (52, 900), (2602, 0), (3000, 5000)])
def test_a_packed_index_serves_as_gdals_own(monkeypatch, n, radius):
    data = rows(n, radius)
    folds = gs.vfold_cv(data, n_splits=2, random_state=0)
    folds.to_file("plain.gpkg", data=data)
    monkeypatch.setattr(draft, "MANY_ROWS", 1)
    folds.to_file("packed.gpkg", data=data)
    assert declared("packed.gpkg") == declared("plain.gpkg")
    assert_geodataframe_equal(
        *(gpd.read_file(f"{f}.gpkg", layer="rows") for f in ("packed", "plain"))
    )
    with closing(sqlite3.connect("packed.gpkg")) as db:
        assert db.execute("SELECT rtreecheck('rtree_rows_geom')").fetchone() == ("ok",)
    corner = shapely.get_coordinates(data.geometry.iloc[0])[0]
    for box in [(4.5e5, 5.05e6, 5.2e5, 5.1e6), (*corner, *(corner + 1)), (*(corner - 1), *corner)]:
        found = gpd.read_file("packed.gpkg", layer="rows", bbox=box)["position"]
        assert sorted(found) == np.flatnonzero(data.intersects(shapely.box(*box))).tolist()


def test_a_packed_index_follows_edits(monkeypatch, tmp_path):
    monkeypatch.setattr(draft, "MANY_ROWS", 1)
    draft.write_draft(tmp_path / "a.gpkg", {"rows": rows(3000)})
    pyogrio.write_dataframe(rows(200), tmp_path / "a.gpkg", layer="rows", append=True)
    with closing(sqlite3.connect(tmp_path / "a.gpkg")) as db:
        db.execute("DELETE FROM rows WHERE fid % 3 = 0")
        assert db.execute("SELECT rtreecheck('rtree_rows_geom')").fetchone() == ("ok",)
        indexed = db.execute("SELECT id FROM rtree_rows_geom ORDER BY id").fetchall()
        assert indexed == db.execute("SELECT fid FROM rows").fetchall()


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


@pytest.mark.parametrize("height", [None, 7.5])
@pytest.mark.parametrize("crs", [32633, None, "+proj=laea +lat_0=45 +lon_0=15"])
def test_points_added_in_bulk_are_stored_as_gdal_stores_them(monkeypatch, tmp_path, height, crs):
    data = rows(2_500).set_crs(crs, allow_override=True).drop(columns="name")
    data = data.set_geometry(data.force_3d(height)) if height else data
    data['a "b"; ?1'] = np.resize([np.nan, np.inf, -0.0, 1e-310, 3.0], len(data))
    data["whole"] = np.resize([-(2**63), 2**63 - 1, 0], len(data))
    data["text"] = pd.Series(np.resize([None, "", "007", "'); --é"], len(data)))
    if data["text"].dtype == object:  # Before pandas 3, text is no plain type.
        del data["text"]
    draft.write_draft(tmp_path / "gdal.gpkg", {"rows": data})
    monkeypatch.setattr(draft, "MANY_ROWS", 1)
    draft.write_draft(tmp_path / "bulk.gpkg", {"rows": data})
    assert stored("bulk.gpkg") == stored("gdal.gpkg")
    assert declared("bulk.gpkg") == declared("gdal.gpkg")


@pytest.mark.parametrize("kinds", [[0], [900], [0, 900]])
def test_a_layer_written_in_batches_equals_one_written_at_once(monkeypatch, tmp_path, kinds):
    data = pd.concat([rows(60, radius) for radius in kinds], ignore_index=True)
    data["day"] = pd.date_range("2020", periods=len(data))
    data["name"] = data["name"].mask(data.index < 30).astype("category")
    draft.write_draft(tmp_path / "once.gpkg", {"rows": data})
    monkeypatch.setattr(draft, "MANY_ROWS", 1)
    monkeypatch.setattr(draft, "_ROWS_PER_CALL", 25)
    draft.write_draft(tmp_path / "batches.gpkg", {"rows": data})
    assert stored("batches.gpkg") == stored("once.gpkg")
    assert declared("batches.gpkg") == declared("once.gpkg")
