"""Starting instances."""

from collections.abc import Iterable, Mapping
from itertools import repeat
from types import NoneType
from typing import Any
from uuid import UUID

from stagework.core import commands
from stagework.core.fields.inputs import starting_context, starting_fields
from stagework.core.instance.actor import Actor, TenantName, checked_name
from stagework.core.instance.checks import invalid_row
from stagework.core.instance.facts import Program
from stagework.core.instance.state import Values
from stagework.core.instance.tenants import ALL_TENANTS, NOTHING, overlap
from stagework.definition import Workflow
from stagework.engine.calls.arguments import actor_of, checked_idempotency_key
from stagework.engine.calls.changing import apply_request, result_of
from stagework.engine.commit import idempotency
from stagework.engine.commit.requests import Request, Requests
from stagework.engine.commit.routine import commit
from stagework.engine.runtime import Runtime
from stagework.engine.views import Data, Instance
from stagework.errors import InvalidInput, NotFound
from stagework.store.ids import new_ids
from stagework.store.queries.keys import key_scope
from stagework.values.nested_files import uploads_in
from stagework.values.plain import show

Key = str | int | UUID

MAX_PRIORITY = 1000  # each priority in use is a lane that workers look at


async def start(
    runtime: Runtime,
    workflow: Workflow[Data] | str,
    data: Data | Mapping[str, Any] | None = None,
    *,
    key: Key | None = None,
    context: Mapping[str, Any] | None = None,
    tenant: TenantName | None = None,
    priority: int = 0,
    actor: Actor | None = None,
    idempotency_key: str | None = None,
    inline: bool = False,
    connection: Any = None,
) -> Instance[Data]:
    """Start an instance. A repeated `key` returns the existing one, or raises `Conflict` if the input differs.

    It belongs to `tenant`, by default the actor's. With `inline`, the automatic stages that follow run in this call,
    and the instance is returned as they leave it. Its jobs, and its children's, go before those of lower `priority`.
    """
    program, actor, owner = runtime.catalog.find(workflow), actor_of(actor), _owner(runtime, tenant)
    _check_priority(priority)
    once = _once(program, key, actor, "request", checked_idempotency_key(idempotency_key))
    request = _request(program, new_ids(1)[0], data, starting_context(context), key, once, actor, owner, priority)
    return await apply_request(runtime, request, connection, inline)


async def start_many(
    runtime: Runtime,
    workflow: Workflow[Data] | str,
    rows: Iterable[Data | Mapping[str, Any]],
    *,
    keys: Iterable[Key | None] | None = None,
    context: Mapping[str, Any] | None = None,
    tenant: TenantName | None = None,
    priority: int = 0,
    actor: Actor | None = None,
    idempotency_key: str | None = None,
    connection: Any = None,
) -> list[Instance[Data]]:
    """Start an instance for each row, all in one commit: if any row is refused, none starts."""
    program, actor, owner = runtime.catalog.find(workflow), actor_of(actor), _owner(runtime, tenant)
    _check_priority(priority)
    if isinstance(rows, Mapping | str) or not isinstance(rows, Iterable):
        raise InvalidInput("`start_many` takes a list of rows. For one instance, use `start`.")
    given, names = list(rows), None if keys is None else list(keys)
    if names is not None and len(names) != len(given):
        raise InvalidInput(f"There are {len(given)} rows and {len(names)} keys. Give one key for each row.")
    requests, shared, batch_key = [], starting_context(context), checked_idempotency_key(idempotency_key)
    for n, (id, row, key) in enumerate(zip(new_ids(len(given)), given, names or repeat(None), strict=False)):
        try:
            once = _once(program, key, actor, "requests", batch_key and f"{batch_key}/{n}")
            requests.append(_request(program, id, row, shared, key, once, actor, owner, priority))
        except InvalidInput as error:
            raise invalid_row(n, error) from None
    await commit(runtime, Requests(requests), connection)
    return [result_of(runtime, request) for request in requests if request.state]


def _owner(runtime: Runtime, tenant: TenantName | None) -> str | None:
    """The tenant of a new instance: the one named, else the one to which the call is confined."""
    owner = runtime.reach if tenant is None else overlap(runtime.reach, checked_name(tenant, "A tenant"))
    if owner == NOTHING:
        raise NotFound("That tenant is not the caller's. An actor starts instances only in their own tenant.")
    return None if owner is ALL_TENANTS else owner


def _check_priority(priority: int) -> None:
    if not isinstance(priority, int) or isinstance(priority, bool) or abs(priority) > MAX_PRIORITY:
        bounds = f"from -{MAX_PRIORITY} to {MAX_PRIORITY}"
        raise InvalidInput(f"`priority` must be a whole number {bounds}, not {show(priority)}. Higher goes first.")


def _once(
    program: Program, key: Key | None, actor: Actor | None, call: str, text: str | None
) -> tuple[str, str] | None:
    """The scope and the key under which an instance starts only once: its business key, else its idempotency key.

    The latter is by actor, so that one caller's key never returns another's instance, and by `call`, so that a single
    start's key is never taken for that of a row in a bulk start.
    """
    if key is not None:
        return key_scope(program.graph.name), checked_name(key, "A key")
    return (f"{call}:{program.graph.name}:{actor.id if actor else ''}", text) if text else None


def _request(
    program: Program,
    id: str,
    given: Any,
    context: Values,
    key: Key | None,
    once: tuple[str, str] | None,
    actor: Actor | None,
    tenant: str | None,
    priority: int,
) -> Request:
    if program.data and program.data.aliases and isinstance(given, Mapping):  # a repeat is compared by these names
        given = program.data.unaliased(given)
    fields = starting_fields(program, given)
    business_key = once[1] if once and key is not None else None
    uploads = uploads_in(given) if program.has_files else {}
    command = commands.Start(
        program.graph.version, fields, context, business_key, tenant, uploads, int(priority), instance=id, actor=actor
    )
    if once is None:
        return Request(command)
    named = given or () if isinstance(given, (dict, NoneType, Mapping)) else fields
    return Request(command, idempotency.Key(*once, given=named, tenant=tenant))
