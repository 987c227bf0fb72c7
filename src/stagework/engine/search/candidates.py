"""Where to look for a viewer's instances, so that a list need not try everyone's."""

from dataclasses import replace

from stagework.core import visibility
from stagework.core.actor import Actor
from stagework.core.lookups import key
from stagework.core.tasks.inboxes import own_inboxes
from stagework.engine.commit.unit import Unit
from stagework.engine.search.filters import Filters
from stagework.engine.visibility.viewer import Viewer
from stagework.store import queries
from stagework.store.queries import listings
from stagework.store.queries.listings import Source

MAX_INDEXED = 2_000  # entries read from each of the viewer's own inboxes


async def parts(unit: Unit, viewer: Viewer, wanted: Filters) -> list[Filters] | None:
    """Parts of what is wanted that hold all that the viewer sees of it, and more. None if it could be any of it."""
    runtime, actor, workflow = unit.runtime, viewer.actor, wanted.workflow
    if viewer.is_operator or runtime.viewing.visible or wanted.own_listing():
        return None
    own = replace(wanted, lookups=(key("actor", actor.id),))
    graphs = [program.graph for program in runtime.catalog.current.values()]
    families = {name for graph in graphs for branch in visibility.branches_of(graph) for name in (graph.name, branch)}
    with_branches = bool(families) if workflow is None else workflow in families
    if wanted.status not in (None, "running") and not with_branches:  # an instance that has ended waits for nobody
        return [own]
    addressed = await _addressed_to(unit, actor)
    # With more tasks than were read, the stages that may hold them are searched: matches there are many.
    is_searched = visibility.needs_search if len(addressed) < MAX_INDEXED else visibility.could_address
    stages = [(one.name, node.name) for one in graphs for node in one.stages.values() if is_searched(one, node, actor)]
    found = [own, replace(wanted, ids=frozenset(addressed))]
    found += [
        replace(wanted, workflow=name, stage=stage, status="running")
        for name, stage in stages
        if workflow in (None, name) and wanted.stage in (None, stage)
    ]
    if not with_branches:
        return found
    starts: list[Source] = [listings.looked_up(key("actor", actor.id)), listings.Given(addressed)]
    starts += [listings.in_stage(*place, "running") for place in stages if place[0] in families]
    relatives = await _relatives(unit, starts)
    return None if relatives is None else [*found, replace(wanted, ids=frozenset(relatives))]


async def _addressed_to(unit: Unit, actor: Actor) -> list[str]:
    """The instances with a task for this actor by name or by role, up to a limit for each."""
    await unit.tell_time()
    transaction, ids = unit.transaction, []
    represented = await queries.stand_ins.represented(transaction, actor.id, unit.now, transaction.reach)
    for inbox in own_inboxes(actor, represented):
        entries = await queries.lookups.ranked(
            transaction, key("inbox", inbox), queries.lookups.BEFORE_ALL, MAX_INDEXED
        )
        ids += [entry.instance for entry in entries]
    return ids


async def _relatives(unit: Unit, starts: list[Source]) -> list[str] | None:
    """Every member of the families of the instances in these sources. None if those are too many to gather."""
    ids = [id for source in starts for id in await source.page(unit.transaction, limit=MAX_INDEXED)]
    if len(ids) >= MAX_INDEXED:
        return None
    members = generation = await queries.instances.roots(unit.transaction, ids)
    while generation := await queries.instances.children(unit.transaction, generation):
        members = members + generation
    return members
