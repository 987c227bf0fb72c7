"""Finding out what a decision asks of the outside."""

from collections.abc import Iterable
from typing import Any

from stagework.core import commands, facts
from stagework.core.actor import Actor, with_attributes
from stagework.core.facts import ChildStart, CodeFailed, Facts, Need, Program, Question, RecordsUnavailable
from stagework.core.lookups import key
from stagework.core.outcomes import job_key
from stagework.core.state import State, Values
from stagework.core.turn import Turn
from stagework.definition.graph import Graph
from stagework.engine.application.drafts import Draft
from stagework.engine.application.handlers import Context
from stagework.engine.application.records import as_document
from stagework.engine.commit.workspace import EVERYTHING, Workspace
from stagework.engine.ids import new_ids
from stagework.engine.runtime import Runtime
from stagework.errors import StageworkError, StoreError
from stagework.store.database import UNAVAILABLE
from stagework.values.shapes import Shape

LASTING = (facts.Document, facts.Documents, facts.UserRoles, facts.Definition)  # answers that outlive one decision


class Answers:
    """Fills in `known` for one decision."""

    def __init__(self, workspace: Workspace, known: Facts) -> None:
        self._workspace, self._transaction, self._known = workspace, workspace.transaction, known
        self._passing: list[Question] = []
        self._records: dict[tuple[str, str, int], Any] = {}  # as loaded, so that each is loaded once

    async def find(self, turn: Turn, questions: Iterable[Question]) -> None:
        """A refusal is an answer too: it is raised inside the decision, which knows what to make of it."""
        await self._transaction.send()  # the application's code may use the connection
        for question in questions:
            try:
                self._known[question] = await self._answer(turn, question)
            except StoreError:
                raise
            except StageworkError as error:
                self._known[question] = error
            if not isinstance(question, LASTING):
                self._passing.append(question)

    async def close(self, turn: Turn) -> None:
        """Keep the database writes of the runs that stand, and forget what the decision may have made untrue."""
        for question in self._passing:
            del self._known[question]
        if turn.asked:
            self._known.clear()
        await self._transaction.keep_runs(turn.runs)

    async def _answer(self, turn: Turn, question: Question) -> Any:
        workspace = self._workspace
        match question:
            case facts.Run():
                return await self._run(turn, question)
            case facts.Definition(workflow, version):
                return await workspace.runtime.catalog.stored(workspace.transaction, workflow, version)
            case facts.Relatives(_, children):
                return await (workspace.children(turn.before) if children else workspace.ancestors(turn.before))
            case facts.Viable(child_starts=child_starts):
                return await self._rehearse(turn, child_starts)
            case facts.Runs(workflow, subject):
                return await _runs(workspace, turn.before, workflow, subject)
            case facts.Begun(instance, numbers):
                holders = await workspace.transaction.query("job_holders", ids=[job_key(instance, n) for n in numbers])
                return any(worker for (worker,) in holders)
            case _:
                return await _ask_application(workspace, question, self._records)

    async def _rehearse(self, parent: Turn, child_starts: list[ChildStart]) -> None:
        for id, child_start in zip(new_ids(len(child_starts)), child_starts, strict=True):
            while True:
                turn = Turn(
                    child_start.program, child_start.unstarted(id), self._known, parent.now, parent.until, parent.actor
                )
                try:
                    commands.start(turn, child_start.fields)
                    break
                except Need as need:
                    await self.find(turn, need.questions)

    async def _run(self, turn: Turn, run: facts.Run) -> Values:
        """Each run has a savepoint, so that its database writes go if its part of the decision does."""
        runtime, transaction = self._workspace.runtime, self._transaction
        if not transaction.writable:
            return {}  # a preview runs no code
        try:
            async with transaction.run(run.kept) as connection:
                return await _call(runtime, turn.program, run, connection)
        except Exception as error:
            if run.place is None and (typed := transaction.database.typed(error)).code == UNAVAILABLE:
                raise typed from error  # not the handler's fault: its result is committed again
            if isinstance(error, StageworkError) and not isinstance(error, StoreError):
                raise
            raise CodeFailed(f"{type(error).__name__}: {error}") from error


async def _call(runtime: Runtime, program: Program, run: facts.Run, connection: Any) -> Values:
    if run.place is None:
        for write in run.params["writes"]:
            await runtime.resolve(write(connection))
        return {}
    state, actor = run.state, with_attributes(run.actor)
    fields, once = state.visible(run.activity), f"{state.id}-event-{state.seq}"
    actions = (*program.graph.actions.values(), *program.graph.stages[state.stage].all_actions())
    inputs = next(action.inputs for action in actions if action.place == run.place)
    params = Shape("object", {name: one.shape for name, one in inputs.items()}).with_decimals(run.params)
    context = Context(state.id, once, 1, actor, params, fields, state.updated_at, connection)
    draft = Draft(*program.given(state, run.activity))
    return draft.changes(await runtime.resolve(program.handlers[run.place](draft.value, context)))


async def _ask_application(workspace: Workspace, question: Question, records: dict[tuple[str, str, int], Any]) -> Any:
    runtime, loaders = workspace.runtime, workspace.runtime.loaders
    try:
        match question:
            case facts.Document(kind, id, runs, paths):
                if (kind, id, runs) not in records:
                    loading = loaders.get(kind, id, workspace.transaction.session.connection)
                    records[kind, id, runs] = await runtime.resolve(loading)
                return as_document(kind, id, records[kind, id, runs], paths or ())
            case facts.Documents(types):
                kinds = loaders.types() if types is None else sorted(types)
                return [as_document(k, None, one) for k in kinds for one in await runtime.resolve(loaders.all(k))]
            case facts.UserRoles(user):
                return Actor(user, await runtime.resolve(runtime.roles(user)) or ()).roles if runtime.roles else None
    except StageworkError:
        raise
    except Exception as error:
        raise RecordsUnavailable(f"The application's look-up failed with {type(error).__name__}: {error}") from error


async def lock_starts(workspace: Workspace, workflow: str | None, subject: tuple[str, str] | None, by: str) -> str:
    """Until the commit, no other transaction gets past the same start requirement. Returns the subject's key."""
    about = key("subject", *subject) if subject else "*"
    await workspace.transaction.query("lock_key", scope=f"start:{workflow or '*'}", key=about, instance=by)
    return about


async def _runs(
    workspace: Workspace, starting: State, workflow: str | None, subject: tuple[str, str] | None
) -> list[tuple[State, Graph]]:
    await workspace.flush()
    transaction, about = workspace.transaction, await lock_starts(workspace, workflow, subject, starting.id)
    everything = {"after": "", "limit": EVERYTHING}
    if subject:
        found = await transaction.query("looked_up", key=about, **everything)
    else:
        found = []
        for name, stage, status, *_ in await transaction.query("tallies", workflow=workflow):
            found += await transaction.query("in_stage", workflow=name, stage=stage, status=status, **everything)
    runs = await workspace.read([id for (id,) in found])
    return [(run, workspace.programs[run.version].graph) for run in runs if workflow in (None, run.workflow)]
