"""Iterators over the nodes of a document that has been read."""

from collections.abc import Iterator
from typing import NamedTuple

from stagework.definition.document.paths import parts
from stagework.definition.document.specs import Json


class Found(NamedTuple):
    """A node, and where it stands in its document."""

    names: tuple[str, ...]  # from the workflow's down to the node's own
    path: str
    node: Json

    @property
    def place(self) -> str:
        """Where the node's handler is found, as in `hiring.screening`."""
        return ".".join(self.names)

    def below(self, key: str) -> list["Found"]:
        """The named nodes that this one lists under `key`."""
        if key not in self.node:
            return []
        return [Found((*self.names, node["name"]), path, node) for path, node in parts(self.node, key, self.path)]


def _root(workflow: Json) -> Found:
    return Found((workflow["name"],), "", workflow)


def stages_of(workflow: Json) -> list[Found]:
    return _root(workflow).below("stages")


def owners_of(workflow: Json) -> Iterator[Found]:
    """Whatever can have fields and actions: the workflow, its stages and their activities."""
    yield _root(workflow)
    for stage in stages_of(workflow):
        yield stage
        yield from stage.below("activities")


def actions_of(workflow: Json) -> Iterator[Found]:
    return (action for owner in owners_of(workflow) for action in owner.below("actions"))


def _actions_with(key: str, workflow: Json) -> Iterator[Found]:
    """The actions that have this key. Few do, so the paths of the others are not worked out."""
    for owner in owners_of(workflow):
        for action in owner.node.get("actions", ()):
            if key in action:
                yield from (one for one in owner.below("actions") if key in one.node)
                break


def timers_of(workflow: Json) -> Iterator[Found]:
    return (timer for owner in owners_of(workflow) for timer in owner.below("timers"))


def effects_of(workflow: Json) -> Iterator[Found]:
    """Every effect. Its place is directly under the workflow, whichever action queues it."""
    for action in _actions_with("effects", workflow):
        for path, effect in parts(action.node, "effects", action.path):
            yield Found((workflow["name"], effect["name"]), path, effect)


def nodes_with_run(workflow: Json) -> Iterator[Found]:
    """Every stage, timer and action that has `run`."""
    of_stages = (one for stage in stages_of(workflow) for one in (stage, *stage.below("timers")))
    candidates = (*of_stages, *_root(workflow).below("timers"), *_actions_with("run", workflow))
    return (one for one in candidates if "run" in one.node)


def compensations_of(workflow: Json) -> Iterator[Found]:
    """Every stage and effect that has `compensate`, with the place of that handler."""
    for names, path, node in (*stages_of(workflow), *effects_of(workflow)):
        if "compensate" in node:
            yield Found((*names, "compensate"), path, node)


def handler_keys(workflow: Json) -> Iterator[tuple[Found, str]]:
    """Everywhere that a handler may be, each with the key under which its node names it."""
    yield from ((found, "run") for found in (*nodes_with_run(workflow), *effects_of(workflow)))
    yield from ((found, "compensate") for found in compensations_of(workflow))
