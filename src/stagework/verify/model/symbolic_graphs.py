"""A graph that the core can run on symbols: the same graph, with substitutes for its conditions, types and delays."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from stagework.core.people.in_branches import bars_other_branches
from stagework.definition import graph as g
from stagework.definition.conditions import Condition
from stagework.definition.retry import Retries
from stagework.values.durations import Elapsed
from stagework.values.schedules import Recurrence
from stagework.values.shapes import Shape
from stagework.verify.conditions.paths import NotModelled, Path, current_path
from stagework.verify.conditions.symbols import Outside, Scalar, Unknown
from stagework.verify.conditions.translation import translate
from stagework.verify.model import results
from stagework.verify.model.inputs import is_scalar
from stagework.verify.model.known_parts import require_known
from stagework.verify.model.shapes import SymbolicShape, unknown_of
from stagework.verify.model.usage import Usage

# The core's clock stands still. The model fires a timer by backdating what it counts from.
NOW = 1_900_000_000_000_000
BACKDATED, NEVER = NOW - 1_000_000, 2 * NOW
FIRED = "fired"  # in a path's memory: the name of that timer
STOPS_TIMEOUT = "stops a timeout"  # as an incident's type: a timeout's move has failed

Finish = Callable[[Path, Any, Any], Any]  # of a path, a condition's value and its variables: what the core is given

# The variables whose rows have parts that the model does not keep, and those parts.
_NOT_KEPT = {
    "activities": ({"startedAt", "completedAt"}, "it reads when an activity began or ended"),
    "subworkflows": ({"spawnedAt", "rowKey", "_id"}, "it reads a child's id, key or start"),
    "branches": ({"spawnedAt", "rowKey", "_id"}, "it reads a child's id, key or start"),
}


@dataclass(frozen=True)
class _Delay(Elapsed):
    timer: str = ""

    def add_to(self, anchor: int) -> int:
        return NOW if anchor == BACKDATED and current_path().memory.get(FIRED) == self.timer else NEVER


@dataclass(frozen=True)
class _Recurrence(Recurrence):
    delay: _Delay

    def next(self, entered: int, after: int, zone: str | None = None) -> int | None:
        return self.delay.add_to(entered) if after < NOW else None

    @property
    def label(self) -> str:
        return "now and then"


class SymbolicGraphs:
    def __init__(self, usage: Usage) -> None:
        self.usage = usage
        self._made: dict[int, Any] = {}  # by identity, since the core tells some nodes apart by it
        self._holds_on_null = False

    def graph(self, graph: g.Graph) -> g.Graph:
        for action in graph.callable_actions() if graph.name in self.usage.branch_workflows else ():
            if bars_other_branches(graph, action):  # the model forgets who acted in a branch that has ended
                raise NotModelled(f"{action.name!r} bars those who acted in other branches, which proofs do not cover.")
        self._holds_on_null = graph.hold_on_null
        made: g.Graph = self.of(graph)
        return made

    def of(self, part: Any) -> Any:
        if not part or isinstance(part, str):
            return part
        if isinstance(part, tuple):
            kept = (one for one in part if not (isinstance(one, g.Write | g.GuardNode) and self.usage.is_idle(one)))
            return tuple(map(self.of, kept))
        if isinstance(part, dict):
            return {key: self.of(one) for key, one in part.items()}
        if isinstance(part, Retries):
            return Retries()  # only a handler's last attempt has a bearing
        if isinstance(part, Condition):
            return self.condition(part, results.tested)
        if not isinstance(part, Struct):
            return part
        if id(part) not in self._made:
            require_known(part)
            changes = self._changes(part)
            others = {name: self.of(getattr(part, name)) for name in part.__struct_fields__ if name not in changes}
            self._made[id(part)] = replace(part, **changes, **others)
        return self._made[id(part)]

    def _changes(self, part: Any) -> dict[str, Any]:
        """What differs in a node's substitute. Any condition that is not named here is one that is tested."""
        usage, giving = self.usage, self.condition
        match part:
            case g.Graph():
                return {"references": False, "unique": (), "limits": {}, "records_deadlines": False, "schedule": None}
            case g.StageNode(join=Condition() as join) if "now" in join.variables:
                raise NotModelled(f"The join of {part.name!r} reads the time. Give the stage a Timeout instead.")
            case g.StageNode(join=Condition() as join) if join.shape.family == "number":
                return {"clocked": (), "join": giving(join, results.join_count)}
            case g.StageNode():
                return {"clocked": ()}
            case g.FieldNode():
                seed = giving(part.seed, results.definite if usage.needs_seed(part) else None)
                return {"shape": self._shape(part.name, part.shape), "seed": seed}
            case g.Input():
                return {"shape": self._shape(part.name, part.shape)}
            case g.Edge(cause="transition") if self._holds_on_null:
                return {"when": giving(part.when, results.tested_or_null)}
            case g.ActivityNode():
                return {"filter": giving(part.filter, results.tested_or_null)}
            case g.ActionNode():
                covers = part.covers and tuple(self.of(one) for one in part.covers if one.name in usage.covers(part))
                by, exclude = giving(part.by, results.people), giving(part.exclude, results.people)
                return {"by": by, "exclude": exclude, "covers": covers, "undo_window": None}  # `clock.py` ends that
            case g.NamingFilter():
                return {"people": giving(part.people, results.people)}
            case g.Quorum(needed=Condition() as needed):
                return {"needed": giving(needed, results.vote_count)}
            case g.RuleNode():
                return {"holds": giving(part.holds, partial(results.rule, part.name))}
            case g.Write(kind="inc" | "dec"):
                return {"kind": "set", "value": giving(part.value, partial(results.counted, part))}
            case g.Write():
                return {"value": giving(part.value, results.value)}
            case g.EffectNode():
                return {"bindings": {}, "outputs": {name: self._shape(name, one) for name, one in part.outputs.items()}}
            case g.SpawnNode():
                as_context = results.constant if "context" in usage.all.variables else None
                return {
                    "for_each": giving(part.for_each, partial(results.rows, part)),
                    "fields": {name: giving(value, results.definite) for name, value in part.fields.items()},
                    "context": {name: giving(value, as_context) for name, value in part.context.items()},
                }
            case g.GuardNode():
                metadata = {name: giving(value, results.constant) for name, value in part.metadata.items()}
                return {"refs": tuple(giving(ref, results.constant) for ref in part.refs), "metadata": metadata}
            case g.TimeoutNode():
                timing = {"field": None, "count": None, "after": _Delay(0, part.name), "paused_in": frozenset[str]()}
                return timing | {"assign": giving(part.assign, results.people)}
            case g.EveryNode():
                schedule = _Recurrence(_Delay(0, part.name))
                return {"schedule": schedule, "zone": None, "until": None, "paused_in": frozenset()}
        return {}

    def _shape(self, name: str, shape: Shape) -> Shape:
        usage = self.usage
        return SymbolicShape.of(shape, name, is_watched=name in usage.watched, is_definite=name in usage.definite)

    def condition(self, original: Any, finish: Finish | None) -> Any:
        """Without `finish`, its value has no bearing, and is null."""
        if original is None:
            return None
        compiled: list[Callable[[Any], Any]] = []  # when it is first needed, which many never are

        def evaluate(variables: Any) -> Any:
            if finish is None:
                return None
            if not compiled:
                compiled.append(translate(original.tree))
            path = current_path()
            self._supply(path, original, variables)
            value = compiled[0](variables)
            if isinstance(value, Unknown) and is_scalar(original.shape) and finish in (results.value, results.definite):
                value = unknown_of(path, original.shape, value.why)
            return finish(path, value, variables)

        made: Condition = copy.copy(original)
        vars(made).update(evaluate=evaluate, reasons=lambda variables: [], wake_times=lambda variables: [])
        return made

    def _supply(self, path: Path, condition: Condition, variables: Any) -> None:
        """The variables whose values the core does not have."""
        reads = condition.variables
        if "now" in reads:
            variables["now"] = Scalar("stored instant", path.now)
        if "attributes" in reads and (actor := variables["actor"]):
            variables["attributes"] = path.memory.setdefault(("attributes", actor["id"]), Outside("person"))
        if "error" in reads and variables["error"]:
            variables["error"] = variables["error"] | {"message": Unknown("it reads an error's message")}
        for name in reads & _NOT_KEPT.keys():
            if self.usage.of_condition(condition).attributes & _NOT_KEPT[name][0]:
                variables[name] = Unknown(_NOT_KEPT[name][1])
