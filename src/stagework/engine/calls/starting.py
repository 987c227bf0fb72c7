"""Starting instances."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import repeat
from typing import Any
from uuid import UUID

from stagework.core.actor import Actor, checked_name
from stagework.core.checks import checked
from stagework.core.facts import Program
from stagework.core.inputs import starting_context, starting_fields
from stagework.core.state import Values
from stagework.definition import Workflow
from stagework.definition.graph import Graph
from stagework.definition.values import same
from stagework.engine.answers import lock_starts
from stagework.engine.calls.arguments import actor_of
from stagework.engine.calls.changing import snapshot
from stagework.engine.ids import new_ids
from stagework.engine.rehearsal import pays_to_rehearse, rehearse
from stagework.engine.runtime import Runtime
from stagework.engine.unit import Unit, open_unit
from stagework.engine.views import Data, Instance
from stagework.errors import Conflict, InvalidInput
from stagework.store.batches import ADD_KEYS
from stagework.store.rows import to_record

Key = str | int | UUID


@dataclass(slots=True)
class Starter:
    id: str
    given: Any
    fields: Values
    key: str | None
    once: tuple[str, str] | None  # the (scope, key) under which it starts only once


def key_scope(workflow: str) -> str:
    return f"key:{workflow}"


async def start(
    runtime: Runtime,
    workflow: Workflow[Data] | str,
    data: Data | Mapping[str, Any] | None = None,
    *,
    key: Key | None = None,
    context: Mapping[str, Any] | None = None,
    actor: Actor | None = None,
    idempotency_key: str | None = None,
    connection: Any = None,
) -> Instance[Data]:
    """Start an instance. A repeated `key` returns the existing one, or raises `Conflict` if the input differs."""
    program, actor = runtime.catalog.find(workflow), actor_of(actor)
    starter = _starter(program, new_ids(1)[0], data, key, idempotency_key, actor)
    return (await _start(runtime, program, [starter], starting_context(context), actor, connection))[0]


async def start_many(
    runtime: Runtime,
    workflow: Workflow[Data] | str,
    rows: Iterable[Data | Mapping[str, Any]],
    *,
    keys: Iterable[Key | None] | None = None,
    context: Mapping[str, Any] | None = None,
    actor: Actor | None = None,
    idempotency_key: str | None = None,
    connection: Any = None,
) -> list[Instance[Data]]:
    """Start an instance for each row, all in one commit: if any row is refused, none starts."""
    program, actor = runtime.catalog.find(workflow), actor_of(actor)
    if isinstance(rows, Mapping | str) or not isinstance(rows, Iterable):
        raise InvalidInput("`start_many` takes a list of rows. For one instance, use `start`.")
    given, names = list(rows), None if keys is None else list(keys)
    if names is not None and len(names) != len(given):
        raise InvalidInput(f"There are {len(given)} rows and {len(names)} keys. Give one key for each row.")
    starters = []
    for n, (id, row, key) in enumerate(zip(new_ids(len(given)), given, names or repeat(None), strict=False)):
        try:
            request = None if idempotency_key is None else f"{idempotency_key}/{n}"
            starters.append(_starter(program, id, row, key, request, actor))
        except InvalidInput as error:
            raise InvalidInput(f"rows[{n}]: {error.message}", code=error.code, fields=error.fields) from None
    return await _start(runtime, program, starters, starting_context(context), actor, connection)


def _starter(
    program: Program, id: str, given: Any, key: Key | None, request: str | None, actor: Actor | None
) -> Starter:
    name, once = program.graph.name, None
    text = None if key is None else checked_name(key, "A key")
    if text is not None:
        once = key_scope(name), text
    elif request is not None:  # by actor, so that one caller's key never returns another's instance
        once = f"request:{name}:{actor.id if actor else ''}", checked_name(request, "An idempotency key")
    if program.data and program.data.aliases and isinstance(given, Mapping):  # a repeat is compared by these names
        given = program.data.unaliased(given)
    return Starter(id, given, starting_fields(program, given), text, once)


async def _start(
    runtime: Runtime, program: Program, starters: list[Starter], context: Values, actor: Actor | None, connection: Any
) -> list[Instance[Any]]:
    async def start_all(unit: Unit, new: list[Starter] = starters) -> None:
        for starter in new:
            await unit.keep_up()
            await unit.start(starter.id, program, starter.fields, context, actor, key=starter.key)

    rehearses = pays_to_rehearse(runtime, connection, len(starters))
    rehearsal = await rehearse(runtime, {}, start_all) if rehearses else None
    async with open_unit(runtime, connection, write=True, timed=False) as unit:
        owners = await _reserve(unit, starters)
        await unit.tell_time()
        if len(starters) > 1 and program.graph.start_requirements:
            await _lock_in_order(unit, program, starters)
        repeats = [starter for starter in starters if starter.once and owners[starter.once] != starter.id]
        if repeats or not (rehearsal and unit.adopt(rehearsal)):
            await start_all(unit, [one for one in starters if not one.once or owners[one.once] == one.id])
        if repeats:
            await _require_same(unit, repeats, owners, context)
    return [snapshot(runtime, unit.states[owners[one.once] if one.once else one.id]) for one in starters]


async def _reserve(unit: Unit, starters: list[Starter]) -> dict[tuple[str, str], str]:
    """The instance that owns each key. A unique index decides: a rival waits, and wins if the first rolls back."""
    wanted = {starter.once: starter.id for starter in reversed(starters) if starter.once}
    await unit.transaction.write([(ADD_KEYS, sorted((*once, id, None) for once, id in wanted.items()))])
    owners: dict[tuple[str, str], str] = {}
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


async def _require_same(
    unit: Unit, repeats: list[Starter], owners: dict[tuple[str, str], str], context: Values
) -> None:
    await unit.flush()
    ids = [owners[starter.once] for starter in repeats if starter.once]
    firsts = {row[0]: to_record(row[1:]) for row in await unit.transaction.query("first_events", ids=ids)}
    if len(await unit.read(ids)) < len(ids) or len(firsts) < len(set(ids)):
        raise Conflict("An instance with this key is being erased. Try again.")
    for starter, id in zip(repeats, ids, strict=True):
        state = unit.states[id]
        differing = _differences(unit.programs[state.version].graph, starter, firsts[id].fields)
        differing += [] if same(state.context, context) else ["context"]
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
