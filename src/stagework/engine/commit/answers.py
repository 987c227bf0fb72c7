"""Finding out what a step asks of the database and of the application."""

import asyncio
from collections.abc import Callable, Coroutine, Hashable, Iterable
from functools import partial
from typing import IO, Any, Literal, Protocol, TypeVar

from stagework.core import commands
from stagework.core.fields.files import gained_files
from stagework.core.instance import facts
from stagework.core.instance.actor import Actor, with_attributes
from stagework.core.instance.facts import CodeFailed, Program, Question, RecordsUnavailable
from stagework.core.instance.history import StoredEvent
from stagework.core.instance.state import State, Values
from stagework.core.lookups import key
from stagework.core.operations.outcomes import job_key
from stagework.core.step import Stepper, TurnEnded
from stagework.engine.application.contexts import fresh_context, in_worker
from stagework.engine.application.directory import ListedPeople
from stagework.engine.application.drafts import Draft
from stagework.engine.application.handlers import Context
from stagework.engine.application.records import as_document
from stagework.engine.background import running_loop, wait_on
from stagework.engine.commit.pending import PendingWrites
from stagework.engine.commit.unique import UniqueValues
from stagework.engine.file_content import open_for_handler, read_content
from stagework.engine.runtime import Runtime, complete
from stagework.errors import NotFound, StageworkError, StoreError
from stagework.store import queries
from stagework.store.database import UNAVAILABLE, driver_error
from stagework.store.transaction import Transaction
from stagework.values.files import File
from stagework.values.nested_files import Uploads
from stagework.values.shapes import Shape

T = TypeVar("T")

_OF_PEOPLE = (facts.UserRoles, facts.Person, facts.RoleHolders, facts.Represented)
LASTING = (facts.Document, facts.Documents, facts.Definition, facts.History, *_OF_PEOPLE)  # they outlive one turn
# The questions that need no user code and no lock.
SHAREABLE = (facts.Definition, facts.Ancestors, facts.Children, facts.HeldFiles, facts.History, facts.Represented)

CodeFault = Literal["passing", "disconnected"]  # what looks like an outage, and was met inside user code


class CannotShare(Exception):
    """Rolls back a commit that several callers were to share."""


class NeedsApplication(Exception):
    """Rolls back a commit of a worker's loop, which runs none of the application's code."""

    kinds: set[Hashable]  # of the work that led to it


class Asker(Protocol):
    """The unit of work whose step is asking."""

    runtime: Runtime
    stepper: Stepper
    pending: PendingWrites
    is_shared: bool
    may_ask_application: bool
    asked_application: bool
    is_last_try: bool
    code_fault: CodeFault | None

    @property
    def transaction(self) -> Transaction: ...

    @property
    def unique(self) -> UniqueValues: ...

    async def read(self, ids: list[str]) -> list[State]: ...

    async def flush(self) -> None: ...


class Answers:
    """Fills in the facts for one turn."""

    def __init__(self, unit: Asker) -> None:
        self._unit, self._transaction, self._known = unit, unit.transaction, unit.stepper.facts
        self._passing: list[Question] = []
        self._records: dict[tuple[str, str, int], Any] = {}  # as loaded, so that each is loaded once

    async def find(self, questions: Iterable[Question]) -> None:
        """A refusal is an answer too: it is raised inside the turn, which knows what to make of it."""
        await self._transaction.flush()  # the application's code may use the connection
        for question in questions:
            if not isinstance(question, SHAREABLE):
                if self._unit.is_shared:
                    raise CannotShare
                if not self._unit.may_ask_application and _runs_code(self._unit.runtime, question):
                    raise NeedsApplication
                self._unit.asked_application = True
            try:
                self._known[question] = await self._answer(question)
            except StoreError:
                raise
            except StageworkError as error:
                self._known[question] = error
            if not isinstance(question, LASTING):
                self._passing.append(question)

    async def end_turn(self, ended: TurnEnded) -> None:
        """Keep the database writes of the runs that stand, and forget what the turn may have made untrue."""
        for question in self._passing:
            del self._known[question]
        if ended.ran_code:
            self._known.clear()
        await self._transaction.keep_runs(ended.runs_kept)

    async def _answer(self, question: Question) -> Any:
        unit, transaction = self._unit, self._transaction
        match question:
            case facts.Run():
                return await self._run(question)
            case facts.Definition(workflow, version):
                return await unit.runtime.catalog.stored(transaction, workflow, version)
            case facts.Ancestors(ids):
                return await unit.read(list(ids))
            case facts.Children(parent):  # with no flush: a savepoint may be open, and would take others' rows with it
                return await unit.read(await queries.instances.children(transaction, [parent]))
            case facts.History(instance, seq, after):
                return await _history(unit, instance, seq, after)
            case facts.Represented(stand_in, at, tenant):
                return await queries.stand_ins.represented(transaction, stand_in, at, tenant)
            case facts.OtherInstances():
                with transaction.confined_to(question.tenant):
                    return await _other_instances(unit, question)
            case facts.HeldFiles(instance):
                gained = _gained(unit, lambda state: state.id == instance).values()
                return await queries.files.sizes(transaction, instance) | {file.sha256: file.size for file in gained}
            case facts.Holder():
                return await unit.unique.holder(question)
            case facts.Begun(instance, numbers):
                jobs = [job_key(instance, number) for number in numbers]
                has_result = not unit.pending.dequeued.isdisjoint(jobs)  # which this very commit is about to apply
                return has_result or any(await queries.jobs.lock_holders(transaction, jobs))
            case _:
                return await _isolated(unit.runtime, _ask_application(unit, question, self._records))

    async def _run(self, run: facts.Run) -> Values:
        """Each run has a savepoint, so that its database writes go if its part of the turn does."""
        runtime, transaction = self._unit.runtime, self._transaction
        if not transaction.writable:
            return {}  # a preview runs no code
        try:
            async with transaction.run(run.kept) as connection:
                call = _call(self._unit, self._known.programs[run.state.version], run, connection)
                return await _isolated(runtime, call)
        except Exception as error:
            if transaction.session.is_broken():
                self._unit.code_fault = "disconnected"
            elif run.place is None and not self._unit.is_last_try and (passing := _passing(transaction, error)):
                self._unit.code_fault = "passing"
                raise passing from error  # it need not be the handler's fault, so its result is committed again
            if isinstance(error, StageworkError) and not isinstance(error, StoreError):
                raise
            raise CodeFailed(f"{type(error).__name__}: {error}") from error


def _passing(transaction: Transaction, error: Exception) -> StoreError | None:
    """An error of user code as ours, if the database raised it and it may pass, as a deadlock does."""
    cause, typed = driver_error(error), transaction.database.typed(error)
    is_the_databases = any(getattr(cause, name, None) for name in ("sqlstate", "pgcode", "sqlite_errorname"))
    return typed if is_the_databases and typed.code == UNAVAILABLE else None


def _runs_code(runtime: Runtime, question: Question) -> bool:
    """Whether it takes the application's code to answer a question that is not `SHAREABLE`."""
    match question:
        case facts.OtherInstances() | facts.Begun() | facts.Holder():
            return False
        case facts.Person() | facts.RoleHolders():
            return not isinstance(runtime.directory, ListedPeople | None)
        case facts.UserRoles():
            return runtime.roles is not None
        case facts.Document(kind):
            return runtime.loaders.calls_code(kind)
        case _:
            return True


async def _isolated(runtime: Runtime, call: Coroutine[Any, Any, T]) -> T:
    """A worker calls the application for one instance after another, so each call gets a fresh copy of the context."""
    if not in_worker():
        return await call
    if runtime.awaits:
        return await asyncio.create_task(_contained(call, awaits=True), context=fresh_context())
    return fresh_context().run(complete, _contained(call, awaits=False))


async def _contained(call: Coroutine[Any, Any, T], *, awaits: bool) -> T:
    """Code that ends in `sys.exit` or `CancelledError` has failed, like any other. It must not end the worker."""
    try:
        return await call
    except (Exception, KeyboardInterrupt, GeneratorExit):
        raise
    except BaseException as error:
        if awaits and (task := asyncio.current_task()) and task.cancelling():
            raise
        raise CodeFailed(f"{type(error).__name__}: {error}") from error


def _gained(unit: Asker, is_meant: Callable[[State], bool]) -> dict[str, File]:
    """The files that some instances have gained in this unit, and that are not written yet."""
    found: dict[str, File] = {}
    for turn in unit.stepper.turns:
        if is_meant(turn.state):
            found = gained_files(turn) | found  # the first has the content
    return found


async def _call(unit: Asker, program: Program, run: facts.Run, connection: Any) -> Values:
    runtime = unit.runtime
    if run.place is None:
        for write in run.params["writes"]:
            await runtime.resolve(write(connection))
        return {}
    state, actor = run.state, with_attributes(run.actor)
    fields, once = state.visible(run.activity), f"{state.id}-event-{state.seq}"
    actions = (*program.graph.actions.values(), *program.graph.stages[state.stage].all_actions())
    inputs = next(action.inputs for action in actions if action.place == run.place)
    params = Shape("object", {name: one.shape for name, one in inputs.items()}).for_code(run.params)
    context = Context(
        state.id, once, 1, actor, params, fields, state.updated_at, connection, state.tenant, state.context
    )
    if program.has_files:
        uploads = {**_gained(unit, lambda other: other.root == state.root), **run.uploads}
        context.file_opener = partial(_open_file, runtime, unit.transaction, state, uploads)
    draft = Draft(*program.given(state, run.activity))
    return draft.changes(await runtime.resolve(program.handlers[run.place](draft.value, context)))


def _open_file(runtime: Runtime, transaction: Transaction, state: State, uploads: Uploads, file: File) -> IO[bytes]:
    """Under `AsyncEngine` a file is read on another connection, which lacks those that are not yet committed."""
    try:
        return open_for_handler(runtime, state, uploads, transaction.session.connection, file)
    except NotFound:
        if not (runtime.awaits and transaction.lent):
            raise
        if running_loop() is not (loop := runtime.handler_loop()):
            stream: IO[bytes] = wait_on(loop, read_content(transaction, state.root, file))
            return stream
        if transaction.session.awaits:
            raise
        return complete(read_content(transaction, state.root, file))


async def _ask_application(unit: Asker, question: Question, records: dict[tuple[str, str, int], Any]) -> Any:
    runtime, loaders = unit.runtime, unit.runtime.loaders
    try:
        match question:
            case facts.Document(kind, id, runs, paths, zone):
                if (kind, id, runs) not in records:
                    loading = loaders.get(kind, id, unit.transaction.session.connection)
                    records[kind, id, runs] = await runtime.resolve(loading)
                return as_document(kind, id, records[kind, id, runs], paths or (), zone)
            case facts.Documents(types, zone):
                kinds = loaders.types() if types is None else sorted(types)
                found = [(k, one) for k in kinds for one in await runtime.resolve(loaders.all(k, zone))]
                return [as_document(kind, None, one, zone=zone) for kind, one in found]
            case facts.UserRoles(user) if runtime.roles:
                return Actor(user, await runtime.resolve(runtime.roles(user)) or ()).roles
            case facts.Person(id) if runtime.directory:
                found = await runtime.resolve(runtime.directory.get(id))
                return None if found is None else _actor(found)
            case facts.RoleHolders(role, tenant) if runtime.directory:
                return [_actor(one) for one in await runtime.resolve(runtime.directory.with_role(role, tenant))]
    except StageworkError:
        raise
    except Exception as error:
        message = f"The application's look-up failed with {type(error).__name__}: {error}"
        if await _is_spoilt(unit.transaction):  # else a read would return, and the caller's commit be lost in silence
            raise StoreError(f"The transaction cannot go on. {message}") from error
        raise RecordsUnavailable(message) from error


async def _is_spoilt(transaction: Transaction) -> bool:
    """Whether a statement has failed the whole transaction, as any does on PostgreSQL."""
    try:
        await transaction.execute("select 1")
    except StoreError as error:
        if error.code == UNAVAILABLE:
            raise
        return True
    return False


def _actor(found: object) -> Actor:
    if not isinstance(found, Actor):
        raise TypeError(f"the directory gave {type(found).__name__}, and not an Actor.")
    return found


async def _history(unit: Asker, id: str, seq: int, after: int) -> list[StoredEvent]:
    """The latest events may not be written yet."""
    events = await queries.events.page(unit.transaction, id, after, seq - after)
    unwritten = [event for turn in unit.stepper.turns if turn.state.id == id for event in turn.events]
    return events + [event for event in unwritten if after + len(events) < event.seq <= seq]


async def _other_instances(unit: Asker, question: facts.OtherInstances) -> list[State]:
    transaction, workflow = unit.transaction, question.workflow
    await unit.flush()
    await _lock_starts(transaction, workflow, question.subject, question.asking, question.tenant)
    if question.subject:
        listings = [queries.listings.looked_up(key("subject", *question.subject))]
    else:
        tallies = await queries.tallies.read(transaction, workflow)
        listings = [queries.listings.in_stage(tally.workflow, tally.stage, tally.status) for tally in tallies]
    ids = [id for listing in listings for id in await listing.page(transaction) if id != question.asking]
    return [state for state in await unit.read(ids) if workflow in (None, state.workflow)]


async def _lock_starts(
    transaction: Transaction, workflow: str | None, subject: tuple[str, str] | None, by: str, tenant: str | None
) -> None:
    """Until the commit, no other transaction gets past the same start requirement."""
    if transaction.writable:
        about = key("subject", *subject) if subject else "*"
        await queries.keys.lock(transaction, *queries.keys.of_tenant((f"start:{workflow or '*'}", about), tenant), by)


async def lock_start_requirements(unit: Asker, starts: list[commands.Start]) -> None:
    """Take in order the locks that one workflow's starts will ask for, so that two batches cannot deadlock."""
    graph, tenant = unit.stepper.facts.programs[starts[0].version].graph, starts[0].tenant
    if any(one.when and one.when.dataset_types != frozenset() for one in graph.start_requirements):
        await _lock_starts(unit.transaction, None, None, starts[0].instance, tenant)
    elif any(one.when is None for one in graph.start_requirements):
        subjects = [(one.fields.get(graph.subject or ""), one.instance) for one in starts]
        for kind, id, by in sorted((ref["type"], ref["id"], by) for ref, by in subjects if ref):
            await _lock_starts(unit.transaction, graph.name, (kind, id), by, tenant)
