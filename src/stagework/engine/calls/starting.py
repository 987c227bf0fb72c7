"""Starting instances."""

from collections.abc import Iterable, Mapping
from itertools import repeat
from typing import Any
from uuid import UUID

from stagework.core.actor import Actor, checked_name
from stagework.core.facts import Program
from stagework.core.inputs import starting_context, starting_fields
from stagework.core.state import Values
from stagework.definition import Workflow
from stagework.engine.calls.arguments import actor_of
from stagework.engine.calls.changing import snapshot
from stagework.engine.commit.shared_starts import start_one
from stagework.engine.commit.starters import Starter, start_batch
from stagework.engine.ids import new_ids
from stagework.engine.runtime import Runtime
from stagework.engine.views import Data, Instance
from stagework.errors import InvalidInput

Key = str | int | UUID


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
    starter = _starter(program, new_ids(1)[0], data, starting_context(context), key, idempotency_key, actor)
    return snapshot(runtime, await start_one(runtime, starter, connection))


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
    starters, shared = [], starting_context(context)
    for n, (id, row, key) in enumerate(zip(new_ids(len(given)), given, names or repeat(None), strict=False)):
        try:
            request = None if idempotency_key is None else f"{idempotency_key}/{n}"
            starters.append(_starter(program, id, row, shared, key, request, actor))
        except InvalidInput as error:
            raise InvalidInput(f"rows[{n}]: {error.message}", code=error.code, fields=error.fields) from None
    return [snapshot(runtime, state) for state in await start_batch(runtime, starters, connection)]


def _starter(
    program: Program, id: str, given: Any, context: Values, key: Key | None, request: str | None, actor: Actor | None
) -> Starter:
    name, once = program.graph.name, None
    text = None if key is None else checked_name(key, "A key")
    if text is not None:
        once = key_scope(name), text
    elif request is not None:  # by actor, so that one caller's key never returns another's instance
        once = f"request:{name}:{actor.id if actor else ''}", checked_name(request, "An idempotency key")
    if program.data and program.data.aliases and isinstance(given, Mapping):  # a repeat is compared by these names
        given = program.data.unaliased(given)
    return Starter(id, program, given, starting_fields(program, given), context, actor, text, once)
