"""Where to look for an actor's instances, so that a list need not try everyone's."""

from collections.abc import Iterator
from contextlib import suppress
from heapq import merge
from itertools import groupby
from typing import Any, TypedDict

from stagework.core.actor import Actor
from stagework.core.lookups import key
from stagework.core.state import Status
from stagework.core.tasks import own_inboxes
from stagework.engine.commit.unit import open_unit
from stagework.engine.runtime import Runtime
from stagework.engine.views import Instance
from stagework.errors import NotFound
from stagework.store.queries import lookups
from stagework.web.audience import could_address, needs_search
from stagework.web.policy import Policy

MAX_INDEXED = 2_000

Entry = tuple[str, Instance[Any] | None, bool]  # an id, its instance if that is read, and whether the actor took part


class Selection(TypedDict, total=False):
    stage: str | None
    status: Status | None
    incident: bool
    parent: str | None
    subject: tuple[str, str] | None
    newest_first: bool


def candidates(
    policy: Policy, actor: Actor, workflow: str | None, wanted: Selection, after: str | None, size: int
) -> Iterator[tuple[Instance[Any], bool]]:
    """In order, each selected instance that the actor might see, and whether they took part in it."""
    descending = wanted.get("newest_first", False)

    def listed(**narrower: Any) -> Iterator[Entry]:
        cursor, limit = after, size
        while True:
            page = policy.engine.list(**{"workflow": workflow, **wanted, **narrower}, limit=limit, after=cursor)
            yield from ((one.id, one, "involving" in narrower) for one in page)
            if (cursor := page.next) is None:
                return
            limit = max(limit, 200)

    sources = [listed(involving=actor)]
    if policy.visible or wanted.get("parent") or wanted.get("subject") or wanted.get("incident"):
        sources.append(listed())
    elif wanted.get("status") in (None, "running"):
        ids = sorted(set(found := policy.run(addressed_to, actor)), reverse=descending)
        sources.append((id, None, False) for id in ids if after is None or (id < after if descending else id > after))
        # With more tasks than were read, the stages that may hold them are searched: matches there are many.
        searched = needs_search if len(found) < MAX_INDEXED else could_address
        sources += [
            listed(workflow=name, stage=stage.name, status="running")
            for name, graph in policy.workflows.items()
            if workflow in (None, name)
            for stage in graph.stages.values()
            if wanted.get("stage") in (None, stage.name) and searched(graph, stage, actor)
        ]
    for id, group in groupby(merge(*sources, key=lambda entry: entry[0], reverse=descending), lambda entry: entry[0]):
        entries = list(group)
        with suppress(NotFound):  # erased since the index was read
            one = next((one for _, one, _ in entries if one), None) or policy.engine.get(id)
            if workflow in (None, one.workflow) and wanted.get("stage") in (None, one.stage):
                yield one, any(took_part for _, _, took_part in entries)


async def addressed_to(runtime: Runtime, actor: Actor) -> list[str]:
    """The instances with a task for this actor by name or by role, up to a limit for each."""
    ids = []
    async with open_unit(runtime, None, write=False) as unit:
        for box in own_inboxes(actor):
            entries = await lookups.ranked(unit.transaction, key("inbox", box), lookups.BEFORE_ALL, MAX_INDEXED)
            ids += [entry.instance for entry in entries]
    return ids
