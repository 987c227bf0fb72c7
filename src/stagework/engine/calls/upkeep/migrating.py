"""Moving running instances to the version in this process's code."""

import asyncio
import dataclasses
import sys
import time
from collections import Counter
from collections.abc import Callable, Mapping
from datetime import timedelta
from typing import Any

from msgspec import to_builtins
from msgspec.structs import replace

from stagework.core import commands
from stagework.core.instance.actor import Actor
from stagework.core.instance.checks import checked
from stagework.core.instance.facts import Program
from stagework.core.instance.state import Failure, State, UniqueValue, Values
from stagework.core.jobs import fitting_code
from stagework.core.operations.migration import StageMapping, map_stage
from stagework.core.operations.outcomes import job_key
from stagework.engine.calls.arguments import WorkflowRef, duration, mapping, text
from stagework.engine.calls.changing import Change
from stagework.engine.calls.scanning import PAGE, Meter, by_size, read, scan
from stagework.engine.commit.requests import Request, Requests
from stagework.engine.commit.routine import commit, commit_in_parts
from stagework.engine.commit.unit import Unit, open_unit
from stagework.engine.runtime import Runtime
from stagework.engine.upkeep_views import Migration, Moved, Progress, Unmoved
from stagework.errors import Conflict, InvalidInput, StageworkError, suggest
from stagework.store import queries
from stagework.values.plain import entries

Rewrite = Callable[[Values], Any]
BUSY = "job-running"
GLANCE = 0.02  # seconds between looks at the instances whose handlers are running


async def migrate(
    runtime: Runtime,
    workflow: WorkflowRef,
    *,
    stages: Mapping[str, str] | None = None,
    data: Rewrite | None = None,
    children: bool = False,
    dry_run: bool = False,
    downgrade: bool = False,
    wait: timedelta | str = "10s",
    progress: Progress | None = None,
    actor: Actor | None = None,
    reason: str | None = None,
    idempotency_key: str | None = None,
    connection: Any = None,
) -> Migration:
    """Move running instances to this version, in batches. Calling it again takes up whatever is left.

    `stages` maps old stage names to new ones. `data` changes a dict of an instance's fields, or returns a new one.
    An instance whose running handler the change would mislead is tried again for `wait`, and then reported.
    With `children`, the workflows that it spawns are migrated too. Without, `left` counts their older instances.
    """
    program, meter, patience = runtime.catalog.find(workflow), Meter(progress), duration(wait, "wait") / 1e6
    renamed = {old: text(new, "A stage's name") for old, new in mapping(stages, "`stages`").items()}
    if data is not None and not callable(data):
        raise InvalidInput("`data` takes a function, which is given a dict of an instance's fields.")
    spawned = await _spawned(runtime, connection, program)

    async def prepared(target: Program, renamed: dict[str, str], data: Rewrite | None) -> Migrator:
        change = Change(commands.Migrate(target.graph.version, renamed), actor, reason, idempotency_key)
        migrator = Migrator(runtime, connection, target, renamed, data, change, dry_run)
        await migrator.prepare(downgrade)
        return migrator

    own = await prepared(program, renamed, data)
    others = [await prepared(child, {}, None) for child in spawned if children]
    report = await _run(runtime, connection, own, meter, patience)
    reports = [await _run(runtime, connection, other, Meter(progress), patience) for other in others]
    left = {child.graph.name: await _count_older(runtime, connection, child) for child in spawned if not children}
    return dataclasses.replace(report, children=tuple(reports), left={name: n for name, n in left.items() if n})


async def _spawned(runtime: Runtime, connection: Any, program: Program) -> list[Program]:
    """The workflows in this code that any version of this one spawns, at any depth. A pinned version stays as it is."""
    catalog, names = runtime.catalog, [program.graph.name]
    async with await runtime.transaction(connection, write=False) as transaction:
        for name in names:
            stored = await catalog.load_all(transaction, name)
            present = catalog.current[name].graph.all_spawns()
            former = [spawn for graph in stored.values() for spawn in graph.all_spawns()]
            pinned = {spawn.workflow for spawn in present if spawn.version is not None}
            following = {spawn.workflow for spawn in present + former if spawn.version is None} - pinned
            names += sorted(following.intersection(catalog.current).difference(names))
    return [catalog.current[name] for name in names[1:]]


async def _count_older(runtime: Runtime, connection: Any, program: Program) -> int:
    """How many of a workflow's running instances are on another version than this one."""
    pages = scan(runtime, connection, program.graph.name)
    return sum([sum(one.version != program.graph.version for one in page) async for page in pages])


async def _run(runtime: Runtime, connection: Any, migrator: "Migrator", meter: Meter, patience: float) -> Migration:
    name, version = migrator.workflow, migrator.version
    tallies = await read(runtime, connection, queries.tallies.read, name)
    meter.total = sum(tally.instances for tally in tallies if tally.status == "running")
    async for page in scan(runtime, connection, name):
        await migrator.move([one.id for one in page if one.version != version])
        meter.add(len(page))
    until = time.monotonic() + (patience if connection is None else 0)  # the caller's locks would hold the results up
    while (busy := [id for id, one in migrator.failures.items() if one.code == BUSY]) and time.monotonic() < until:
        if runtime.awaits:
            await asyncio.sleep(GLANCE)
        else:
            time.sleep(GLANCE)
        for start in range(0, len(busy), PAGE):
            await migrator.move(busy[start : start + PAGE])
    moved = tuple(Moved(*route, count) for route, count in sorted(migrator.moved.items()))
    return Migration(name, version, migrator.dry_run, moved, tuple(migrator.failures.values()))


class Migrator:
    """One call of `migrate`: what it was asked for, and what has come of it so far."""

    def __init__(
        self,
        runtime: Runtime,
        connection: Any,
        program: Program,
        renamed: dict[str, str],
        rewrite: Rewrite | None,
        change: Change,
        dry_run: bool,
    ) -> None:
        self.moved: Counter[tuple[str, str, str]] = Counter()
        self.failures: dict[str, Unmoved] = {}
        self.taken: dict[UniqueValue, str] = {}  # in a dry run, which does not store who holds them
        self.workflow, self.version = program.graph.name, program.graph.version
        self._runtime, self._connection, self._program = runtime, connection, program
        self._renamed, self._rewrite, self._change, self.dry_run = renamed, rewrite, change, dry_run
        self._versions: list[str] = []  # all that are stored, oldest first
        self._sources: list[str] = []  # the versions that instances may be taken from
        self._mappings: dict[tuple[str, str], StageMapping] = {}

    async def prepare(self, downgrade: bool) -> None:
        """Refuse, before anything moves, a misspelt stage and a process that is older than the instances."""
        runtime, graph = self._runtime, self._program.graph
        stored = await read(runtime, self._connection, runtime.catalog.load_all, graph.name)
        versions, graphs = list(stored), [graph, *stored.values()]
        known = {name: None for one in graphs for stage in one.stages.values() for name in (stage.name, *stage.was)}
        for old, new in self._renamed.items():
            if old not in known:
                raise InvalidInput(f"No version of {graph.name!r} has a stage {old!r}. {suggest(old, known)}")
            if new not in graph.stages:
                raise InvalidInput(f"This version of {graph.name!r} has no stage {new!r}. {suggest(new, graph.stages)}")
        later = [] if downgrade or graph.version not in versions else versions[versions.index(graph.version) + 1 :]
        self._versions = versions
        self._sources = [version for version in versions if version not in later]
        if later:
            async for page in scan(runtime, self._connection, graph.name):
                if ahead := next((one.version for one in page if one.version in later), None):
                    raise self._downgrade(ahead)

    def _downgrade(self, version: str) -> Conflict:
        graph = self._program.graph
        return Conflict(
            f"Instances of {graph.name!r} run on version {version}, which is newer than this code's {graph.version}. "
            "Migrate from the newest code, or pass `downgrade=True` to roll them back.",
            code="downgrade",
        )

    async def move(self, ids: list[str]) -> None:
        for id in ids:
            self.failures.pop(id, None)
        for batch in await by_size(self._runtime, self._connection, ids):
            await commit_in_parts(batch, self._commit, self._blame)

    async def _commit(self, ids: list[str]) -> None:
        work = _Migrations(self, [self._change.request(id) for id in ids])
        await commit(self._runtime, work, self._connection, dry_run=self.dry_run)
        for request in work.requests:
            if (found := work.found.get(request.command.instance)) is None:
                continue
            if isinstance(request.error, StageworkError):
                self._note_failure(found, request.error)
            elif stage := work.arrived.get(found.id):
                self.moved[found.version, found.stage, stage] += 1

    async def _blame(self, id: str, error: Any) -> None:
        async with open_unit(self._runtime, self._connection, write=False) as unit:
            for state in await unit.read([id]):
                self._note_failure(state, error)

    def _note_failure(self, state: State, error: StageworkError) -> None:
        """Failures are mostly alike, so they share their text."""
        version, stage, code, message = map(sys.intern, (state.version, state.stage, error.code, error.message))
        self.failures[state.id] = Unmoved(state.id, version, stage, code, message, error.why)

    def mapping(self, state: State) -> StageMapping:
        if (origin := (state.version, state.stage)) not in self._mappings:
            if state.version not in self._sources:
                raise self._downgrade(state.version)
            old, new = self._runtime.catalog.programs[state.version], self._program.graph
            self._mappings[origin] = map_stage(old, new, state.stage, self._renamed, bool(self._rewrite))
        return self._mappings[origin]

    def fitting_code(self, state: State) -> str:
        """Which workers may run an instance's jobs after this migration. Those of its new version always may."""
        target, source = (fitting_code.number_of(one, self._versions) for one in (self.version, state.version))
        if self._rewrite:
            return fitting_code.after_rewriting(target, len(self._versions) if source > target else None)
        return state.fitting_code if fitting_code.fits(state.fitting_code, target) else ""

    async def rewritten(self, stored: Values) -> Values | None:
        """What the `data` function makes of the fields. One that the new version declares stays if a dict omits it."""
        if (rewrite := self._rewrite) is None:
            return None
        fields = to_builtins(stored)
        try:
            returned = await self._runtime.resolve(rewrite(fields))
        except Exception as error:
            raise StageworkError(f"The `data` function raised {Failure.of(error)}", code="data-failed") from None
        if returned is not None:
            kept = {name: value for name, value in fields.items() if name in self._program.graph.fields}
            fields = kept | mapping(entries(returned) or returned, "What the `data` function returns")
        own = self._program.data.names if self._program.data else ()  # the data class checks these as they are
        return {str(name): value if name in own else checked(str(name), None, value) for name, value in fields.items()}


class _Migrations(Requests):
    """One commit of a migration. What is overdue is done first, by the old version's rules."""

    def __init__(self, migrator: Migrator, requests: list[Request]) -> None:
        super().__init__(requests)
        self.found: dict[str, State] = {}  # each instance that was due to migrate, as it was before
        self.arrived: dict[str, str] = {}  # the stage in which the new version's rules left each
        self._migrator = migrator
        self._running: set[str] = set()  # the jobs whose handlers are at work
        self._withdrawn: list[str] = []

    async def believed(self, runtime: Runtime) -> None:
        return None

    async def decide(self, unit: Unit) -> None:
        unit.unique.assumed = self._migrator.taken
        ids = [id for one in self.requests if (id := one.command.instance) in unit.states]
        states = [await unit.present(id) for id in ids]
        jobs = [job_key(state.id, job.number) for state in states for job in state.jobs]
        if jobs and unit.transaction.writable:
            self._running = await queries.jobs.lock_running(unit.transaction, jobs, unit.now)
        for request in self.requests:
            state = unit.states.get(request.command.instance)  # read now: migrating a parent may have ended its child
            if state and state.status == "running" and state.version != self._migrator.version:
                self.found[state.id] = state
                await self.decide_one(unit, request)

    async def step(self, unit: Unit, command: commands.Command) -> None:
        state = unit.states[command.instance]
        disturbed = [job_key(state.id, job.number) for job in self._migrator.mapping(state).disturbed(state)]
        if not self._running.isdisjoint(disturbed):
            remedy = "Migrate again when it has finished."
            raise Conflict(f"A handler is running on the old version's terms. {remedy}", code=BUSY)
        fields = await self._migrator.rewritten(state.fields)
        await unit.step(replace(command, fields=fields, fitting_code=self._migrator.fitting_code(state)))
        self.arrived[state.id] = unit.states[state.id].stage
        if not unit.transaction.writable:
            self._migrator.taken |= dict.fromkeys(unit.states[state.id].unique_values(), state.id)
        self._withdrawn += disturbed

    async def before_commit(self, unit: Unit) -> None:
        if self._withdrawn and unit.transaction.writable:
            await queries.jobs.reissue(unit.transaction, self._withdrawn)
