"""What `lint-imports` and a type checker cannot see of the imports."""

import ast
from graphlib import TopologicalSorter
from importlib import import_module
from pathlib import Path

import grimp

import stagework


def test_no_modules_import_each_other_in_a_circle():
    """`lint-imports` compares siblings, so it misses a circle through a package's own `__init__`."""
    graph = grimp.build_graph("stagework", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert set(TopologicalSorter(imports).static_order()) == graph.modules  # a CycleError names the circle


def test_each_public_name_is_what_a_type_checker_takes_it_for():
    """At run time a name is searched for in several modules, and an earlier one could have a namesake."""
    tree = ast.parse(Path(stagework.__file__).read_text(encoding="utf-8"))
    ours = [node for node in ast.walk(tree) if isinstance(node, ast.ImportFrom) and node.module.startswith("stagework")]
    declared = {one.name: getattr(import_module(node.module), one.name) for node in ours for one in node.names}
    assert sorted(declared) == sorted(stagework.__all__)
    assert [name for name, value in declared.items() if getattr(stagework, name) is not value] == []
