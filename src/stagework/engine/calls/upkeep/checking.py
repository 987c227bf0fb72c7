"""What this code would do to the instances that are already running. It writes nothing, not even tables."""

from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Iterable, Iterator
from dataclasses import replace
from typing import Any

from stagework.core.fields.unique import identities
from stagework.core.instance.actor import Actor
from stagework.core.instance.facts import Program
from stagework.core.instance.state import State, UniqueValue
from stagework.definition.compile.checks import reachable
from stagework.definition.graph import Graph, StageNode, compensation_place
from stagework.engine.calls.arguments import WorkflowRef
from stagework.engine.calls.scanning import Meter, by_size, read, read_pages, scan
from stagework.engine.calls.upkeep.upgrading import has_tables
from stagework.engine.catalog import Catalog
from stagework.engine.commit.unit import Unit, open_unit
from stagework.engine.runtime import Runtime
from stagework.engine.upkeep_views import Check, Finding, FindingKind, Progress
from stagework.engine.visibility.viewer import require_operator
from stagework.store import queries
from stagework.store.lanes import place_of
from stagework.store.queries.keys import unique_name
from stagework.values.plain import BadValues

EXAMPLES = 3
Fault = tuple[FindingKind, str]


async def check(
    runtime: Runtime,
    workflow: WorkflowRef | None = None,
    *,
    progress: Progress | None = None,
    actor: Actor | None = None,
    connection: Any = None,
) -> Check:
    """Compare this code with the live instances: stages that are gone, missing code, and data that does not fit."""
    require_operator(runtime, actor, "check")
    catalog, meter = runtime.catalog, Meter(progress)
    programs = list(catalog.current.values()) if workflow is None else [catalog.find(workflow)]
    if not await has_tables(runtime):
        return Check(0, (), {})
    runtime = replace(runtime, create_tables=False)
    running: Counter[str] = Counter()
    for tally in await read(runtime, connection, queries.tallies.read):
        if tally.status == "running":
            running[tally.workflow] += tally.instances
    meter.total = sum(running[program.graph.name] for program in programs)
    lanes = [one.lane for one in await read(runtime, connection, queries.jobs.backlog, now=0)]
    findings, rolling_back = [], await _ended_in_rollback(runtime, connection, lanes)
    for program in programs:
        name, inspector = program.graph.name, Inspector(catalog, program)
        orphaned = [one for one in lanes if one.startswith(f"{name}.") and inspector.lacks(place_of(one))]
        async for ids in _live_ids(runtime, connection, name, orphaned, rolling_back[name]):
            async with open_unit(runtime, connection, write=False) as unit:
                states = await unit.read(ids)
                await inspector.read_holders(unit, states)
                for state in states:
                    inspector.inspect(state)
                    await inspector.inspect_descendants(unit, state)
            meter.add(len(ids))
        findings += inspector.findings()
    unchecked = {name: count for name, count in sorted(running.items()) if count and name not in catalog.current}
    return Check(meter.done, tuple(findings), unchecked)


async def _ended_in_rollback(runtime: Runtime, connection: Any, lanes: list[str]) -> dict[str, set[str]]:
    """By workflow, the aborted instances that wait for a step to be undone: their own, or a descendant's."""
    found: dict[str, set[str]] = defaultdict(set)
    undoing = [one for one in lanes if place_of(one).endswith(compensation_place(""))]
    async for page in read_pages(runtime, connection, queries.listings.finished_with_jobs, undoing):
        for ids in await by_size(runtime, connection, page):
            async with open_unit(runtime, connection, write=False) as unit:
                states = await unit.read(ids)
                for state in states + await unit.read_ancestors(states):
                    if state.rollback and state.status != "running":
                        found[state.workflow].add(state.id)
    return found


async def _live_ids(
    runtime: Runtime, connection: Any, workflow: str, lanes: list[str], others: set[str]
) -> AsyncIterator[list[str]]:
    """The workflow's running instances, the finished ones that still have a job in one of these lanes, and `others`."""
    async for page in scan(runtime, connection, workflow):
        for batch in await by_size(runtime, connection, [one.id for one in page]):
            yield batch
    async for ids in read_pages(runtime, connection, queries.listings.finished_with_jobs, lanes):
        others = others.difference(ids)
        for batch in await by_size(runtime, connection, ids):
            yield batch
    for batch in await by_size(runtime, connection, sorted(others)):
        yield batch


async def _ended_descendants(unit: Unit, state: State) -> AsyncIterator[State]:
    """Those whose steps an instance's rollback would undo. One that is running is checked on its own."""
    parents = [state.id] if state.compensation_count and state.child_groups else []
    while parents:
        children, parents = await queries.instances.children(unit.transaction, parents), []
        for ids in await queries.instances.by_size(unit.transaction, children):
            for child in await queries.instances.read(unit.transaction, ids):
                if child.status != "running":
                    parents += [child.id] if child.compensation_count and child.child_groups else []
                    yield child


class Inspector:
    """Gathers the findings for one workflow."""

    def __init__(self, catalog: Catalog, program: Program) -> None:
        self._catalog, self._program = catalog, program
        self._effects = {effect.place for effect in program.graph.effects.values()}
        self._holders: dict[UniqueValue, str] = {}  # of the values that instances would take as they migrate
        self._ahead: dict[tuple[str, str], set[str]] = {}
        self._counts: Counter[tuple[str, str, FindingKind, str]] = Counter()
        self._examples: dict[tuple[str, str, FindingKind, str], list[str]] = defaultdict(list)

    def lacks(self, place: str) -> bool:
        """Whether this code has no handler for a place.

        An effect that this code declares without a handler is completed from outside.
        """
        return place not in self._catalog.handlers and place not in self._effects

    async def read_holders(self, unit: Unit, states: list[State]) -> None:
        names = {unique_name(value): value for state in states for value in self._values_to_take(state)}
        stored = await queries.keys.read(unit.transaction, list(names)) if names else {}
        self._holders |= {names[name]: row.instance for name, row in stored.items() if row.instance}

    def _values_to_take(self, state: State) -> list[UniqueValue]:
        """A running instance's values that are unique in this code, and were not in its own version."""
        wanted = identities(self._program.graph, state.fields) if state.status == "running" else {}
        return [state.unique_value(name, value) for name, value in wanted.items() if state.unique.get(name) != value]

    def inspect(self, state: State) -> None:
        self._note(state, self._faults(state))

    async def inspect_descendants(self, unit: Unit, state: State) -> None:
        if state.status == "running" or state.rollback:
            self._note(
                state, {one async for child in _ended_descendants(unit, state) for one in self._undo_faults(child)}
            )

    def _note(self, state: State, faults: Iterable[Fault]) -> None:
        for fault in faults:
            group = state.version, state.stage, *fault
            self._counts[group] += 1
            if self._counts[group] <= EXAMPLES:
                self._examples[group].append(state.id)

    def findings(self) -> list[Finding]:
        name = self._program.graph.name
        return [
            Finding(name, *group[:3], count, group[3], tuple(self._examples[group]))
            for group, count in sorted(self._counts.items())
        ]

    def _faults(self, state: State) -> Iterator[Fault]:
        if state.version not in self._catalog.programs:
            remedy = "Restore it, make a write with the code that had it, or erase these instances."
            yield "missing-version", f"The database has lost this version's definition. {remedy}"
            return
        running = state.status == "running"
        if running and self._program.graph.successor(state.stage) is None:
            remedy = f"Give its successor `was={state.stage!r}`, or migrate with a map of stages."
            yield "stranded", f"This code has no stage {state.stage!r}. {remedy}"
        missing = {repr(job.place) for job in state.jobs if self.lacks(job.place)}
        if running or state.rollback:
            missing |= self._missing_to_undo(state)
        if running:
            missing |= self._missing_ahead(state.version, state.stage)
        if missing:
            remedy = "Keep the old code in `Engine(retired=…)`, or migrate."
            yield "missing-code", f"There is no code for {', '.join(sorted(missing))}. {remedy}"
        for value in self._values_to_take(state):
            if (holder := self._holders.setdefault(value, state.id)) != state.id:
                yield "not-unique", f"{holder} has the same {value.field!r}, which is now unique. Change all but one."
        if (running or state.rollback) and (misfit := _misfit(self._program, state)):
            remedy = "or let the rollback finish first" if state.rollback else "or migrate with a `data` function"
            yield "data-mismatch", f"The stored data {misfit}. Give new fields a default, {remedy}."

    def _undo_faults(self, child: State) -> Iterator[Fault]:
        """`migrate` leaves a finished child as it is, so this code must serve it while its ancestor may roll back."""
        whose = f"A rollback would undo steps of a finished {child.workflow!r}"
        program = self._catalog.current.get(child.workflow)
        if child.compensations and not program:  # workers serve only their own workflows, whatever is `retired`
            yield "missing-code", f"{whose}, and this code lacks that workflow. Keep it among the engine's."
        elif missing := self._missing_to_undo(child):
            remedy = "Keep the old code in `Engine(retired=…)`."
            yield "missing-code", f"{whose}, and there is no code for {', '.join(sorted(missing))}. {remedy}"
        needs_data = any(not one.is_effect and one.outcome != "undone" for one in child.compensations)
        if needs_data and (misfit := _misfit(program, child)):
            yield "data-mismatch", f"{whose}, whose data {misfit}. Keep the old fields, and give new ones a default."

    def _missing_to_undo(self, state: State) -> set[str]:
        places = (compensation_place(one.place) for one in state.compensations)
        return {repr(place) for place in places if self.lacks(place)}

    def _missing_ahead(self, version: str, stage: str) -> set[str]:
        """The code that an instance may yet need, on any way from here."""
        if (version, stage) not in self._ahead:
            graph = self._catalog.programs[version].graph
            stages = _reachable(graph, stage)
            actions = [*graph.actions.values(), *(action for one in stages for action in one.all_actions())]
            nodes: list[Any] = [*stages, *actions, *(timer for one in stages for timer in one.timers)]
            nodes += [effect for action in actions for effect in action.effects]
            spawns = [*(action.spawn for action in actions), *(it for one in stages for it in one.branches.values())]
            children = {spawn.workflow for spawn in spawns if spawn} - self._catalog.current.keys()
            needed = {node.place for node in nodes if node.place}
            places = set(filter(self.lacks, needed | set(map(compensation_place, needed & graph.compensated.keys()))))
            self._ahead[version, stage] = {*map(repr, places), *(f"workflow {name!r}" for name in children)}
        return self._ahead[version, stage]


def _misfit(program: Program | None, state: State) -> str | None:
    """Where the fields do not fit the data class. By name only: a report goes to a CI log, and faults quote values."""
    if program and (data := program.data):
        try:
            data.load(data.with_hints(state.fields, state.hints))
        except BadValues as error:
            return f"does not fit {data.cls.__name__} in {', '.join(sorted(error.fields))}"
    return None


def _reachable(graph: Graph, start: str) -> list[StageNode]:
    starts = [start, *(edge.to for action in graph.actions.values() for edge in action.routes)]
    following = {name: [edge.to for edge in stage.edges] for name, stage in graph.stages.items()}
    return [graph.stages[name] for name in reachable(starts, following)]
