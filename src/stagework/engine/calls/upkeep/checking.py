"""What this code would do to the instances that are already running. It writes nothing, not even tables."""

from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Iterator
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
    findings = []
    for program in programs:
        name, inspector = program.graph.name, Inspector(catalog, program)
        orphaned = [one for one in lanes if one.startswith(f"{name}.") and inspector.lacks(place_of(one))]
        async for ids in _live_ids(runtime, connection, name, orphaned):
            async with open_unit(runtime, connection, write=False) as unit:
                states = await unit.read(ids)
                await inspector.read_holders(unit, states)
                for state in states:
                    inspector.inspect(state)
            meter.add(len(ids))
        findings += inspector.findings()
    unchecked = {name: count for name, count in sorted(running.items()) if count and name not in catalog.current}
    return Check(meter.done, tuple(findings), unchecked)


async def _live_ids(runtime: Runtime, connection: Any, workflow: str, lanes: list[str]) -> AsyncIterator[list[str]]:
    """The workflow's running instances, and then the finished ones that still have a job in one of these lanes."""
    async for page in scan(runtime, connection, workflow):
        for batch in await by_size(runtime, connection, [one.id for one in page]):
            yield batch
    async for ids in read_pages(runtime, connection, queries.listings.finished_with_jobs, lanes):
        for batch in await by_size(runtime, connection, ids):
            yield batch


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
        """Those of a running instance's values that are unique in this code, and were not in its own version."""
        wanted = identities(self._program.graph, state.fields) if state.status == "running" else {}
        return [state.unique_value(name, value) for name, value in wanted.items() if state.unique.get(name) != value]

    def inspect(self, state: State) -> None:
        for fault in self._faults(state):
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
        running, data = state.status == "running", self._program.data
        if running and self._program.graph.successor(state.stage) is None:
            remedy = f"Give its successor `was={state.stage!r}`, or migrate with a map of stages."
            yield "stranded", f"This code has no stage {state.stage!r}. {remedy}"
        missing = {repr(job.place) for job in state.jobs if self.lacks(job.place)}
        if running or state.rollback or state.link:  # an ancestor may roll back a child that has ended
            undoing = (compensation_place(one.place) for one in state.compensations)
            missing |= {repr(place) for place in undoing if self.lacks(place)}
        if running:
            missing |= self._missing_ahead(state.version, state.stage)
        if missing:
            remedy = "Keep the old code in `Engine(retired=…)`, or migrate."
            yield "missing-code", f"There is no code for {', '.join(sorted(missing))}. {remedy}"
        for value in self._values_to_take(state):
            if (holder := self._holders.setdefault(value, state.id)) != state.id:
                yield "not-unique", f"{holder} has the same {value.field!r}, which is now unique. Change all but one."
        if running and data:
            try:
                data.load(data.with_hints(state.fields, state.hints))
            except BadValues as error:  # by name only: a report goes to a CI log, and the faults quote values
                misfit = f"The stored data does not fit {data.cls.__name__} in {', '.join(sorted(error.fields))}."
                yield "data-mismatch", f"{misfit} Give new fields a default, or migrate with a `data` function."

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


def _reachable(graph: Graph, start: str) -> list[StageNode]:
    starts = [start, *(edge.to for action in graph.actions.values() for edge in action.routes)]
    following = {name: [edge.to for edge in stage.edges] for name, stage in graph.stages.items()}
    return [graph.stages[name] for name in reachable(starts, following)]
