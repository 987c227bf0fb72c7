"""What is legal in a workflow but seldom meant."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import Any

from stagework.definition.compile.checks import always_holds, describe_loop, idle_loops, is_unconditional, reachable
from stagework.definition.compile.covers import supplied_by
from stagework.definition.compile.four_eyes import open_to_starter, votes_for_nothing
from stagework.definition.compile.timers import timer_path
from stagework.definition.conditions import Condition
from stagework.definition.document.paths import child, labelled, parts
from stagework.definition.document.specs import Json
from stagework.definition.document.walk import handler_keys, nodes_with_run, owners_of
from stagework.definition.graph import ActionNode, Edge, FieldNode, Graph, StageNode, Write
from stagework.errors import Problem, suggest

_STEP = r"""(?:\.(\w+)|\[["']([^"']+)["']\])"""
_EFFECT_READ = re.compile(rf"\$(effectStatus|effects){_STEP}{_STEP}?")


def find_suspects(workflow: Json, graph: Graph, bound: Collection[str]) -> list[Problem]:
    """The findings on a workflow. `bound` holds the places that have a handler."""
    return [
        *_without_end(graph),
        *(finding for stage in graph.stages.values() for finding in _in_edges(graph, stage)),
        *_routes_on_old_values(graph),
        *_joins_on_rows(graph),
        *_ungated_assignees(graph),
        *open_to_starter(graph),
        *votes_for_nothing(graph),
        *dict.fromkeys(_idle_deadlines(workflow, graph)),
        *_unbound(workflow, bound),
        *_without_effect(workflow),
        *_in_text(workflow, "", graph),
    ]


def _without_end(graph: Graph) -> Iterator[Problem]:
    before = defaultdict(list)
    for name, stage in graph.stages.items():
        for edge in stage.edges:
            before[edge.to].append(name)
    ending = reachable((name for name, stage in graph.stages.items() if stage.kind == "terminal"), before)
    can_be_cancelled = any(edge.to in ending for action in graph.actions.values() for edge in action.routes)
    for name in () if can_be_cancelled else graph.stages:
        if name not in ending:
            message = "No path leads from here to a terminal stage, so an instance can never complete."
            yield Problem(f"stages[{name}]", message, "Add a way out, unless it is meant to run for ever.")
    for loop in idle_loops(graph):
        message = f"The loop {describe_loop(loop)} never waits, so it runs into the cascade's limit."
        yield Problem(f"stages[{loop[0][0].name}].transitions[0]", message, "Give one of its transitions a condition.")


def _in_edges(graph: Graph, stage: StageNode) -> Iterator[Problem]:
    path = f"stages[{stage.name}]"
    shadow = None
    for index, edge in enumerate(stage.transitions):
        if shadow:
            message = f"It is shadowed by {shadow.name!r}, which comes first and holds whenever this one does."
            yield Problem(f"{path}.transitions[{index}]", message, "Reorder them, or change a condition.")
        elif always_holds(stage, edge):
            shadow = edge
            if index == 0 and stage.kind == "manual":
                message = "It always holds, so the instance leaves before anybody can act."
                yield Problem(f"{path}.transitions[0]", message, "Give it a condition.")
        elif edge.when and edge.when.constant is False:
            yield Problem(f"{path}.transitions[{index}]", "Its condition never holds.", "Change it, or remove it.")
    choices = {f"{path}.onSuccess": stage.on_success}
    choices |= {f"{path}.actions[{name}].{_routes_key(one)}": one.routes for name, one in stage.actions.items()}
    if not graph.hold_on_null:
        choices[f"{path}.transitions"] = stage.transitions
    for where, edges in choices.items():
        if edges and is_unconditional(edges[-1]):
            for name in _unset_in(edges, graph.visible_fields(stage.name)):
                message = f"{name!r} may be unset, and then the instance falls through to {edges[-1].to!r}."
                yield Problem(where, message, f"Require it, give it a default, or route F.{name}.is_null() first.")


def _joins_on_rows(graph: Graph) -> Iterator[Problem]:
    for stage in graph.stages.values():
        watched = {f"transitions[{index}]": edge.when for index, edge in enumerate(stage.transitions)}
        is_wide = any(branch.most_rows is None for branch in stage.branches.values())
        for key, condition in {"join": stage.join, **watched}.items() if is_wide else ():
            if isinstance(condition, Condition) and "branches" in condition.variables:
                message = "This reads every child whenever one changes, which is slow when there are many."
                yield Problem(f"stages[{stage.name}].{key}", message, "Write count($branches[stage == '…']).")


def _routes_key(action: ActionNode) -> str:
    return "onSuccess" if action.routes_see_writes else "to"


def _routes_on_old_values(graph: Graph) -> Iterator[Problem]:
    """Routes in `to` that read what their action writes. They are chosen before any write but the accepted input."""
    for path, owner, _ in graph.owners():
        for action in (one for one in owner.actions.values() if not one.routes_see_writes):
            read = {name for edge in action.routes if edge.when for name in edge.when.fields}
            written = {op.field.name for op in action.ops if isinstance(op, Write)}
            if action.place:  # its code is the likely source of a field that nobody has to give
                written |= {name for name, field in graph.fields.items() if _is_left_to_code(graph, field)}
            for name in sorted(read & written):
                message = f"The routes read {name!r} as it was before this action wrote it."
                yield Problem(f"{path}actions[{action.name}].to", message, "To read the new value, use `on_success`.")


def _is_left_to_code(graph: Graph, field: FieldNode) -> bool:
    is_given = any(one.name == field.name for action in graph.all_actions() for one in supplied_by(action))
    places = [stage.place for stage in graph.stages.values()] + [action.place for action in graph.all_actions()]
    has_other_code = len([*filter(None, places)]) > 1
    return not (is_given or has_other_code or field.editable or field.input == "anyone")


def _ungated_assignees(graph: Graph) -> Iterator[Problem]:
    for path, owner, _ in graph.owners():
        actions = [action for action in owner.actions.values() if not action.when]
        tests = [requirement.when for requirement in getattr(owner, "requirements", ())]
        tests += [test for action in actions for test in (action.by, action.filter)]
        for name, field in owner.fields.items():
            is_read = any(test and (name in test.fields or "assigned" in test.variables) for test in tests)
            if field.shape.rules.assigns and field.scope != "workflow" and actions and not is_read:
                message = "It only fills inboxes: someone who is not assigned can still act."
                yield Problem(f"{path}fields[{name}]", message, f"To keep them out, add by=F.{name}.")


def _unset_in(edges: tuple[Edge, ...], fields: dict[str, FieldNode]) -> list[str]:
    conditions = [edge.when for edge in edges if edge.when]
    # `select(defined(…` is how F spells a comparison. Any other `defined`, or a `coalesce`, is a test for null.
    text = re.sub(r"select\((defined\([^()]*\)( && )?)+ =>", "", " ".join(when.text for when in conditions))
    tested = set(re.findall(r"(?:defined|coalesce)\(\$fields\.(\w+)", text))
    tested.update(re.findall(r"\$fields\.(\w+) *[=!]= *null", text))
    read = {name for when in conditions for name in when.fields} - tested
    return sorted(name for name in read if name in fields and _may_be_unset(fields[name]))


def _may_be_unset(field: FieldNode) -> bool:
    return field.shape.nullable and field.shape.empty() is None and not field.required and field.seed is None


def _idle_deadlines(workflow: Json, graph: Graph) -> Iterator[Problem]:
    if any(nodes_with_run(workflow)) or graph.effects:  # code may write any field
        return
    actions = list(graph.all_actions())
    written = {op.field.name for action in actions for op in action.ops if isinstance(op, Write)}
    written.update(name for action in actions for name, given in action.inputs.items() if given.field)
    written.update(field.name for branch in graph.all_branches() for field, _ in branch.outputs)
    for stage in graph.stages.values():
        for timer in stage.timeouts:
            field = timer.field
            if field and field.input == "never" and not (field.seed or field.editable or field.name in written):
                message = f"Nothing gives {field.name!r} a value, so the timeout is never due."
                yield Problem(f"{timer_path(stage, timer)}.field", message, "Make it an input.")


def _unbound(workflow: Json, bound: Collection[str]) -> Iterator[Problem]:
    for found, key in handler_keys(workflow):
        place, node = found.place, found.node
        if key in node and place not in bound:
            message = f"No function is bound to {place if node[key] is True else node[key]!r}."
            remedy = f"Pass it in `handlers`, write 'module:function', or give Engine(handlers={{{place!r}: ...}})."
            yield Problem(f"{found.path}.{key}", message, remedy)


def _without_effect(workflow: Json) -> Iterator[Problem]:
    for _, path, owner in owners_of(workflow):
        for where, field in parts(owner, "fields", path):
            if owner is not workflow and (field.get("input") or field.get("initialValue") == {"type": "input"}):
                message = "Only the workflow's own fields are given at the start, so this one begins empty."
                yield Problem(where, message, "Move it to the workflow, or give it an initial value.")
        for where, guard in parts(owner, "guards", path):
            if not guard["match"].get("idRefs") and not guard["match"].get("idPatterns"):
                yield Problem(where, "The guard names no records, so it guards nothing.", "Add `idRefs`.")


def _in_text(value: Any, path: str, graph: Graph) -> Iterator[Problem]:
    """Reads of effects that are not declared, wherever in the document they stand."""
    if isinstance(value, dict):
        for key, item in value.items():
            if key not in ("title", "description", "value", "input"):
                yield from _in_text(item, child(path, key), graph)
    elif isinstance(value, list):
        for where, item in labelled(path, value):
            yield from _in_text(item, where, graph)
    elif isinstance(value, str):
        for read in _EFFECT_READ.finditer(value):
            name, output = read[2] or read[3], read[1] == "effects" and (read[4] or read[5])
            if name not in graph.effects:
                yield Problem(path, f"There is no effect {name!r}, so this is null.", suggest(name, graph.effects))
            elif output and output not in (outputs := graph.effects[name].outputs):
                yield Problem(path, f"The effect {name!r} has no output {output!r}.", suggest(output, outputs))
