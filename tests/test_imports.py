"""`lint-imports` compares siblings, so it cannot see a circle through a package's own `__init__`. This can."""

import tomllib
from graphlib import TopologicalSorter
from pathlib import Path

import grimp


def test_no_modules_import_each_other_in_a_circle():
    graph = grimp.build_graph("stagework", cache_dir=None)
    settings = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text(encoding="utf-8"))
    for contract in settings["tool"]["importlinter"]["contracts"]:
        for ignored in contract.get("ignored_imports", ()):
            for found in graph.find_matching_direct_imports(ignored):
                graph.remove_import(**found)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert set(TopologicalSorter(imports).static_order()) == graph.modules  # a CycleError names the circle
