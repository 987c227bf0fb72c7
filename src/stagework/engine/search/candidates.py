"""Where to look for a viewer's instances, so that a list need not try everyone's.

A page of `p` can be had by gathering the ids of the viewer's `m` instances, or by trying about `p * n / m` of the `n`
that could be theirs. So ids are gathered up to a multiple of the square root of `p * n`.
"""

from contextlib import suppress
from dataclasses import replace
from math import isqrt

from stagework.core.instance.actor import Actor
from stagework.core.lookups import key
from stagework.core.reading import visibility
from stagework.core.tasks.inboxes import own_inboxes
from stagework.definition.graph import Graph
from stagework.engine.commit.unit import Unit
from stagework.engine.search.filters import Filters
from stagework.engine.visibility.viewer import Viewer
from stagework.errors import NotFound
from stagework.store import queries
from stagework.store.queries.tallies import Tally, instances_in

TRY_COST = 50  # trying an instance is about so many times the work of gathering an id
ALWAYS_GATHERED, MOST_GATHERED = 2_000, 200_000  # ids, under one key


async def parts(unit: Unit, viewer: Viewer, wanted: Filters, expected: int) -> list[Filters] | None:
    """Parts of what is wanted that hold all that the viewer sees of it, and more. None if it could be any of it.

    `expected` is how many instances the caller is likely to take.
    """
    transaction, actor, workflow = unit.transaction, viewer.actor, wanted.workflow
    if viewer.is_operator or unit.runtime.viewing.visible or wanted.own_listing():
        return None
    took_part, tallies = key("actor", actor.id), await queries.tallies.read(transaction)
    graphs = await _graphs(unit, tallies)
    families = {name for one in graphs.values() for part in visibility.branches_of(one) for name in (one.name, part)}
    with_branches = bool(families) if workflow is None else workflow in families
    found = [replace(wanted, lookups=(took_part,))]
    if wanted.status not in (None, "running") and not with_branches:  # an instance that has ended waits for nobody
        return found
    searched, indexed = _stages(tallies, graphs, actor)
    addressed, is_all = await _addressed_to(unit, actor, _most_gathered(expected, indexed))
    searched += [] if is_all else indexed
    found.append(replace(wanted, ids=frozenset(addressed)))
    found += [
        replace(wanted, workflow=one.workflow, stage=one.stage, status="running")
        for one in searched
        if workflow in (None, one.workflow) and wanted.stage in (None, one.stage)
    ]
    if not with_branches:
        return found
    stages = [one for one in searched if one.workflow in families]
    room = _most_gathered(expected, tallies) - len(addressed) - instances_in(stages)
    if room < 0 or await queries.lookups.exceeds(transaction, took_part, room):
        return None
    in_stages = [queries.listings.in_stage(one.workflow, one.stage, one.status) for one in stages]
    for listing in queries.listings.looked_up(took_part), *in_stages:
        addressed += await listing.page(transaction, None, MOST_GATHERED, descending=False)
    return [*found, replace(wanted, ids=frozenset(await _relatives(unit, addressed)))]


def _most_gathered(expected: int, tried_otherwise: list[Tally]) -> int:
    return min(max(isqrt(TRY_COST * expected * instances_in(tried_otherwise)), ALWAYS_GATHERED), MOST_GATHERED)


async def _graphs(unit: Unit, tallies: list[Tally]) -> dict[str, Graph]:
    """The graph of each workflow that has instances, also if this process was not given it."""
    graphs = {}
    for name in {tally.workflow for tally in tallies if tally.instances}:
        with suppress(NotFound):  # the database has lost its definitions
            graphs[name] = (await unit.runtime.catalog.stored(unit.transaction, name, None)).graph
    return graphs


def _stages(tallies: list[Tally], graphs: dict[str, Graph], actor: Actor) -> tuple[list[Tally], list[Tally]]:
    """The stages whose instances may address the actor: unknown to their inboxes, and only through those."""
    searched, indexed = [], []
    for tally in tallies:
        if tally.instances and tally.status == "running" and (graph := graphs.get(tally.workflow)):
            stage = graph.stages.get(tally.stage)  # None if only an older version has it
            if stage and visibility.needs_search(graph, stage, actor):
                searched.append(tally)
            elif stage is None or stage.kind == "manual":  # any task can be assigned, also one that names nobody
                indexed.append(tally)
    return searched, indexed


async def _addressed_to(unit: Unit, actor: Actor, most: int) -> tuple[list[str], bool]:
    """The instances with a task for this actor by name or by role, and whether those are all of them."""
    await unit.tell_time()
    transaction, lookups = unit.transaction, queries.lookups
    represented = await queries.stand_ins.represented(transaction, actor.id, unit.now, transaction.reach)
    ids, is_all = [], True
    for inbox in (key("inbox", name) for name in own_inboxes(actor, represented)):
        entries = await lookups.ranked(transaction, inbox, lookups.BEFORE_ALL, ALWAYS_GATHERED)
        first = [entry.instance for entry in entries]
        if len(first) < ALWAYS_GATHERED:
            ids += first
        elif await lookups.exceeds(transaction, inbox, most):
            ids, is_all = ids + first, False
        else:
            ids += await lookups.with_any(transaction, [inbox])
    return ids, is_all


async def _relatives(unit: Unit, ids: list[str]) -> list[str]:
    """Every member of the families of these instances."""
    members = generation = await queries.instances.roots(unit.transaction, ids)
    while generation := await queries.instances.children(unit.transaction, generation):
        members = members + generation
    return members
