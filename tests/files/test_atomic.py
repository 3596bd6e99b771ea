"""A run's files are all old or all new, wherever it fails or is killed."""

import os
import signal
import tempfile
from contextlib import nullcontext
from itertools import count
from pathlib import Path

import geopandas as gpd
import pytest
from shapely import Point

from geosample.files import geopackage
from geosample.files.atomic import Outputs, replacing, writing
from geosample.files.draft_folder import clean_up
from tests.files.processes import exit_code

FILES = ["a.txt", "b.txt", "other/c.txt"]


@pytest.fixture(autouse=True)
def folders(monkeypatch):
    for name in ("other", "temp"):
        Path(name).mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(Path("temp").resolve()))


def write_all(text, with_database):
    with writing() as outputs:
        outputs.draft(Path("stale.txt"), overwrite=True)
        for name in FILES:
            with replacing(Path(name), overwrite=True) as draft:
                draft.write_text(text)
        for kind in ("folds", "evaluation") if with_database else ():
            layers = {f"{kind}_rows": gpd.GeoDataFrame({"fold": [1]}, geometry=[Point(0, 0)])}
            geopackage.write("r.gpkg", kind, layers, {"text": text}, overwrite=True)


def start(has_earlier_run, with_database):
    for path in map(Path, [*FILES, "r.gpkg"]):
        path.unlink(missing_ok=True)
    if has_earlier_run:
        write_all("old", with_database)
    Path("stale.txt").write_text("old")


def state(with_database):
    """The text in the files, which must be the same in all of them."""
    found = {Path(name).read_text() if Path(name).exists() else None for name in FILES}
    for kind in ("folds", "evaluation") if with_database else ():
        is_there = Path("r.gpkg").exists()
        found.add(geopackage.read_contents(Path("r.gpkg"), kind)["text"] if is_there else None)
    assert not list(Path().rglob(".geosample-*"))
    assert len(found) == 1
    assert Path("stale.txt").exists() == (found != {"new"})
    return found.pop()


def at_step(patch, number, event):
    """Call `event` before step `number` of the steps that change the disk."""
    steps = count()

    def stepping(function):
        def step(*arguments, **options):
            if next(steps) == number:
                event()
            return function(*arguments, **options)

        return step

    for owner, name in [(Path, "replace"), (os, "fsync"), (geopackage, "transplant")]:
        patch(owner, name, stepping(getattr(owner, name)))


def fail():
    raise OSError(28, "No space left on device")


@pytest.mark.parametrize("with_database", [False, True])
@pytest.mark.parametrize("has_earlier_run", [False, True])
def test_a_failure_at_any_step_changes_nothing(monkeypatch, has_earlier_run, with_database):
    start(has_earlier_run, with_database)
    for number in range(30):
        try:
            with monkeypatch.context() as patch:
                at_step(patch.setattr, number, fail)
                write_all("new", with_database)
            break
        except OSError as error:
            assert "No space" in str(error)  # noqa: PT017
            assert state(with_database) == ("old" if has_earlier_run else None)
    assert number > 2 * len(FILES)
    assert state(with_database) == "new"


def test_a_commit_that_fails_restores_the_other_files(monkeypatch):
    start(True, True)
    connect = geopackage.sqlite3.connect

    class Failing(geopackage.sqlite3.Connection):
        def commit(self):
            assert Path("a.txt").read_text() == "new"
            self.execute("the disk fails")

    with monkeypatch.context() as patch:
        patch.setattr("sqlite3.connect", lambda *a, **k: connect(*a, **k, factory=Failing))
        with pytest.raises(OSError, match="left as it was"):
            write_all("new", True)
    assert state(True) == "old"


def write_until_killed(number, with_database):
    tempfile.tempdir = os.path.abspath("temp")
    at_step(setattr, number, lambda: os._exit(9))
    Outputs._close = lambda _: os._exit(8)
    write_all("new", with_database)


@pytest.mark.parametrize(
    ("number", "with_database", "expected"),
    [
        (0, True, "old"),
        (12, True, "old"),
        (99, True, "new"),
        (11, False, "old"),
        (99, False, "new"),
    ],
)
def test_the_next_run_recovers_from_a_killed_run(number, with_database, expected):
    start(True, with_database)
    assert exit_code(write_until_killed, number, with_database) == (9 if expected == "old" else 8)
    assert list(Path().glob(".geosample-*"))
    assert bool(list(Path().glob(".geosample-*/old/*"))) == (number > 0)
    for folder in (".", "other", "temp"):
        with replacing(Path(folder, "unrelated.txt"), overwrite=False) as draft:
            draft.touch()
    assert state(with_database) == expected


def test_the_drafts_of_a_live_run_are_left_alone():
    with replacing(Path("a.txt"), overwrite=False) as draft:
        draft.write_text("new")
        clean_up(Path())
        assert exit_code(clean_up, Path()) == 0
    assert Path("a.txt").read_text() == "new"


def test_ctrl_c_waits_until_all_files_are_in_place(monkeypatch):
    start(True, False)
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    at_step(monkeypatch.setattr, 9, lambda: signal.raise_signal(signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        write_all("new", False)
    signal.signal(signal.SIGINT, inherited)
    assert state(False) == "new"


def test_an_open_file_is_refused_at_once_where_it_cannot_be_replaced():
    start(True, True)
    refused = pytest.raises(PermissionError, match="open in another program")
    with Path("b.txt").open(), refused if os.name == "nt" else nullcontext():
        write_all("new", True)
    assert state(True) == ("old" if os.name == "nt" else "new")


def test_drafts_get_the_usual_permissions_of_their_folder():
    with replacing(Path("a.txt"), overwrite=False) as draft:
        draft.touch()
        assert {folder.stat().st_mode for folder in draft.parents[:2]} == {
            Path("other").stat().st_mode
        }
