"""No write damages a file, even if another program has it open or the process is killed."""

import os
import signal
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path

import geopandas as gpd
import pyogrio
import pytest

import geosample as gs
from geosample.files import geopackage, transplant
from geosample.files.atomic import replacing
from tests.files.processes import CONTEXT, exit_code, running
from tests.support import scattered, splits

posix_only = pytest.mark.skipif(os.name != "posix", reason="uses limits, user ids or links")


def other_folds():
    return gs.spatial_block_cv(gs.datasets.make_landscape(resolution=25).grid, random_state=0)


def query(sql, path="f.gpkg"):
    with closing(sqlite3.connect(path)) as db, db:
        return db.execute(sql).fetchall()


@contextmanager
def editor(*statements):
    """A second process that has the file open, and a function that has it run SQL."""
    code = """
import sqlite3, sys
db = sqlite3.connect("f.gpkg", isolation_level=None)
for line in sys.stdin:
    print(db.execute(line).fetchall())
"""
    pipes = dict.fromkeys(["stdin", "stdout"], subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-uSc", code], text=True, **pipes) as process:

        def run(sql):
            print(sql, file=process.stdin, flush=True)
            return process.stdout.readline().strip()

        for sql in statements:
            run(sql)
        yield process, run


def assert_valid(path="f.gpkg"):
    assert query("PRAGMA integrity_check", path) == [("ok",)]
    assert query("PRAGMA foreign_key_check", path) == []
    for (name,) in query("SELECT table_name FROM gpkg_geometry_columns", path):
        assert query(f"SELECT rtreecheck('rtree_{name}_geom')", path) == [("ok",)]
        layer = gpd.read_file(path, layer=name)
        assert len(gpd.read_file(path, layer=name, bbox=(-1e8, -1e8, 1e8, 1e8))) == len(layer)
        assert pyogrio.read_info(path, layer=name)["features"] == len(layer)
    assert gpd.read_file(path, layer="mine")["u"].equals(scattered()["u"])


@pytest.fixture
def folds():
    scattered().to_file("f.gpkg", layer="mine")
    query("CREATE TABLE notes AS SELECT 'first' AS note")
    return gs.spatial_block_cv(scattered(), random_state=0)


def test_a_file_held_open_as_qgis_does_keeps_both_sets_of_edits(folds):
    with editor("PRAGMA journal_mode = WAL", "INSERT INTO notes VALUES ('before')") as (_, run):
        folds.to_file("f.gpkg")
        assert splits(gs.read_folds("f.gpkg")) == splits(folds)
        run("INSERT INTO notes VALUES ('after')")
        assert run("SELECT count(*) FROM rows") == "[(150,)]"
    assert query("SELECT * FROM notes") == [("first",), ("before",), ("after",)]
    assert splits(gs.read_folds("f.gpkg")) == splits(folds)
    assert_valid()


@pytest.mark.parametrize("mode", ["WAL", "DELETE"])
@pytest.mark.parametrize("lock", ["IMMEDIATE", "EXCLUSIVE"])
def test_a_file_that_is_being_edited_is_left_alone(folds, monkeypatch, mode, lock):
    monkeypatch.setattr(geopackage, "LOCK_SECONDS", 0.05)
    with editor(f"PRAGMA journal_mode = {mode}", f"BEGIN {lock}", "DELETE FROM notes") as (_, run):
        with pytest.raises(OSError, match="locked by another program"):
            folds.to_file("f.gpkg", overwrite=True)
        run("COMMIT")
    assert query("SELECT * FROM notes") == []
    assert_valid()


@pytest.mark.parametrize("first", ["write", "read"])
def test_the_journal_of_a_crashed_editor_is_rolled_back(folds, first):
    folds.to_file("f.gpkg")
    spill = "INSERT INTO notes SELECT randomblob(9000) FROM mine"
    with editor("PRAGMA cache_size = 1", "BEGIN", "DELETE FROM rows", spill) as (process, _):
        process.kill()
    assert Path("f.gpkg-journal").stat().st_size
    if first == "write":
        folds.to_file("f.gpkg", overwrite=True)
    assert splits(gs.read_folds("f.gpkg")) == splits(folds)
    assert query("SELECT * FROM notes") == [("first",)]
    assert_valid()


def write_until_killed():
    copy = transplant._copy

    def copy_and_exit(db, name):
        db.execute("PRAGMA cache_size = 1")
        copy(db, name)
        if name == "regions":
            os._exit(9)

    transplant._copy, tempfile.tempdir = copy_and_exit, "."
    other_folds().to_file("f.gpkg", overwrite=True)


def test_a_writer_that_is_killed_midway_leaves_the_earlier_folds(folds):
    folds.to_file("f.gpkg")
    assert exit_code(write_until_killed) == 9
    assert Path("f.gpkg-journal").stat().st_size
    assert splits(gs.read_folds("f.gpkg")) == splits(folds)
    assert_valid()


def write_at_the_same_time(result, barrier, paths):
    for path in paths:
        barrier.wait(60)
        result.to_file(path)


def test_two_processes_write_folds_and_scores_to_one_new_file():
    from sklearn.linear_model import Ridge

    data = gs.datasets.make_landscape(resolution=25).grid
    folds = other_folds()
    result = gs.evaluate(Ridge(), data, folds, target="biomass", features=["slope"])
    barrier, paths = CONTEXT.Barrier(2), ["0.gpkg", "1.gpkg", "2.gpkg"]
    with running(write_at_the_same_time, folds, barrier, paths) as process:
        write_at_the_same_time(result, barrier, paths)
    assert process.exitcode == 0
    for path in paths:
        assert {"rows", "blocks", "scores", "predictions"} <= set(gpd.list_layers(path)["name"])


def write_with_growing_size_limits():
    import resource

    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    before, folds = Path("f.gpkg").read_bytes(), other_folds()
    for limit in range(40_000, 2_000_000, 40_000):
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, -1))
        try:
            folds.to_file("f.gpkg")
            break
        except OSError:
            assert Path("f.gpkg").read_bytes() == before
            assert os.listdir() == ["f.gpkg"]
    assert limit > len(before)


@posix_only
def test_a_disk_that_fills_at_any_point_changes_nothing(folds):
    query("CREATE TABLE ballast AS SELECT zeroblob(200000)")
    assert exit_code(write_with_growing_size_limits) == 0
    assert len(gs.read_folds("f.gpkg")) == 10
    assert_valid()


def without_links(monkeypatch):
    def refuse(*_):
        raise PermissionError("As on a memory stick.")

    monkeypatch.setattr("os.link", refuse)


def test_a_new_file_on_a_file_system_without_links(monkeypatch):
    without_links(monkeypatch)
    folds = gs.vfold_cv(scattered())
    folds.to_file("new.gpkg")
    assert gs.read_folds("new.gpkg").labels().equals(folds.labels())
    assert list(Path().iterdir()) == [Path("new.gpkg")]


@pytest.mark.parametrize("name", ["wow!", "a;b", "a#b", "it's 100%"])
def test_oddly_named_files_and_folders(name):
    Path(name).mkdir()
    for seed in (0, 1):
        folds = gs.vfold_cv(scattered(), random_state=seed)
        folds.to_file(f"{name}/{name}.gpkg", overwrite=True)
        assert gs.read_folds(f"{name}/{name}.gpkg").labels().equals(folds.labels())
    assert os.listdir(name) == [f"{name}.gpkg"]


def test_a_file_on_a_network_share(folds, monkeypatch):
    monkeypatch.setattr(Path, "as_uri", lambda path: f"file://server/share/{path.name}")
    folds.to_file("f.gpkg")
    assert splits(gs.read_folds("f.gpkg")) == splits(folds)


@pytest.mark.parametrize("version", ["1.2", "1.3", "1.4"])
@pytest.mark.parametrize("rows_per_call", [120, 10**6])
def test_layers_get_the_triggers_of_their_files_version(monkeypatch, version, rows_per_call):
    monkeypatch.setattr("geosample.files.draft._ROWS_PER_CALL", rows_per_call)
    scattered().to_file("f.gpkg", layer="mine", dataset_options={"VERSION": version})
    gs.vfold_cv(scattered()).to_file("f.gpkg")
    mine, ours = (
        query(
            f"SELECT replace(name, '{name}', '') FROM sqlite_master "
            f"WHERE type = 'trigger' AND name GLOB 'rtree_{name}_*' ORDER BY 1"
        )
        for name in ("mine", "rows")
    )
    assert ours == mine != []
    assert_valid()


def test_a_disk_that_fills_during_the_transaction_changes_nothing(folds, monkeypatch):
    before, copy = Path("f.gpkg").read_bytes(), geopackage.transplant

    def without_room(db, layers):
        db.execute(f"PRAGMA max_page_count = {len(before) // 4096 + 8}")
        copy(db, layers)

    monkeypatch.setattr(geopackage, "transplant", without_room)
    with pytest.raises(OSError, match="left as it was: database or disk is full"):
        folds.to_file("f.gpkg")
    assert Path("f.gpkg").read_bytes() == before


def test_the_log_of_a_deleted_file_is_not_applied_to_a_new_one(folds):
    with closing(sqlite3.connect("f.gpkg")) as db:
        db.executescript("PRAGMA journal_mode = WAL; CREATE TABLE late AS SELECT 1")
        Path("new.gpkg-wal").write_bytes(Path("f.gpkg-wal").read_bytes())
    folds.to_file("new.gpkg")
    assert gs.read_folds("new.gpkg").labels().equals(folds.labels())


def test_a_failed_first_write_leaves_no_file(monkeypatch):
    without_links(monkeypatch)
    monkeypatch.setattr(geopackage, "transplant", lambda db, _: db.execute("nonsense"))
    with pytest.raises(OSError, match="left as it was"):
        gs.vfold_cv(scattered()).to_file("new.gpkg")
    assert not list(Path().iterdir())


def write_without_permission(folds, folder):
    folds.to_file("warm-up.gpkg")  # Imports modules that an ordinary user may be unable to read.
    os.chdir(folder)
    if os.geteuid() == 0:
        os.setuid(65534)
    for path in ("f.gpkg", "text.gpkg", "shut/f.gpkg"):
        with pytest.raises(PermissionError, match="read-only"):
            folds.to_file(path, overwrite=True)


@posix_only
def test_read_only_files_and_folders_as_a_user_who_is_not_root(folds):
    before = Path("f.gpkg").read_bytes()
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "shut").mkdir()
        files = {"f.gpkg": 0o444, "text.gpkg": 0o444, "shut/f.gpkg": 0o666}
        for name in files:
            Path(folder, name).write_bytes(b"notes" if "text" in name else before)
        for name, mode in {**files, "shut": 0o555, ".": 0o777}.items():
            Path(folder, name).chmod(mode)
        assert exit_code(write_without_permission, folds, folder) == 0
        assert [Path(folder, name).read_bytes() for name in files] == [before, b"notes", before]


@pytest.mark.parametrize(
    "sql",
    [
        "CREATE TABLE Regions AS SELECT 1 AS fold",
        "CREATE VIEW rows AS SELECT * FROM notes",
        "CREATE INDEX blocks ON notes (note)",
    ],
)
def test_plain_tables_under_our_names_are_kept(folds, sql):
    query(sql)
    before = Path("f.gpkg").read_bytes()
    with pytest.raises(FileExistsError, match="did not write"):
        folds.to_file("f.gpkg", overwrite=True)
    assert Path("f.gpkg").read_bytes() == before


def test_a_layer_that_replaced_ours_and_other_databases_are_kept(folds):
    folds.to_file("f.gpkg")
    scattered().to_file("f.gpkg", layer="regions")
    query("CREATE TABLE mine (a)", "plain.gpkg")
    Path("cut.gpkg").write_bytes(Path("f.gpkg").read_bytes()[:5000])
    for path in map(Path, ["f.gpkg", "plain.gpkg", "cut.gpkg"]):
        before = path.read_bytes()
        with pytest.raises(OSError, match=path.name):
            folds.to_file(path, overwrite=True)
        assert path.read_bytes() == before


@pytest.mark.parametrize("ours", ["+proj=laea +lat_0=45 +lon_0=15", 8857, 3035])
@pytest.mark.parametrize("theirs", ["+proj=laea +lat_0=40 +lon_0=9", 8859, 3035])
def test_each_layer_keeps_its_own_crs(ours, theirs):
    scattered().to_crs(theirs).to_file("f.gpkg", layer="mine")
    data = scattered().to_crs(ours)
    gs.vfold_cv(data).to_file("f.gpkg")
    for name in ("mine", "rows"):
        back = gpd.read_file("f.gpkg", layer=name).to_crs(scattered().crs)
        assert back.distance(scattered()).max() < 1
    ((header, srs_id),) = query(
        "SELECT DISTINCT substr(geom, 5, 4), srs_id FROM rows, gpkg_contents "
        "WHERE table_name = 'rows'"
    )
    assert int.from_bytes(header, "little") == srs_id
    assert gs.read_folds("f.gpkg").regions.crs == data.crs
    assert_valid()


@posix_only
def test_links_stay_links_and_a_gis_can_still_edit(folds):
    os.link("f.gpkg", "hard.gpkg")
    os.symlink("f.gpkg", "soft.gpkg")
    folds.to_file("soft.gpkg")
    gs.vfold_cv(scattered()).to_file("soft.gpkg", overwrite=True)
    assert "Random" in repr(gs.read_folds("hard.gpkg"))
    gpd.read_file("f.gpkg", layer="rows").to_file("f.gpkg", layer="rows", mode="a")
    assert query("SELECT count(*) FROM rtree_rows_geom") == [(300,)]
    assert_valid()


def test_a_whole_file_is_replaced_only_by_a_finished_one():
    path = Path("map.png")
    path.write_text("old")
    with pytest.raises(ZeroDivisionError), replacing(path, overwrite=True) as draft:
        draft.write_text("half") / 0
    assert [file.read_text() for file in Path().iterdir()] == ["old"]
