"""The code in the README and the manual runs, and the reference is complete."""

import ast
import inspect
import re
import runpy
import shlex
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import geosample as gs
from geosample.cli import main
from tests.support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PUBLIC = {name: getattr(module, name) for module in (gs, gs.datasets) for name in module.__all__}
FUNCTIONS = {name: item for name, item in PUBLIC.items() if inspect.isfunction(item)}
CLASSES = {name: item for name, item in PUBLIC.items() if inspect.isclass(item)}


@pytest.mark.slow
@pytest.mark.usefixtures("small_forest")
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_code_on_a_page_runs(page):
    text = page.read_text(encoding="utf-8")
    shutil.copytree(ROOT / "data", "data")
    code = "\n".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL))
    Path("page.py").write_text(code, encoding="utf-8")
    if "__main__" in code:  # The page starts processes, which must import it as a script.
        subprocess.run([sys.executable, "-W", "error::UserWarning", "page.py"], check=True)
    else:
        runpy.run_path("page.py")
    for block in re.findall(r"```sh\n(.*?)```", text, re.DOTALL):
        for line in re.findall(r"(?:^|&& )geosample (.*)", block, re.MULTILINE):
            assert main(shlex.split(line)) == 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_files_that_a_page_names_exist(page):
    text = page.read_text(encoding="utf-8")
    for target in re.findall(r"`((?:benchmarks|geosample|tests)/[\w./-]+)`", text):
        assert (ROOT / target).exists()
    for target in re.findall(r'(?:\]\(|src=")(?!http|#)([^)"#]+)', text):
        assert (page.parent / target).exists()


def sections(item):
    """The text under each heading of a NumPy docstring."""
    parts = re.split(r"^(\w[\w ]*)\n-{3,}\n", inspect.cleandoc(item.__doc__ or ""), flags=re.M)
    return {heading: text for heading, text in zip(parts[1::2], parts[2::2], strict=True) if text}


def documented_parameters(item):
    entries = re.findall(r"^[^\s:][^:\n]*", sections(item).get("Parameters", ""), re.M)
    return set(re.findall(r"\w+", " ".join(entries)))


def methods(kind):
    """The public methods and properties that the package defines on a class."""
    for name, member in inspect.getmembers(kind):
        function = getattr(member, "fget", None) or getattr(member, "func", member)
        is_ours = str(getattr(function, "__module__", "")).startswith("geosample")
        is_public = not name.startswith("_")
        if is_ours and is_public and inspect.isroutine(function):
            yield function


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_documents_each_parameter_and_what_it_returns(name):
    function = FUNCTIONS[name]
    assert {"Parameters", "Returns", "See Also", "Examples"} - set(sections(function)) == set()
    assert documented_parameters(function) == set(inspect.signature(function).parameters)
    assert ">>>" in sections(function)["Examples"]


@pytest.mark.parametrize("name", CLASSES)
def test_a_class_has_pointers_and_an_example(name):
    assert {"See Also", "Examples"} - set(sections(CLASSES[name])) == set()
    assert ">>>" in sections(CLASSES[name])["Examples"]


@pytest.mark.parametrize("name", FUNCTIONS | CLASSES)
def test_no_public_signature_has_any(name):
    """As written in the source: an alias such as `Model` counts as a real type."""
    vague = []
    for function in methods(CLASSES[name]) if name in CLASSES else [FUNCTIONS[name]]:
        (definition,) = ast.parse(textwrap.dedent(inspect.getsource(function))).body
        signature = f"({ast.unparse(definition.args)}) -> {ast.unparse(definition.returns)}"
        if re.search(r"\bAny\b", signature):
            vague.append(function.__name__ + signature)
    assert vague == []
