"""Finding the instance that a `Match` names."""

from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from stagework.core import reasons
from stagework.core.instance.actor import Actor, checked_name
from stagework.core.instance.checks import checked, invalid
from stagework.core.instance.state import UniqueValue
from stagework.core.instance.tenants import ALL_TENANTS
from stagework.definition.graph import Graph
from stagework.engine.calls.arguments import checked_idempotency_key, name_of, not_found
from stagework.engine.commit.unit import Unit, open_unit
from stagework.engine.match import Match, MatchedId, Typed
from stagework.engine.runtime import Runtime
from stagework.errors import InvalidInput, NotFound, suggest
from stagework.store import queries
from stagework.values.plain import BadValue
from stagework.values.shapes.identity import identity

T = TypeVar("T")


def no_match(match: Match) -> NotFound:
    return reasons.NO_MATCH(workflow=match.workflow, field=match.field)


async def wanted(unit: Unit, match: Match) -> tuple[Graph, UniqueValue]:
    """The version by which a `Match` is read, and the value that it names in the caller's own tenant."""
    runtime = unit.runtime
    graph = (await runtime.catalog.stored(unit.transaction, name_of(match.workflow), None)).graph
    tenant = None if runtime.reach is ALL_TENANTS else runtime.reach
    if match.field == "key":
        return graph, UniqueValue(graph.name, tenant, "", checked_name(match.value, "A key"))
    if match.field not in graph.unique:
        hint = suggest(match.field, ["key", *graph.unique])
        raise InvalidInput(f"{graph.name!r} has no unique field {match.field[:100]!r}. {hint}")
    shape, given = graph.fields[match.field].shape, match.value
    try:
        stored = checked(match.field, shape, shape.parse(str(given)) if isinstance(given, Typed) else given)
    except BadValue as error:
        raise invalid({match.field: error.message}) from None
    if stored in (None, ""):
        raise invalid({match.field: "an empty value matches nothing. Give the value to look for."})
    return graph, UniqueValue(graph.name, tenant, match.field, identity(shape, stored))


async def look_up(
    runtime: Runtime, match: Match, actor: Actor | None, idempotency_key: str | None, connection: Any
) -> MatchedId | None:
    """The id of the instance that fits. A call that has been made before finds the instance that it found then.

    No instance fits by a field that is hidden from the actor.
    """
    async with open_unit(runtime, connection, write=False) as unit:
        _, value = await wanted(unit, match)
        ids = []
        if key := checked_idempotency_key(idempotency_key):
            ids = await queries.keys.owners(unit.transaction, queries.keys.matched_scope(value), key)
        ids = ids or await queries.keys.owners(unit.transaction, *queries.keys.shared_name(value))
        states = [
            one for one in await unit.read(ids) if value.field not in runtime.catalog.field_rule.hidden(actor, one)
        ]
    if len(states) > 1:
        raise reasons.MATCH_AMBIGUOUS(field=match.field)
    if not states:
        return None
    found = MatchedId(states[0].id)
    found.value = value._replace(tenant=states[0].tenant)
    return found


@contextmanager
def unseen_as_unmatched(match: Match, id: str) -> Iterator[None]:
    """Turn "no such id" into "no match".

    An instance that the caller may not see must not give away that it exists, nor its id.
    """
    try:
        yield
    except NotFound as error:
        if error.why == not_found(id).why:
            raise no_match(match) from None
        raise


def has_match(args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    return Match in map(type, args) or Match in map(type, kwargs.values())


async def call_with_ids(
    call: Callable[..., Coroutine[Any, Any, T]], actor: Actor | None, runtime: Runtime, /, *args: Any, **kwargs: Any
) -> T:
    """Make one of the engine's calls, with the id of its instance in the place of a `Match`."""
    match = next(one for one in (*args, *kwargs.values()) if isinstance(one, Match))
    id = await look_up(runtime, match, actor, kwargs.get("idempotency_key"), kwargs.get("connection"))
    if id is None:
        raise no_match(match)
    args = tuple(id if one is match else one for one in args)
    kwargs = {name: id if one is match else one for name, one in kwargs.items()}
    with unseen_as_unmatched(match, id):
        return await call(runtime, *args, **kwargs)
