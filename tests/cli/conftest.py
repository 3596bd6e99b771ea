import os
import shlex

import pytest

from geosample.cli import main
from tests.support import scattered, study_area


@pytest.fixture
def run(capsys):
    scattered().to_crs(4326).to_file("in.gpkg")
    study_area().to_file("area.geojson")

    def run(command, status=0):
        try:
            assert main(shlex.split(command.replace(os.sep, "/"))) == status
        except SystemExit as stop:
            assert stop.code == status  # noqa: PT017
        out, err = capsys.readouterr()
        assert len(err.splitlines()) == bool(status)
        return err if status else out

    return run
