"""Lowers a stage's branches and its join."""

from collections import ChainMap, Counter
from collections.abc import Iterator

from msgspec.structs import asdict

from stagework.definition.compile.actions import lower_spawn
from stagework.definition.compile.namespace import BASE, Namespace
from stagework.definition.compile.values import ValueCompiler
from stagework.definition.conditions import Condition
from stagework.definition.document.paths import parts
from stagework.definition.document.specs import Json
from stagework.definition.graph import BranchNode, FieldNode


def lower_branches(namespace: Namespace, stage: Json, path: str) -> dict[str, BranchNode]:
    """A stage's branches, by name.

    A branch is named after its workflow, and further ones of the same are `name#2` and so on.
    """
    values = ValueCompiler(namespace, "a branch", BASE)
    seen: Counter[str] = Counter()
    written: set[str] = set()
    branches = {}
    for where, node in parts(stage, "branches", path):
        spawn = lower_spawn(values, {"onExit": stage.get("onExit", "abort")} | node, where)
        seen[spawn.workflow] += 1
        name = spawn.workflow + (f"#{seen[spawn.workflow]}" if seen[spawn.workflow] > 1 else "")
        if "atOnce" in node and "forEach" not in node:
            remedy = "Add `for_each`, or remove it. For one workflow after another, give each a stage of its own."
            namespace.log.add(
                f"{where}.atOnce", "`at_once` limits the rows that run together, and there are none.", remedy
            )
        branches[name] = BranchNode(
            **asdict(spawn),
            name=name,
            at_once=node.get("atOnce"),
            offered=dict(ChainMap(*namespace.scopes.values())),
            outputs=tuple(_outputs(namespace, node, where, written)),
        )
    return branches


def _outputs(namespace: Namespace, branch: Json, path: str, written: set[str]) -> Iterator[tuple[FieldNode, str]]:
    """A branch's outputs. `written` gathers the fields that the stage's branches write."""
    for name, source in branch.get("outputs", {}).items():
        where = f"{path}.outputs.{name}"
        if not (field := namespace.find(name, where)):
            continue
        if "forEach" in branch and field.shape.family not in ("list", "any"):
            message = f"With `for_each` an output is a list, but {name!r} holds {field.shape.rules.noun}."
            namespace.log.add(where, message, "Make the field a list.")
        elif name in written and "when" not in branch:
            message = f"Another branch writes {name!r} too, so the one that ends last would overwrite the other."
            namespace.log.lint(where, message, "Give each branch a field of its own.")
        else:
            yield field, source
        if "when" not in branch:
            written.add(name)


def lower_join(namespace: Namespace, stage: Json, path: str) -> int | Condition | None:
    join, where = stage.get("join"), f"{path}.join"
    if isinstance(join, str):
        condition = namespace.condition(join, where, "a join", BASE, cascade=True)
        if condition.shape.family not in ("boolean", "number", "any"):
            message = f"The join gives {condition.shape.rules.noun}."
            namespace.log.lint(where, message, "Give a condition, or an expression for a number of branches.")
        return condition
    return join


def check_join(namespace: Namespace, join: object, branches: dict[str, BranchNode], path: str) -> None:
    sizes = [branch.most_rows for branch in branches.values()]
    if isinstance(join, int) and sizes and None not in sizes and join > (most := sum(filter(None, sizes))):
        message = f"The join needs {join} completed branches, but the stage has only {most}."
        namespace.log.add(f"{path}.join", message, f"Give a number up to {most} or 'all', or add branches.")
