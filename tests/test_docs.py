"""The code in the README and the manual runs, and every public name has an example."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import geosample as gs
from geosample.cli import main
from tests.support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_code_on_a_page_runs(page):
    text = page.read_text(encoding="utf-8")
    shutil.copytree(ROOT / "data", "data")
    code = "\n".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL))
    Path("page.py").write_text(code, encoding="utf-8")
    command = [sys.executable, "-W", "error::UserWarning", "page.py"]
    subprocess.run(command, check=True, env={**os.environ, "MPLBACKEND": "agg"})
    for block in re.findall(r"```sh\n(.*?)```", text, re.DOTALL):
        for line in re.findall(r"(?:^|&& )geosample (.*)", block, re.MULTILINE):
            assert main(shlex.split(line)) == 0
    for target in re.findall(r'(?:\]\(|src=")(?!http|#)([^)"#]+)', text):
        assert (page.parent / target).exists()


def test_every_public_name_has_an_example():
    public = [getattr(module, name) for module in (gs, gs.datasets) for name in module.__all__]
    assert [item for item in public if callable(item) and ">>>" not in item.__doc__] == []
