"""Writes methods.pyi from the calls' own signatures: `python -m tests.editor.make_stub`."""

import ast
import inspect
import re
import subprocess
import sys
from pathlib import Path

from stagework import bound, methods

STUB = Path(methods.__file__).with_suffix(".pyi")
HEAD = """# Generated from the functions in `calls`. After changing one, run `python -m tests.editor.make_stub`.
# ruff: noqa: E501
import builtins
from collections.abc import Callable, Coroutine
from typing import Generic"""
TABLE = "CALLS: dict[str, Callable[..., Coroutine[Any, Any, Any]]]"


def declared(call):
    return ast.parse(inspect.getsource(call)).body[0]


def imports_of(call):
    """For each name in its signature, from where its module has it."""
    node, homes = declared(call), {}
    for statement in ast.parse(inspect.getsource(inspect.getmodule(call))).body:
        if isinstance(statement, ast.ImportFrom):
            homes |= {alias.name: f"from {statement.module} import" for alias in statement.names}
        elif isinstance(statement, ast.Import):
            homes |= {alias.name: "import" for alias in statement.names}
    used = {one.id for part in (node.args, node.returns) for one in ast.walk(part) if isinstance(one, ast.Name)}
    own = f"from {call.__module__} import"
    return {f"{homes.get(name, own)} {name}" for name in used & call.__globals__.keys()}


def method(name, call, prefix, without=()):
    node = declared(call)
    given = node.args
    defaults = [None] * (len(given.args) - len(given.defaults)) + given.defaults

    def parameters(names, values):
        return [
            ast.unparse(one) + ("" if value is None else f" = {ast.unparse(value)}")
            for one, value in zip(names, values, strict=True)
            if one.arg not in ("runtime", *without)
        ]

    keywords = parameters(given.kwonlyargs, given.kw_defaults)
    listed = ", ".join(["self", *parameters(given.args, defaults), *(["*", *keywords] if keywords else [])])
    signature = re.sub(r"\blist\[", "builtins.list[", f"({listed}) -> {ast.unparse(node.returns)}")  # `list` is a call
    assert call.__doc__, f"{name} needs a docstring."
    return f'    {prefix}def {name}{signature}:\n        """{ast.get_docstring(node, clean=False)}"""\n'


def classes(kind, prefix):
    calls, action = methods.CALLS, f"_{kind}Action"
    yield f"class {kind}Calls:"
    yield from (method(name, call, prefix) for name, call in calls.items())
    yield f"class {action}(Generic[Data]):"
    yield method("__call__", calls["fire"], prefix, ["action", "workflow"])
    yield f"class {kind}BoundCalls(Generic[Data]):"
    yield from (method(name, calls[name], prefix, ["workflow"]) for name in bound.OWN)
    yield from (f"    def {name}(self, name: str) -> {action}[Data]: ..." for name in ("__getattr__", "__getitem__"))


def stub():
    imports = sorted({line for call in methods.CALLS.values() for line in imports_of(call)})
    text = "\n".join([HEAD, *imports, TABLE, *classes("", ""), *classes("Async", "async ")])
    for command in ["check", "--fix-only", "--select=I,F401,F811"], ["format"]:
        ruff = [sys.executable, "-m", "ruff", *command, "--quiet", f"--stdin-filename={STUB}"]
        text = subprocess.run(ruff, input=text, capture_output=True, encoding="utf-8", check=True).stdout
    return text


if __name__ == "__main__":
    STUB.write_text(stub(), encoding="utf-8")
