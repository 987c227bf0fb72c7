"""Iterators over the nodes of a document that has been read. A place is a tuple of names, from the workflow's down."""

from collections.abc import Iterator

from stagework.definition.document.paths import parts
from stagework.definition.document.specs import Json

Found = tuple[tuple[str, ...], str, Json]  # the place, the path and the node


def owners_of(workflow: Json) -> Iterator[Found]:
    """Whatever can have fields and actions: the workflow, its stages and their activities."""
    yield (workflow["name"],), "", workflow
    for path, stage in parts(workflow, "stages", ""):
        yield (workflow["name"], stage["name"]), path, stage
        for where, activity in parts(stage, "activities", path):
            yield (workflow["name"], stage["name"], activity["name"]), where, activity


def actions_of(workflow: Json) -> Iterator[Found]:
    for place, path, owner in owners_of(workflow):
        for where, action in parts(owner, "actions", path):
            yield (*place, action["name"]), where, action


def effects_of(workflow: Json) -> Iterator[Found]:
    for _, path, action in actions_of(workflow):
        for where, effect in parts(action, "effects", path):
            yield (workflow["name"], effect["name"]), where, effect


def nodes_with_run(workflow: Json) -> Iterator[Found]:
    """Every stage, timer and action that has `run`."""
    for path, stage in parts(workflow, "stages", ""):
        if "run" in stage:
            yield (workflow["name"], stage["name"]), path, stage
        for where, timer in parts(stage, "timers", path):
            if "run" in timer:
                yield (workflow["name"], stage["name"], timer["name"]), where, timer
    for path, timer in parts(workflow, "timers", ""):
        if "run" in timer:
            yield (workflow["name"], timer["name"]), path, timer
    yield from (found for found in actions_of(workflow) if "run" in found[2])


def compensations_of(workflow: Json) -> Iterator[Found]:
    """Every stage and effect that has `compensate`, with the place of that handler."""
    stages = (((workflow["name"], stage["name"]), path, stage) for path, stage in parts(workflow, "stages", ""))
    for place, path, node in (*stages, *effects_of(workflow)):
        if "compensate" in node:
            yield (*place, "compensate"), path, node


def handler_keys(workflow: Json) -> Iterator[tuple[tuple[str, ...], str, Json, str]]:
    """Everywhere that a handler may be, each with the key under which its node names it."""
    yield from ((*found, "run") for found in (*nodes_with_run(workflow), *effects_of(workflow)))
    yield from ((*found, "compensate") for found in compensations_of(workflow))
