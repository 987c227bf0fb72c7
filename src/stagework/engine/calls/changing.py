"""From a call's arguments to requests, and from their outcomes to what the call returns."""

from collections.abc import Iterable
from typing import Any

from msgspec.structs import replace

from stagework.core.commands import Command
from stagework.core.instance.actor import Actor
from stagework.core.instance.state import State
from stagework.engine.calls.arguments import (
    Target,
    WorkflowRef,
    actor_of,
    checked_idempotency_key,
    checked_reason,
    id_of,
    name_of,
    optional_text,
)
from stagework.engine.calls.matching import look_up, no_match
from stagework.engine.calls.scanning import by_size
from stagework.engine.commit.idempotency import Key, digest_of
from stagework.engine.commit.requests import Request, Requests
from stagework.engine.commit.routine import commit, commit_in_parts
from stagework.engine.commit.sharing import commit_one
from stagework.engine.hiding import instance_for
from stagework.engine.match import Match, MatchedId
from stagework.engine.runtime import Runtime
from stagework.engine.views import Instance, Outcome
from stagework.errors import Conflict, InvalidInput, NotFound, StoreError
from stagework.store.transaction import enclosing

GROUP = 500  # instances in one commit of a bulk call


class Change:
    """A command with the keywords that calls share, checked. It can be applied to one instance or to many."""

    def __init__(
        self, command: Command, actor: Actor | None, reason: str | None = None, idempotency_key: str | None = None
    ) -> None:
        self.command = replace(command, actor=actor_of(actor), reason=checked_reason(reason))
        self.key = checked_idempotency_key(idempotency_key)
        self.digest = digest_of(self.command) if self.key else None

    def request(self, target: Target) -> Request:
        """The request for one instance.

        A snapshot, as against an id, applies only while the instance still looks like it.
        """
        id = id_of(target)
        key = Key(id, self.key, self.digest) if self.key else None
        etags = (target.etag,) if isinstance(target, Instance) else ()
        match = target.value if isinstance(target, MatchedId) else None
        return Request(replace(self.command, instance=id), key, etags, match=match)

    async def apply(
        self,
        runtime: Runtime,
        target: Target,
        connection: Any,
        expect: str | None = None,
        workflow: WorkflowRef | None = None,
        inline: bool = False,
    ) -> Instance[Any]:
        request = self.request(target)
        if etag := optional_text(expect, "An etag"):
            request.etags = (etag, *request.etags)
        request.workflow = None if workflow is None else name_of(workflow)
        return await apply_request(runtime, request, connection, inline)

    async def apply_to_each(self, runtime: Runtime, targets: Iterable[Target], connection: Any) -> list[Outcome]:
        """Apply the command to many instances. One instance's refusal or fault never touches the others."""
        if isinstance(targets, str | Instance) or not isinstance(targets, Iterable):
            raise InvalidInput("Give a list of instances or ids.")
        requests = [await self._request_or_refusal(runtime, target, connection) for target in targets]
        valid = [request for request in requests if request.error is None]
        await _commit_in_groups(runtime, sorted(valid, key=lambda one: one.command.instance), connection)
        return [
            Outcome(one.command.instance, result_of(runtime, one) if one.state else None, one.error) for one in requests
        ]

    async def _request_or_refusal(self, runtime: Runtime, target: Target, connection: Any) -> Request:
        try:
            if isinstance(target, Match):
                if (id := await look_up(runtime, target, self.command.actor, self.key, connection)) is None:
                    raise no_match(target)
                return self.request(id)
            return self.request(target)
        except (NotFound, Conflict) as error:
            return Request(replace(self.command, instance=str(target)), error=error)


def snapshot(runtime: Runtime, state: State) -> Instance[Any]:
    return Instance(state, runtime.catalog.data_class(state.workflow))


def result_of(runtime: Runtime, request: Request) -> Instance[Any]:
    """The instance as a request left it, without the fields that are hidden from the request's actor."""
    assert request.state
    return instance_for(runtime.catalog, request.command.actor, snapshot(runtime, request.state))


async def apply_request(runtime: Runtime, request: Request, connection: Any, inline: bool = False) -> Instance[Any]:
    """Commit a request, and return its instance.

    A refusal is raised only after the commit, so that what was overdue is stored.
    """
    if inline:
        await _require_own_commit(runtime, connection)
        assert runtime.run_inline
        await runtime.run_inline(runtime, request)
    else:
        await commit_one(runtime, request, connection)
    if request.error is not None:
        raise request.error
    return result_of(runtime, request)


async def _require_own_commit(runtime: Runtime, connection: Any) -> None:
    """Refuse `inline` inside a transaction.

    A framework's connection is joined without being given, so its open transaction counts too.
    """
    if (
        connection is not None
        or enclosing()
        or (runtime.host and await (await runtime.transaction(write=False)).is_open())
    ):
        raise InvalidInput(
            "`inline=True` commits each step before the next, so it cannot join a transaction. Make the call outside "
            "it and without `connection=`, or leave `inline` out and let a worker run the steps."
        )


async def _commit_in_groups(runtime: Runtime, requests: list[Request], connection: Any) -> None:
    """Commit requests, a group at a time.

    After an outage, the requests that are left get its error. If none had succeeded, it is raised.
    """
    settled = 0

    async def commit_part(part: list[Request]) -> None:
        nonlocal settled
        await commit(runtime, Requests(part), connection)
        settled += len(part)

    async def blame(request: Request, error: Any) -> None:
        nonlocal settled
        request.state, request.error = None, error
        settled += 1

    try:
        for first in range(0, len(requests), GROUP):
            ids = [request.command.instance for request in requests[first : first + GROUP]]
            for batch in await by_size(runtime, connection, ids):
                await commit_in_parts(requests[settled : settled + len(batch)], commit_part, blame)
    except StoreError as outage:
        if not any(request.state for request in requests[:settled]):
            raise
        for request in requests[settled:]:
            request.state, request.error = None, outage
