"""Reading the application's directory, for the calls that do so outside any instance."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any

from stagework.core.instance.actor import Actor
from stagework.core.instance.facts import RecordsUnavailable
from stagework.core.instance.tenants import ALL_TENANTS, NOTHING, Reach, overlap
from stagework.engine.application.directory import ListedPeople
from stagework.engine.runtime import Runtime


async def person(runtime: Runtime, id: str) -> Actor | None:
    """The directory's entry; None if it has none, or if there is no directory."""
    if (directory := runtime.directory) is None:
        return None
    found = await _ask(runtime, lambda: directory.get(id), lambda one: [] if one is None else [one])
    return found[0] if found else None


async def with_role(runtime: Runtime, role: str, tenant: str | None) -> list[Actor]:
    if (directory := runtime.directory) is None:
        return []
    return await _ask(runtime, lambda: directory.with_role(role, tenant), list)


async def search(runtime: Runtime, text: str, tenant: Reach, limit: int | None) -> list[Actor]:
    """The people who fit what someone has typed, best first."""
    if (directory := runtime.directory) is None:
        return []
    if isinstance(directory, ListedPeople):
        return directory.search(text, tenant)[:limit]
    named = None if tenant is ALL_TENANTS else tenant  # an application's directory is asked about one tenant
    return await _ask(runtime, lambda: directory.search(text, named), lambda found: list(islice(found, limit)))


async def colleague(runtime: Runtime, actor: Actor, id: str) -> Actor | None:
    """`person`, as far as an actor may know the directory: the people of the tenant that the call reaches."""
    found = await person(runtime, id)
    return found if found and _is_within(overlap(runtime.reach, actor.tenant), found) else None


async def colleagues(runtime: Runtime, actor: Actor, text: str, limit: int) -> list[Actor]:
    reach = overlap(runtime.reach, actor.tenant)
    return [one for one in await search(runtime, text, reach, limit) if _is_within(reach, one)]


def _is_within(reach: Reach, person: Actor) -> bool:
    """Staff are everyone's colleagues."""
    return overlap(reach, person.tenant) != NOTHING


async def _ask(runtime: Runtime, question: Callable[[], Any], listed: Callable[[Any], list[Any]]) -> list[Actor]:
    with reporting_failure():
        # The directory may block, and a call that awaits is on the application's event loop.
        answer = await asyncio.to_thread(question) if runtime.awaits else question()
        found = listed(await runtime.resolve(answer))
        if not all(isinstance(one, Actor) for one in found):
            raise TypeError("it gave something other than an Actor.")
    return found


@contextmanager
def reporting_failure() -> Iterator[None]:
    """Around a call of the directory. Its failure is an outage to the caller, who may try again."""
    try:
        yield
    except Exception as error:
        raise RecordsUnavailable(f"The directory failed with {type(error).__name__}: {error}") from error
