"""The import linter checks the layers; this also covers the modules within each layer."""

from graphlib import TopologicalSorter

import grimp


def test_there_is_no_import_cycle():
    """Imports inside functions and under TYPE_CHECKING count too."""
    graph = grimp.build_graph("geosample", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    order = list(TopologicalSorter(imports).static_order())  # CycleError names the modules.
    assert order.index("geosample.core.errors") < order.index("geosample")
