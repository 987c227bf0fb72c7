"""Where to look for a viewer's instances, so that a list need not try everyone's."""

from collections.abc import AsyncIterator
from typing import Any, NamedTuple, TypedDict

from stagework.core.actor import Actor
from stagework.core.lookups import key
from stagework.core.state import Status
from stagework.core.tasks.inboxes import own_inboxes
from stagework.core.visibility import could_address, needs_search
from stagework.engine import paging
from stagework.engine.calls import reading
from stagework.engine.commit.unit import open_unit
from stagework.engine.runtime import Runtime
from stagework.engine.views import Instance
from stagework.engine.visibility.viewer import Viewer
from stagework.errors import NotFound
from stagework.store.queries import lookups, stand_ins

MAX_INDEXED = 2_000  # entries read from each of the viewer's own inboxes


class Selection(TypedDict, total=False):
    """The filters and the order of a list."""

    workflow: str | None
    stage: str | None
    status: Status | None
    incident: bool
    parent: str | None
    subject: tuple[str, str] | None
    newest_first: bool


class _Lead(NamedTuple):
    """An instance that one source suggests."""

    id: str
    instance: Instance[Any] | None = None  # None until it is read
    took_part: bool = False


async def candidates(
    runtime: Runtime, viewer: Viewer, wanted: Selection, after: str | None
) -> AsyncIterator[tuple[Instance[Any], bool]]:
    """In order, each selected instance that the viewer might see, and whether they are known to have taken part."""
    sources = await _sources(runtime, viewer, wanted, after)
    async for leads in _merged(sources, descending=wanted.get("newest_first", False)):
        instance = next((lead.instance for lead in leads if lead.instance), None)
        try:
            instance = instance or await reading.get(runtime, leads[0].id)
        except NotFound:  # erased since the index was read
            continue
        if wanted.get("workflow") in (None, instance.workflow) and wanted.get("stage") in (None, instance.stage):
            yield instance, any(lead.took_part for lead in leads)


async def _sources(
    runtime: Runtime, viewer: Viewer, wanted: Selection, after: str | None
) -> list[AsyncIterator[_Lead]]:
    actor = viewer.actor
    if viewer.is_operator:
        return [_listed(runtime, wanted, after)]
    own = _listed(runtime, wanted, after, involving=actor)
    if viewer.visible or wanted.get("parent") or wanted.get("subject") or wanted.get("incident"):
        return [own, _listed(runtime, wanted, after)]
    if wanted.get("status") not in (None, "running"):  # an instance that has ended waits for nobody
        return [own]
    addressed = await _addressed_to(runtime, actor)
    # With more tasks than were read, the stages that may hold them are searched: matches there are many.
    is_searched = needs_search if len(addressed) < MAX_INDEXED else could_address
    searches = [
        _listed(runtime, {**wanted, "workflow": name, "stage": stage.name, "status": "running"}, after)
        for name, program in runtime.catalog.current.items()
        if wanted.get("workflow") in (None, name)
        for stage in program.graph.stages.values()
        if wanted.get("stage") in (None, stage.name) and is_searched(program.graph, stage, actor)
    ]
    return [own, _unread(addressed, after, descending=wanted.get("newest_first", False)), *searches]


async def _listed(
    runtime: Runtime, wanted: Selection, after: str | None, involving: Actor | None = None
) -> AsyncIterator[_Lead]:
    async def read(last: Instance[Any] | None, limit: int) -> list[Instance[Any]]:
        return await reading.list_instances(runtime, **wanted, involving=involving, limit=limit, after=last or after)

    async for instance in paging.read_all(read):
        yield _Lead(instance.id, instance, took_part=involving is not None)


async def _unread(ids: list[str], after: str | None, descending: bool) -> AsyncIterator[_Lead]:
    for id in sorted(set(ids), reverse=descending):
        if after is None or (id < after if descending else id > after):
            yield _Lead(id)


async def _addressed_to(runtime: Runtime, actor: Actor) -> list[str]:
    """The instances with a task for this actor by name or by role, up to a limit for each."""
    ids = []
    async with open_unit(runtime, None, write=False) as unit:
        await unit.tell_time()
        for inbox in own_inboxes(
            actor, await stand_ins.represented(unit.transaction, actor.id, unit.now, runtime.reach)
        ):
            entries = await lookups.ranked(unit.transaction, key("inbox", inbox), lookups.BEFORE_ALL, MAX_INDEXED)
            ids += [entry.instance for entry in entries]
    return ids


async def _merged(sources: list[AsyncIterator[_Lead]], descending: bool) -> AsyncIterator[list[_Lead]]:
    """The leads of several ordered sources in one order, with those of the same instance together."""
    heads: dict[AsyncIterator[_Lead], _Lead] = {}
    while True:
        for source in sources:
            if lead := await anext(source, None):
                heads[source] = lead
        if not heads:
            return
        id = (max if descending else min)(lead.id for lead in heads.values())
        sources = [source for source, lead in heads.items() if lead.id == id]
        yield [heads.pop(source) for source in sources]
