"""The built manual: its API reference matches the code, and it loads nothing from other hosts."""

import ast
import html
import inspect
import re
import shutil
import subprocess
import sys
import textwrap

import pytest

import geosample as gs
from tests.support import ROOT

pytest.importorskip("zensical", reason="building the manual needs the docs extra")
pytestmark = pytest.mark.slow


def public_objects():
    """The exported names and the methods that geosample defines, by their anchor in the page."""
    for module in (gs, gs.datasets):
        for name in set(module.__all__) - {"datasets"}:
            item = getattr(module, name)
            yield f"{module.__name__}.{name}", item
            methods = inspect.getmembers(item, inspect.isroutine) if inspect.isclass(item) else []
            for method_name, method in methods:
                is_ours = str(getattr(method, "__module__", "")).startswith("geosample")
                if is_ours and callable(method) and not method_name.startswith("_"):
                    yield f"{module.__name__}.{name}.{method_name}", method


PUBLIC = dict(public_objects())


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("manual")
    for name in ("docs", "geosample", "tools"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(ROOT / "mkdocs.yml", folder)
    subprocess.run([sys.executable, "-m", "zensical", "build", "--strict"], cwd=folder, check=True)
    return folder / "site"


@pytest.fixture(scope="module")
def entries(site):
    """The HTML under each heading of the API reference."""
    page = (site / "api" / "index.html").read_text(encoding="utf-8")
    parts = re.split(r'<h\d id="(geosample[\w.]+)"', page)
    return dict(zip(parts[1::2], parts[2::2], strict=True))


def shown_parameters(entry):
    """Yield the name, type and default that a reader sees for each parameter."""
    section = entry.partition("Parameters:</span>")[2].partition("doc-section-title")[0]
    for item in re.findall(r'field-body">(.*?)<div class="doc-md-description', section, re.DOTALL):
        text = " ".join(html.unescape(re.sub(r"<[^>]*>", "", item)).split())
        yield re.match(r"\**(\w+) \((.*?)(?:, default: (.*))? ?\)\W*$", text).groups()


def test_the_reference_lists_every_public_name(entries):
    assert sorted(PUBLIC.keys() - entries.keys()) == []


def test_the_defaults_shown_are_those_of_the_signatures(entries):
    shown, declared = {}, {}
    for name, item in PUBLIC.items():
        for parameter, _, default in shown_parameters(entries[name]):
            namespace = vars(inspect.getmodule(item))
            shown[name, parameter] = (
                eval(default, namespace) if default else inspect.Parameter.empty
            )
            declared[name, parameter] = inspect.signature(item).parameters[parameter].default
    assert shown["geosample.predict_map", "progress"] == "auto"
    assert shown == declared


def test_a_type_is_written_in_the_docstring_or_is_the_parameters_own_annotation(entries):
    shown, declared = {}, {}
    for name, item in PUBLIC.items():
        for parameter, kind, _ in shown_parameters(entries[name]):
            if not re.search(rf"\b{parameter}(, \w+)* : {re.escape(kind)}", item.__doc__):
                shown[name, parameter] = kind
                declared[name, parameter] = annotation_in_source(item, parameter)
    assert ("geosample.compare", "progress") in shown
    assert shown == declared


def annotation_in_source(function, parameter):
    tree = ast.parse(textwrap.dedent(inspect.getsource(function)))
    arguments = (node for node in ast.walk(tree) if isinstance(node, ast.arg))
    annotation = ast.unparse(next(node for node in arguments if node.arg == parameter).annotation)
    return re.sub(r"[a-z]\w*\.", "", annotation)  # The page leaves out module names.


def test_no_page_loads_anything_from_another_host(site):
    loads = r"""<(?:script|link|img)[^>]*(?:src|href)="(?:https?:)?//|url\(["']?(?:https?:)?//"""
    files = [*site.rglob("*.html"), *site.rglob("*.css")]
    assert site / "index.html" in files
    assert [file for file in files if re.search(loads, file.read_text(encoding="utf-8"))] == []


def test_every_page_is_in_the_navigation():
    listed = re.findall(r"[\w-]+\.md", (ROOT / "mkdocs.yml").read_text())
    assert sorted(listed) == sorted(page.name for page in (ROOT / "docs").glob("*.md"))
