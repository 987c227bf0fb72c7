"""What only operators may read of an instance, its history, its explanation and its refusals.

That is exceptions' text, tracebacks, the context, effects' inputs and outputs, and the application's records.

Much of that text can quote a field. So an operator from whom a field is hidden does not get it either.
"""

import dataclasses
from copy import copy

from msgspec.structs import replace

from stagework.core import reasons, wording
from stagework.core.instance.facts import CodeFailed, RecordsUnavailable
from stagework.core.instance.hidden_fields import Hidden
from stagework.core.instance.history import Cause
from stagework.core.instance.state import Failure, State, Values
from stagework.core.reading.explanation import Explanation, Option
from stagework.errors import Forbidden, InvalidInput, NoMatchingRoute, Reason, StageworkError

# The kinds of event that anyone who sees an instance may read, and whether they may read the event's input too.
# A cause that is not listed is for operators.
PUBLIC_CAUSES: dict[str, bool] = {
    Cause.START: False,  # its input is the context
    Cause.EFFECT: False,  # its input is the effect's outputs
    **dict.fromkeys([Cause.DISCARD, Cause.COMPENSATE, Cause.ERROR], False),  # their input is a handler's result
    Cause.COMMENT: True,
    **dict.fromkeys([Cause.BRANCH, Cause.OUTPUT], False),  # the fields that a branch closes may be hidden ones
    **dict.fromkeys([Cause.ACTION, Cause.VOTE, Cause.EDIT, Cause.SEND, Cause.DROP], True),
    **dict.fromkeys([Cause.CLAIM, Cause.RELEASE, Cause.ASSIGN, Cause.ESCALATE], True),
    **dict.fromkeys([Cause.TRIGGER, Cause.TRANSITION, Cause.TIMEOUT, Cause.EVERY, Cause.CHILD, Cause.ERASE], True),
    **dict.fromkeys([Cause.SUCCESS, Cause.LOST, Cause.INCIDENT, Cause.ROLLBACK], True),
    **dict.fromkeys([Cause.UNDO, Cause.MOVE, Cause.RESET, Cause.ABORT, Cause.RETRY, Cause.MIGRATE], True),
}

_FROM_CODE = (CodeFailed.code, RecordsUnavailable.code)  # errors that quote an exception of the application's
_FROM_CONDITIONS = (Forbidden.code, NoMatchingRoute.code)  # errors that may quote what a condition read
_STEP_FAILED = reasons.STEP_FAILED.reason()
_NEUTRAL = wording.message(_STEP_FAILED)


def state(full: State) -> State:
    incident = failure(full.open_incident())
    return replace(full, context={}, effects={}, jobs=(), messages=(), compensations=(), incident=incident)


def state_without(hidden: Hidden, full: State) -> State:
    """A state without these fields, and without all else that may hold their values."""

    def shown(values: Values) -> Values:
        return {name: value for name, value in values.items() if name not in hidden}

    activities = {name: replace(work, fields=shown(work.fields)) for name, work in full.visit.activities.items()}
    return replace(
        full,
        fields=shown(full.fields),
        hints=shown(full.hints),
        unique=shown(full.unique),
        visit=replace(full.visit, fields=shown(full.visit.fields), activities=activities, guards=(), branches={}),
        undo=full.undo and replace(full.undo, fields={}, stage_fields={}, hints={}),
        jobs=tuple(replace(job, input={}, error=failure(job.error)) for job in full.jobs),
        incident=failure(full.incident),
        effects={},
        messages=(),
        compensations=(),
        decisions=None,
        lookups=(),
    )


def failure(full: Failure | None) -> Failure | None:
    return full and Failure(full.code, "Error", _NEUTRAL, why=_STEP_FAILED)


def event_failure(cause: str, full: Failure | None) -> Failure | None:
    """A dropped message's error is the refusal that its sender would have got. Any other is for operators."""
    if full is None or cause != Cause.DROP or full.traceback:
        return failure(full)
    if full.why and wording.is_known(full.why):
        why = wording.public(full.why)
        return replace(full, message=wording.message(why), why=why)
    # Stored without a reason that we know, its words cannot be told from the values in them.
    return failure(full) if full.why or full.code in _FROM_CONDITIONS else full


def note(cause: str, text: str | None, why: Reason | None) -> tuple[str | None, Reason | None]:
    """An event's note and its reason."""
    if why is None:
        # Stored as words alone. Any event that enters a stage may have a note that quotes a query's result.
        return (text if cause in (Cause.VOTE, Cause.EDIT, Cause.DISCARD, Cause.MIGRATE) else None), None
    why = wording.public(why)
    return (wording.message(why) if wording.is_known(why) else None), why


def error(full: StageworkError) -> StageworkError:
    """An error with no reason, such as the application's own, stays as it is written."""
    why = wording.reason_of(full)
    if why is None or wording.public(why) == why:
        return full
    shown = copy(full)
    wording.set_reason(shown, wording.public(why))
    if isinstance(shown, InvalidInput):
        shown.fields = {}  # they repeat the full message
    return shown


def error_without(hidden: Hidden, full: StageworkError) -> StageworkError:
    """A refusal for a caller from whom these fields are hidden. A data class's objection may quote any of them."""
    faulty = full.fields.keys() if isinstance(full, InvalidInput) else set()
    if full.why is None and not hidden.isdisjoint(faulty) and full.code != "invalid-params":
        why = reasons.HIDDEN_VALUE_UNFIT.reason()
        return InvalidInput(wording.message(why), code=full.code, why=why).about(full.instance or "", full.stage or "")
    return error(full)


def explanation(full: Explanation) -> Explanation:
    transitions = (dataclasses.replace(one, why=wording.public(one.why)) for one in full.transitions)
    waits = {wording.message(wait): wait for wait in map(wording.public, full.waits)}  # some now read the same
    return dataclasses.replace(
        full,
        waiting_for=tuple(waits),
        waits=tuple(waits.values()),
        next_at=None,  # a condition may have worked it out from the context
        actions=tuple(map(_option, full.actions)),
        transitions=tuple(dataclasses.replace(one, reason=wording.message(one.why)) for one in transitions),
        incident=failure(full.incident),
    )


def _option(full: Option) -> Option:
    why = _STEP_FAILED if full.code in _FROM_CODE else full.why and wording.public(full.why)
    return dataclasses.replace(full, reason=wording.message(why), why=why) if why else full
