"""Checked requests for new instances, and the commit that starts a batch of them, each once for its key."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from stagework.core.actor import Actor
from stagework.core.checks import checked
from stagework.core.facts import Program
from stagework.core.state import State, Values
from stagework.definition.graph import Graph
from stagework.engine.commit.answers import lock_starts
from stagework.engine.commit.rehearsal import pays_to_rehearse, rehearse
from stagework.engine.commit.unit import Unit, open_unit
from stagework.engine.runtime import Runtime
from stagework.errors import Conflict
from stagework.store.batches import ADD_KEYS
from stagework.store.rows import to_event
from stagework.values.plain import same

Owners = dict[tuple[str, str], str]  # the instance that has each (scope, key)


@dataclass(slots=True)
class Starter:
    id: str
    program: Program
    given: Any
    fields: Values
    context: Values
    actor: Actor | None
    key: str | None
    once: tuple[str, str] | None  # the (scope, key) under which it starts only once

    def is_first(self, owners: Owners) -> bool:
        return not self.once or owners[self.once] == self.id

    async def start(self, unit: Unit) -> None:
        await unit.keep_up()
        await unit.start(self.id, self.program, self.fields, self.context, self.actor, key=self.key)


async def start_batch(runtime: Runtime, starters: list[Starter], connection: Any) -> list[State]:
    """All or none, of one workflow."""

    async def start_all(unit: Unit, new: list[Starter] = starters) -> None:
        for starter in new:
            await starter.start(unit)

    rehearses = pays_to_rehearse(runtime, connection, len(starters))
    rehearsal = await rehearse(runtime, {}, start_all) if rehearses else None
    async with open_unit(runtime, connection, write=True, timed=False) as unit:
        owners = await reserve_keys(unit, starters)
        await unit.tell_time()
        if len(starters) > 1 and starters[0].program.graph.start_requirements:
            await _lock_in_order(unit, starters[0].program, starters)
        repeats = [starter for starter in starters if not starter.is_first(owners)]
        if repeats or not (rehearsal and unit.adopt(rehearsal)):
            await start_all(unit, [starter for starter in starters if starter.is_first(owners)])
        if repeats:
            await _require_same(unit, repeats, owners)
    return [unit.states[owners[one.once] if one.once else one.id] for one in starters]


async def reserve_keys(unit: Unit, starters: list[Starter]) -> Owners:
    """The instance that owns each key. A unique index decides: a rival waits, and wins if the first rolls back."""
    wanted = {starter.once: starter.id for starter in reversed(starters) if starter.once}
    await unit.transaction.write([(ADD_KEYS, sorted((*once, id, None) for once, id in wanted.items()))])
    owners: Owners = {}
    for scope in {scope for scope, _ in wanted}:
        rows = await unit.transaction.query("keys", scope=scope, keys=[key for of, key in wanted if of == scope])
        owners |= {(scope, key): id for key, id, _ in rows}
    if len(owners) < len(wanted):
        raise Conflict("An instance with this key is being erased. Try again.")
    return owners


async def _lock_in_order(unit: Unit, program: Program, starters: list[Starter]) -> None:
    """Take at once the locks that start requirements ask for, so that two batches cannot wait for each other."""
    graph = program.graph
    if any(one.when and one.when.dataset_types != frozenset() for one in graph.start_requirements):
        await lock_starts(unit, None, None, starters[0].id)
    elif any(one.when is None for one in graph.start_requirements):
        about = [(ref["type"], ref["id"], one.id) for one in starters if (ref := one.fields.get(graph.subject or ""))]
        for kind, id, starter in sorted(about):
            await lock_starts(unit, graph.name, (kind, id), starter)


async def _require_same(unit: Unit, repeats: list[Starter], owners: Owners) -> None:
    await unit.flush()
    ids = [owners[starter.once] for starter in repeats if starter.once]
    firsts = {row[0]: to_event(row[1:]) for row in await unit.transaction.query("first_events", ids=ids)}
    if len(await unit.read(ids)) < len(ids) or len(firsts) < len(set(ids)):
        raise Conflict("An instance with this key is being erased. Try again.")
    for starter, id in zip(repeats, ids, strict=True):
        state = unit.states[id]
        differing = _differences(unit.programs[state.version].graph, starter, firsts[id].fields)
        differing += [] if same(state.context, starter.context) else ["context"]
        if differing and starter.once:
            message = f"The key {starter.once[1]!r} started an instance with a different {', '.join(differing)}."
            raise Conflict(
                f"{message} Repeat its input, or use a new key.", code="key-conflict", instance=id, stage=state.stage
            )


def _differences(graph: Graph, starter: Starter, first: Values) -> list[str]:
    """`graph` is the version that the first call started. A default that is computed differs every time."""
    is_object = starter.given is not None and not isinstance(starter.given, Mapping)
    given = starter.fields if is_object else starter.given or {}
    found = []
    for name, node in graph.fields.items():
        if name in given:
            value = starter.fields[name]
        elif node.seed and not node.lenient and not node.seed.variables and node.seed.dataset_types == frozenset():
            value = checked(name, node.shape, node.seed.evaluate({}))
        elif node.seed is None and starter.fields.get(name) is None:
            value = node.shape.empty()
        else:
            continue
        if name in first and not node.shape.equal(first[name], value):
            found.append(name)
    return found
