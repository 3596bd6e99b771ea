import os
import shlex
import shutil

import pytest

from geosample import plotting
from geosample.cli import main
from tests.support import scattered, study_area


@pytest.fixture(autouse=True)
def _skip_pictures(request, monkeypatch):
    """Drawing takes most of a small run, so only tests that use `pictures` do it."""
    if "pictures" not in request.fixturenames:
        monkeypatch.setattr(plotting.saving, "save", lambda *_, **__: "")


@pytest.fixture
def pictures():
    """Draw the pictures of a command."""


@pytest.fixture(scope="session")
def input_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    scattered().to_crs(4326).to_file(folder / "in.gpkg")
    study_area().to_file(folder / "area.geojson")
    return folder


@pytest.fixture
def run(capsys, input_folder):
    shutil.copytree(input_folder, ".", dirs_exist_ok=True)

    def run(command, status=0):
        try:
            assert main(shlex.split(command.replace(os.sep, "/"))) == status
        except SystemExit as stop:
            assert stop.code == status  # noqa: PT017
        out, err = capsys.readouterr()
        assert len(err.splitlines()) == bool(status)
        return err if status else out

    return run
