"""The engine's reads, for a viewer. What they do not see does not exist. Pages are bounded as `paging.py` says."""

from collections.abc import AsyncIterator
from dataclasses import replace
from datetime import datetime
from typing import IO, Any, Unpack

from stagework.core import redaction
from stagework.core.explanation import Explanation
from stagework.core.visibility import could_mean
from stagework.engine import paging
from stagework.engine.calls import files, inboxes, people, reading
from stagework.engine.runtime import Runtime
from stagework.engine.views import Event, Instance, Page, Task, state_of
from stagework.engine.visibility.candidates import Selection, candidates
from stagework.engine.visibility.viewer import Viewer, graph_of, require_visible, sees
from stagework.values.files import File


async def get(runtime: Runtime, viewer: Viewer, id: str) -> Instance[Any]:
    return viewer.shown(await require_visible(runtime, viewer, id))


async def find(runtime: Runtime, viewer: Viewer, workflow: str, key: str) -> Instance[Any] | None:
    found = await reading.find(runtime, workflow, key)
    return viewer.shown(found) if found and await sees(runtime, viewer, found) else None


async def state_at(runtime: Runtime, viewer: Viewer, id: str, time: datetime) -> Instance[Any] | None:
    then = await reading.state_at(runtime, await require_visible(runtime, viewer, id), time)
    return then and viewer.shown(then)


async def open_file(runtime: Runtime, viewer: Viewer, id: str, file: str) -> tuple[File, IO[bytes]]:
    return await files.find_and_open(runtime, await get(runtime, viewer, id), file)


async def explain(runtime: Runtime, viewer: Viewer, id: str) -> Explanation:
    if viewer.is_operator:
        return await people.explain(runtime, id, viewer.actor)
    instance = await require_visible(runtime, viewer, id)
    shown = redaction.explanation(await people.explain(runtime, id, viewer.actor))
    if shown.undo_to and not await made_undoable_move(runtime, viewer, instance):
        return replace(shown, undo_to=None)
    return shown


async def made_undoable_move(runtime: Runtime, viewer: Viewer, instance: Instance[Any]) -> bool:
    """Whether `undo` would take back the viewer's own move. Taking back another's is a repair."""
    undo = state_of(instance).undo
    moves = await reading.history(runtime, instance, after=undo.seq - 1, limit=1) if undo else []
    return any(move.actor and move.actor.id == viewer.actor.id for move in moves)


async def history(
    runtime: Runtime, viewer: Viewer, id: str, *, limit: int, after: int | None = None, newest_first: bool = False
) -> Page[Event]:
    """A page of an instance's events. Its `next` is a `seq`, as text."""

    async def read(last: Event | None, size: int) -> list[Event]:
        return await reading.history(
            runtime, id, after=last.seq if last else after, limit=size, newest_first=newest_first
        )

    async def entries() -> AsyncIterator[tuple[str, list[Event]]]:
        async for event in paging.read_all(read):
            yield str(event.seq), [event] if viewer.is_operator else _public_events(event)

    if not viewer.is_operator:
        await require_visible(runtime, viewer, id)
    return await paging.fill(entries(), limit)


def _public_events(full: Event) -> list[Event]:
    """The event as all but operators get it, or nothing if it is hidden from them."""
    if full.cause not in redaction.PUBLIC_CAUSES:
        return []
    note, why = redaction.note(full.cause, full.note, full.why)
    input = full.input if redaction.PUBLIC_CAUSES[full.cause] else {}
    return [replace(full, error=redaction.event_failure(full.cause, full.error), input=input, note=note, why=why)]


async def list_instances(
    runtime: Runtime, viewer: Viewer, *, limit: int, after: str | None = None, **wanted: Unpack[Selection]
) -> Page[Instance[Any]]:
    async def entries() -> AsyncIterator[tuple[str, list[Instance[Any]]]]:
        async for instance, took_part in candidates(runtime, viewer, wanted, after):
            is_seen = await sees(runtime, viewer, instance, by_default=took_part)
            yield instance.id, [viewer.shown(instance)] if is_seen else []

    return await paging.fill(entries(), limit)


async def inbox(
    runtime: Runtime, viewer: Viewer, *, limit: int, after: str | None = None, workflow: str | None = None
) -> Page[Task]:
    """The viewer's tasks. `limit` counts instances."""
    # Under the default rule, a task that names nobody is only for those who took part, and the index knows who did.
    involved = not (viewer.is_operator or viewer.visible)

    async def entries() -> AsyncIterator[tuple[str, list[Task]]]:
        found = inboxes.tasks_of(runtime, viewer.actor, workflow, after, limit + 1, involved=involved)
        async for cursor, tasks in found:
            instance = tasks[0].instance
            is_meant = any(_is_meant_for(runtime, viewer, task) for task in tasks)
            if await sees(runtime, viewer, instance, by_default=is_meant):
                yield cursor, [replace(task, instance=viewer.shown(instance)) for task in tasks]
            else:
                yield cursor, []

    return await paging.fill(entries(), limit)


def _is_meant_for(runtime: Runtime, viewer: Viewer, task: Task) -> bool:
    graph = graph_of(runtime, task.instance)
    actions = [graph.action(task.stage, task.activity, name) for name in task.actions]
    return task.holder == viewer.actor.id or any(could_mean(action, viewer.actor) for action in actions)
