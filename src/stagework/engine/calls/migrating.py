"""Moving running instances to the version in this process's code."""

import asyncio
import sys
import time
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace
from datetime import timedelta
from functools import partial
from typing import Any

from msgspec import to_builtins

from stagework.core import migration
from stagework.core.actor import Actor
from stagework.core.cascade import play
from stagework.core.checks import checked
from stagework.core.facts import Program
from stagework.core.migration import StageMapping
from stagework.core.outcomes import job_key
from stagework.core.state import Failure, State, Values
from stagework.engine.calls.arguments import WorkflowRef, duration, mapping, text
from stagework.engine.calls.changing import Change
from stagework.engine.calls.scanning import PAGE, Meter, ask, scan
from stagework.engine.commit.unit import Unit, open_unit
from stagework.engine.reports import Migration, Moved, Progress, Unmoved
from stagework.engine.runtime import Runtime
from stagework.errors import Conflict, InvalidInput, StageworkError, StoreError, suggest
from stagework.store.batches import PUT_JOBS
from stagework.store.database import UNAVAILABLE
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
    """
    program, meter, patience = runtime.catalog.find(workflow), Meter(progress), duration(wait, "wait") / 1e6
    renamed = {old: text(new, "A stage's name") for old, new in mapping(stages, "`stages`").items()}
    if data is not None and not callable(data):
        raise InvalidInput("`data` takes a function, which is given a dict of an instance's fields.")
    name, request = program.graph.name, ("migrate", program.graph.version, renamed)
    change = Change(lambda turn: None, request, actor, reason, idempotency_key)
    migrator = Migrator(runtime, connection, program, renamed, data, change, dry_run)
    await migrator.prepare(downgrade)
    meter.total = sum(row[3] for row in await ask(runtime, connection, "tallies", workflow=name) if row[2] == "running")
    async for page in scan(runtime, connection, name):
        await migrator.move([id for id, version in page if version != program.graph.version])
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
    return Migration(name, program.graph.version, dry_run, moved, tuple(migrator.failures.values()))


class Migrator:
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
        self._runtime, self._connection, self._program = runtime, connection, program
        self._renamed, self._rewrite, self._change, self._dry_run = renamed, rewrite, change, dry_run
        self._digest = change.digest()
        self._sources: list[str] = []  # the versions that instances may be taken from
        self._crossings: dict[tuple[str, str], StageMapping] = {}

    async def prepare(self, downgrade: bool) -> None:
        """Refuse, before anything moves, a misspelt stage and a process that is older than the instances."""
        runtime, graph = self._runtime, self._program.graph
        async with await runtime.transaction(self._connection, write=False) as transaction:
            versions = [version for (version,) in await transaction.query("versions", workflow=graph.name)]
            await runtime.catalog.load(transaction, versions)
        graphs = [graph, *(runtime.catalog.programs[version].graph for version in versions)]
        known = {name: None for one in graphs for stage in one.stages.values() for name in (stage.name, *stage.was)}
        for old, new in self._renamed.items():
            if old not in known:
                raise InvalidInput(f"No version of {graph.name!r} has a stage {old!r}. {suggest(old, known)}")
            if new not in graph.stages:
                raise InvalidInput(f"This version of {graph.name!r} has no stage {new!r}. {suggest(new, graph.stages)}")
        later = [] if downgrade or graph.version not in versions else versions[versions.index(graph.version) + 1 :]
        self._sources = [version for version in versions if version not in later]
        if later:
            async for page in scan(runtime, self._connection, graph.name):
                if ahead := next((version for _, version in page if version in later), None):
                    raise self._downgrade(ahead)

    def _downgrade(self, version: str) -> Conflict:
        graph = self._program.graph
        return Conflict(
            f"Instances of {graph.name!r} run on version {version}, which is newer than this code's {graph.version}. "
            "Migrate from the newest code, or pass `downgrade=True` to roll them back.",
            code="downgrade",
        )

    async def move(self, ids: list[str]) -> None:
        """One commit. If the group as a whole is refused, its members go singly, to find the one at fault."""
        try:
            outcomes = await self._commit(ids) if ids else []
        except StageworkError as error:
            if isinstance(error, StoreError) and error.code == UNAVAILABLE:
                raise
            if len(ids) > 1:
                for id in ids:
                    await self.move([id])
                return
            async with open_unit(self._runtime, self._connection, write=False) as unit:
                outcomes = [(state, error) for state in await unit.read(ids)]
        for id in ids:
            self.failures.pop(id, None)
        for state, outcome in outcomes:
            if isinstance(outcome, str):
                self.moved[state.version, state.stage, outcome] += 1
            else:  # failures are mostly alike, so they share their text
                about = map(sys.intern, (state.version, state.stage, outcome.code, outcome.message))
                self.failures[state.id] = Unmoved(state.id, *about)

    async def _commit(self, ids: list[str]) -> list[tuple[State, str | StageworkError]]:
        """Each instance as it was found, with its new stage or the reason why it stays."""
        outcomes: list[tuple[State, str | StageworkError]] = []
        key, withdrawn = self._change.idempotency_key, []
        async with open_unit(self._runtime, self._connection, write=not self._dry_run) as unit:
            running = await self._load(unit, ids)
            used: dict[str, str] = dict(await unit.transaction.query("requests", ids=ids, key=key)) if key else {}
            for id in ids:
                state = unit.states.get(id)  # read now, since migrating a parent may have ended its child
                if state is None or state.status != "running" or state.version == self._program.graph.version:
                    continue
                if used.get(id) == self._digest:
                    continue
                try:
                    if id in used:
                        raise self._change.key_conflict(state)
                    way = self._crossing(state)
                    disturbed = [job_key(id, job.number) for job in way.disturbed(state)]
                    if not running.isdisjoint(disturbed):
                        remedy = "Migrate again when it has finished."
                        raise Conflict(f"A handler is running on the old version's terms. {remedy}", code=BUSY)
                    outcomes.append((state, await self._cross(unit, state, way)))
                except StoreError:
                    raise
                except StageworkError as error:
                    outcomes.append((state, error))
                else:
                    withdrawn += disturbed
                    if key:
                        unit.ledger.keys.append((id, key, id, self._digest))
            if withdrawn and not self._dry_run:
                await _reissue(unit, withdrawn)
        return outcomes

    async def _load(self, unit: Unit, ids: list[str]) -> set[str]:
        """Get the instances, with whatever is overdue done by their old rules. Returns the jobs that are running."""
        if self._dry_run:
            await unit.tell_time()
            for state in await unit.read(ids):
                unit.states[state.id] = await unit.present(state)
            return set()
        await unit.lock(ids)
        found = [id for id in ids if id in unit.states]
        for id in found:
            await unit.catch_up(id, unit.now)
        jobs = [job_key(id, job.number) for id in found for job in unit.states[id].jobs]
        rows = await unit.transaction.query("running_jobs", ids=jobs, now=unit.now) if jobs else []
        return {id for id, is_running in rows if is_running}

    def _crossing(self, state: State) -> StageMapping:
        if (origin := (state.version, state.stage)) not in self._crossings:
            if state.version not in self._sources:
                raise self._downgrade(state.version)
            old, new = self._runtime.catalog.programs[state.version], self._program.graph
            self._crossings[origin] = migration.map_stage(old, new, state.stage, self._renamed, bool(self._rewrite))
        return self._crossings[origin]

    async def _cross(self, unit: Unit, state: State, way: StageMapping) -> str:
        fields = await self._rewritten(state.fields, self._rewrite) if self._rewrite else state.fields
        change = replace(self._change, command=partial(migration.migrate, way=way, fields=fields))
        if self._dry_run:
            turn, _ = await unit.consider(state, partial(play, command=change), change.actor, program=self._program)
            return turn.state.stage
        await unit.decide(state.id, change, change.actor, program=self._program)
        return unit.states[state.id].stage

    async def _rewritten(self, stored: Values, rewrite: Rewrite) -> Values:
        """A field that the new version declares keeps its value when a returned dict leaves it out."""
        fields = to_builtins(stored)
        try:
            returned = await self._runtime.resolve(rewrite(fields))
        except Exception as error:
            raise StageworkError(f"The `data` function raised {Failure.of(error)}", code="data-failed") from None
        if returned is not None:
            kept = {name: value for name, value in fields.items() if name in self._program.graph.fields}
            fields = kept | mapping(entries(returned) or returned, "What the `data` function returns")
        return {str(name): checked(str(name), None, value) for name, value in fields.items()}


async def _reissue(unit: Unit, jobs: list[str]) -> None:
    """Fresh rows, held by nobody. A lapsed lease, or a claim that read the old fields, then comes to nothing."""
    await unit.flush()
    rows = await unit.transaction.query("withdraw_jobs", ids=jobs)
    await unit.transaction.write([(PUT_JOBS, [(*row, None) for row in rows])], notify=True)
