"""The one way in which a call changes instances. A single call is a batch of one."""

from collections.abc import Iterable
from dataclasses import dataclass
from hashlib import sha256
from typing import Any

from msgspec import json

from stagework.core.actor import Actor, checked_name
from stagework.core.cascade import Command
from stagework.core.checks import checked
from stagework.core.facts import CodeFailed
from stagework.core.state import State
from stagework.core.turn import Turn
from stagework.engine.calls.arguments import (
    Target,
    WorkflowRef,
    actor_of,
    id_of,
    not_found,
    optional_text,
    reason_of,
    require_workflow,
)
from stagework.engine.commit.rehearsal import pays_to_rehearse, rehearse
from stagework.engine.commit.unit import Unit, open_unit
from stagework.engine.runtime import Runtime
from stagework.engine.views import Event, Instance, Outcome
from stagework.errors import Conflict, InvalidInput, NotAvailable, NotFound, StageworkError, StoreError
from stagework.store.database import UNAVAILABLE
from stagework.store.rows import to_event

GROUP = 500  # instances in one commit of a bulk call


@dataclass(slots=True)
class Change:
    """A command, and how it was asked for. `request` tells one call from another under the same idempotency key."""

    command: Command
    request: tuple[Any, ...]
    actor: Actor | None
    reason: str | None = None
    idempotency_key: str | None = None
    expect: str | None = None
    workflow: WorkflowRef | None = None

    def __post_init__(self) -> None:
        self.actor, self.reason = actor_of(self.actor), reason_of(self.reason)
        self.expect = optional_text(self.expect, "An etag")
        if self.idempotency_key is not None:
            self.idempotency_key = checked_name(self.idempotency_key, "An idempotency key")

    def digest(self) -> str:
        request = [*map(_as_json, self.request), self.actor and self.actor.id]
        return sha256(json.encode(request, order="sorted")).hexdigest()[:32]

    def key_conflict(self, state: State) -> Conflict:
        message = f"The idempotency key {self.idempotency_key!r} was used for another call. Use a new one."
        return Conflict(message, code="key-conflict", instance=state.id, stage=state.stage)

    def __call__(self, turn: Turn) -> None:
        self.command(turn)
        if self.reason and turn.events:
            turn.events[0].reason = self.reason


def _as_json(part: Any) -> Any:
    """Named values are taken one by one, so that the limit on nesting is the same as without a key."""
    if not isinstance(part, dict):
        return checked("input", None, part, "invalid-input")
    return {_as_json(name): checked(name[:100], None, value, "invalid-input") for name, value in part.items()}


def snapshot(runtime: Runtime, state: State) -> Instance[Any]:
    return Instance(state, runtime.catalog.programs[state.version].data)


async def change_one(runtime: Runtime, target: Target, change: Change, connection: Any) -> Instance[Any]:
    [outcome] = await _commit(runtime, [(id_of(target), target)], change, connection)
    if outcome.error is not None:
        raise outcome.error
    assert outcome.instance
    return outcome.instance


async def change_many(runtime: Runtime, targets: Iterable[Target], change: Change, connection: Any) -> list[Outcome]:
    """One instance's refusal or fault never touches the others."""
    if isinstance(targets, str | Instance) or not isinstance(targets, Iterable):
        raise InvalidInput("Give a list of instances or ids.")
    members = list(targets)
    outcomes: dict[int, Outcome] = {}
    ids = {}
    for position, target in enumerate(members):
        try:
            ids[position] = id_of(target)
        except NotFound as error:
            outcomes[position] = Outcome(str(target), None, error)
    ordered = sorted(ids, key=ids.__getitem__)
    groups = [ordered[start : start + GROUP] for start in range(0, len(ordered), GROUP)]
    outage: StoreError | None = None
    while groups:
        group = groups.pop(0)
        try:
            if outage:
                raise outage
            done = await _commit(runtime, [(ids[n], members[n]) for n in group], change, connection)
        except StageworkError as error:
            if isinstance(error, StoreError) and error.code == UNAVAILABLE:
                outage = error
            elif len(group) > 1:
                groups[:0] = [[position] for position in group]
                continue
            done = [Outcome(ids[position], None, error) for position in group]
        outcomes.update(zip(group, done, strict=True))
    if outage and not any(outcome.ok for outcome in outcomes.values()):
        raise outage
    return [outcomes[position] for position in range(len(members))]


async def _commit(
    runtime: Runtime, targets: list[tuple[str, Target]], change: Change, connection: Any
) -> list[Outcome]:
    """A refusal is returned, not raised, so that what was overdue is still committed."""
    ids, key = [id for id, _ in targets], change.idempotency_key
    digest = change.digest() if key else None
    errors: list[Exception | None] = []

    async def apply_all(unit: Unit) -> None:
        errors.clear()
        used: dict[str, str | None] = dict(await unit.transaction.query("requests", ids=ids, key=key)) if key else {}
        for id, target in targets:
            await unit.keep_up()
            try:
                await _apply(unit, id, target, change, used.get(id), digest)
            except StoreError:
                raise
            except StageworkError as error:
                errors.append(await _refusal(unit, id, error, alone=len(targets) == 1))
            else:
                errors.append(None)
                if key and id not in used:
                    used[id] = digest
                    unit.ledger.keys.append((id, key, id, digest))

    known, rehearsal = {}, None
    if not key and pays_to_rehearse(runtime, connection, len(targets)):
        async with open_unit(runtime, None, write=False) as reading:
            known = {state.id: state for state in await reading.read(ids)}
        rehearsal = await rehearse(runtime, known, apply_all)
    async with open_unit(runtime, connection, write=True, timed=False) as unit:
        await (unit.lock_known(known) if known else unit.lock(ids))
        await unit.tell_time()
        if not (rehearsal and _still_stands(unit, known) and unit.adopt(rehearsal)):
            if known:
                await unit.read(ids)  # any that did not exist a moment ago
            await apply_all(unit)
    return [
        Outcome(id, None if error else snapshot(runtime, unit.states[id]), error)
        for id, error in zip(ids, errors, strict=True)
    ]


def _still_stands(unit: Unit, known: dict[str, State]) -> bool:
    """Nobody has written to these instances since they were read, and none of their deadlines has come."""
    return unit.finds(known) and all(state.wake_at is None or state.wake_at > unit.now for state in known.values())


async def _refusal(unit: Unit, id: str, error: StageworkError, alone: bool) -> Exception:
    """The error as the caller gets it."""
    if alone and isinstance(error, NotAvailable) and error.code in ("not-available", "finished"):
        await _say_how_it_got_there(unit, unit.states[id], error)
    return error.__cause__ if isinstance(error, CodeFailed) and isinstance(error.__cause__, Exception) else error


async def _apply(unit: Unit, id: str, target: Target, change: Change, used_for: str | None, digest: str | None) -> None:
    if id not in unit.states:
        raise not_found(id)
    if change.workflow is not None:
        require_workflow(unit.states[id], change.workflow)
    await unit.catch_up(id, unit.now)
    state = unit.states[id]
    if used_for is not None:
        if used_for != digest:
            raise change.key_conflict(state)
        return
    for seen in (change.expect, target.etag if isinstance(target, Instance) else None):
        if seen is not None and seen != state.etag():
            raise await _stale(unit, state, seen)
    await unit.decide(id, change, change.actor)


async def _recent(unit: Unit, state: State, after: int, limit: int) -> list[Event]:
    await unit.flush()
    rows = await unit.transaction.query("events", instance=state.id, after=max(after, 0), limit=limit)
    return [Event.of(event) for event in map(to_event, rows) if event.revises()]


async def _stale(unit: Unit, state: State, seen: str) -> Conflict:
    prefix, _, revision = seen.rpartition("-")
    if prefix == state.id[-8:] and revision.isdecimal() and len(revision) < 18 and int(revision) < state.revision:
        events = await _recent(unit, state, max(int(revision), state.revision - 50), 50)
        story = "The instance has changed since you read it: " + "; ".join(map(str, events[-5:]))
    else:
        story = f"The etag {seen[:40]!r} is not one of this instance"
    return Conflict(f"{story}. Read it again, and decide on what it is now.", instance=state.id, stage=state.stage)


async def _say_how_it_got_there(unit: Unit, state: State, error: StageworkError) -> None:
    """The loser of a race learns who won."""
    events = await _recent(unit, state, state.revision - 10, 10)
    moves = [event for event in events if event.cause != "start" and (event.to_stage or event.cause == "abort")]
    if moves:
        error.message += f" Latest move: {moves[-1]}."
        error.args = (error.message,)
