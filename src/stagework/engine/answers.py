"""Finding out what a decision asks of the outside."""

from typing import TYPE_CHECKING, Any

from stagework.core import facts
from stagework.core.facts import CodeFailed, Question
from stagework.core.lookups import key
from stagework.core.outcomes import job_key
from stagework.core.state import State, Values
from stagework.core.turn import Turn
from stagework.definition.values import plain
from stagework.engine.handlers import Context, Draft
from stagework.engine.records import RecordsUnavailable, as_document
from stagework.errors import StageworkError, StoreError

if TYPE_CHECKING:
    from stagework.engine.unit import Unit

EVERYTHING = 1 << 62  # as a limit


async def answer(unit: "Unit", turn: Turn, question: Question) -> Any:
    """A refusal is an answer too: it is raised inside the decision, which knows what to make of it."""
    try:
        match question:
            case facts.Run():
                return await _run(unit, turn, question)
            case facts.Definition(workflow, version):
                return await unit.runtime.catalog.stored(unit.transaction, workflow, version)
            case facts.Relatives(_, children):
                return await (unit.children(turn.before) if children else unit.ancestors(turn.before))
            case facts.Runs(workflow, subject):
                return await _runs(unit, turn.before, workflow, subject)
            case facts.Begun(instance, numbers):
                holders = await unit.transaction.query("job_holders", ids=[job_key(instance, n) for n in numbers])
                return any(worker for (worker,) in holders)
            case _:
                return await _ask_application(unit, question)
    except StoreError:
        raise
    except StageworkError as error:
        return error


async def _ask_application(unit: "Unit", question: Question) -> Any:
    runtime, library = unit.runtime, unit.runtime.library
    try:
        match question:
            case facts.Document(kind, id):
                record = await runtime.resolve(library.get(kind, id, unit.transaction.session.connection))
                return as_document(kind, id, record)
            case facts.Documents(types):
                kinds = library.types() if types is None else sorted(types)
                return [as_document(k, None, one) for k in kinds for one in await runtime.resolve(library.all(k))]
            case facts.UserRoles(user):
                return runtime.roles and list(await runtime.resolve(runtime.roles(user)) or ())
    except StageworkError:
        raise
    except Exception as error:
        raise RecordsUnavailable(f"The application's look-up failed with {type(error).__name__}: {error}") from error


async def _runs(unit: "Unit", starting: State, workflow: str, subject: tuple[str, str] | None) -> list[State]:
    await unit.flush()
    transaction, about = unit.transaction, key("subject", *subject) if subject else "*"
    await transaction.query("lock_key", scope=f"start:{workflow}", key=about, instance=starting.id)
    everything = {"after": "", "limit": EVERYTHING}
    if subject:
        found = await transaction.query("looked_up", key=about, **everything)
    else:
        found = []
        for _, stage, status, *_ in await transaction.query("tallies", workflow=workflow):
            found += await transaction.query("in_stage", workflow=workflow, stage=stage, status=status, **everything)
    return [run for run in await unit.read([id for (id,) in found]) if run.workflow == workflow]


async def _run(unit: "Unit", turn: Turn, run: facts.Run) -> Values:
    """Each run has a savepoint, so that its database writes go if its part of the decision does."""
    if not unit.transaction.writable:
        return {}  # a preview runs no code
    await unit.rewind_runs(run.kept)
    await unit.open_run()
    connection, state, program = unit.transaction.session.connection, run.state, turn.program
    try:
        if run.place is None:
            for write in run.params["writes"]:
                await unit.runtime.resolve(write(connection))
            return {}
        actor = run.actor and {**run.actor.to_dict(), "attributes": run.actor.attributes}
        fields = state.visible(run.activity)
        idempotency_key = f"{state.id}-event-{state.seq}"
        context = Context(state.id, idempotency_key, 1, actor, plain(run.params), fields, state.updated_at, connection)
        draft = Draft(program.data, state.fields if program.data else fields)
        return draft.changes(await unit.runtime.resolve(program.handlers[run.place](draft.value, context)))
    except Exception as error:
        await unit.rewind_runs(run.kept)
        if isinstance(error, StageworkError) and not isinstance(error, StoreError):
            raise
        raise CodeFailed(f"{type(error).__name__}: {error}") from error
