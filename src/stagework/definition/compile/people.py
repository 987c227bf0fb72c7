"""Lowers what says who may perform an action: `by`, `quorum`, and the people whom a filter names."""

from collections.abc import Collection
from typing import NamedTuple

from msgspec.structs import replace

from stagework.definition.compile.namespace import BASE, CALLER, Namespace
from stagework.definition.conditions import Condition
from stagework.definition.conditions.comparisons import noun
from stagework.definition.conditions.people import naming
from stagework.definition.document.problems import ProblemLog
from stagework.definition.document.specs import Json
from stagework.definition.graph import NamingFilter, Quorum
from stagework.values.shapes import Shape

_NEVER_PEOPLE = ("boolean", "decimal", "date", "datetime", "duration")


class TaskDefaults(NamedTuple):
    """What a stage or an activity says about its actions, unless one says otherwise."""

    roles: Collection[str] | None = None
    by: Condition | None = None

    def within(self, namespace: Namespace, owner: Json, path: str) -> "TaskDefaults":
        return TaskDefaults(owner.get("roles", self.roles), lower_people(namespace, owner, "by", path) or self.by)


def lower_people(namespace: Namespace, node: Json, key: str, path: str) -> Condition | None:
    """An expression that gives a person or a list of them: `by`, `exclude` or `assign`."""
    if key not in node:
        return None
    people = _unless_circular(namespace, node, key, path)
    if key != "exclude" and people.shape.single.family in _NEVER_PEOPLE:
        remedy = "Give an id, a person or a list of them, as in F.manager or Var.starter.manager."
        namespace.log.lint(f"{path}.{key}", f"This is {noun(people.shape)}, which names nobody.", remedy)
    return people


def _unless_circular(namespace: Namespace, node: Json, key: str, path: str) -> Condition:
    value = namespace.value(node[key], f"{path}.{key}", f"`{key}`", BASE)
    if "assignee" in value.variables and key != "assign" and namespace.scope != "workflow":
        message = f"`{key}` helps to decide whom the task is with, so it cannot read that from $assignee."
        namespace.log.add(f"{path}.{key}", message, "Name the person by a field, or by Var.starter.")
    return value


def lower_quorum(namespace: Namespace, node: Json, path: str, by: Condition | None) -> Quorum | None:
    in_order = node.get("inOrder", False)
    needed = node.get("quorum", "all" if in_order else None)
    if needed is None:
        return None
    if by is None and (in_order or needed == "all"):
        key, says = ("inOrder", "`in_order`") if in_order else ("quorum", "A quorum of 'all'")
        namespace.log.add(f"{path}.{key}", f"{says} needs a list of people.", "Give the action or its stage `by`.")
    if isinstance(needed, str) and needed != "all":
        needed = _unless_circular(namespace, node, "quorum", path)
        if needed.shape.family not in ("number", "any"):
            message = f"This is {noun(needed.shape)}, and not a number of votes."
            namespace.log.lint(f"{path}.quorum", message, "Give a whole number, an expression for one, or 'all'.")
    return Quorum(needed=needed, in_order=in_order)


def lower_naming(namespace: Namespace, filter: Condition | None) -> NamingFilter | None:
    """The people whom an action's filter names. Those in a record are left out: it can change at any time, unseen."""
    if filter is None or namespace.log.problems or (texts := naming(filter.text)) is None:
        return None
    quiet = replace(namespace, log=ProblemLog())  # the filter itself has been checked
    people = quiet.value(texts.people, "", "a filter", BASE)
    if people.documents:
        return None
    return NamingFilter(people=people, test=quiet.condition(texts.in_their_name, "", "a filter", CALLER | {"inNameOf"}))


def holds_only_people(shape: Shape) -> bool:
    """Whether a field of this shape can name people and say nothing else."""
    return shape.single.rules.is_person or shape.single.kind in ("string", "uuid", "integer", "number")
