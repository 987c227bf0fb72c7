"""All that can be asked of an instance, as values: they compare, hash, print and list.

A command only names the rule that it stands for. `step` does what is overdue before it, and all that follows from it.
"""

from typing import Any, ClassVar, Literal

from msgspec import Struct
from msgspec.structs import astuple

from stagework.core import reasons
from stagework.core.fields.files import receive_from_caller
from stagework.core.guards import require_unguarded
from stagework.core.instance.actor import Actor
from stagework.core.instance.children import recount
from stagework.core.instance.history import Cause
from stagework.core.instance.incidents import IncidentKind, find_incident
from stagework.core.instance.state import State, Values
from stagework.core.instance.turn import Turn
from stagework.core.operations import editing, firing, migration, outcomes, repairs, sending
from stagework.core.stages import aborting, starting, undoing
from stagework.core.tasks import handover
from stagework.definition.graph import Scope
from stagework.values.nested_files import Uploads


class Command(Struct, frozen=True, kw_only=True, repr_omit_defaults=True):
    verb: ClassVar[str]  # stored, as part of the digest under an idempotency key
    is_repair: ClassVar[bool] = False

    instance: str = ""
    actor: Actor | None = None
    reason: str | None = None  # the caller's words, for the history

    def apply(self, turn: Turn) -> None:
        """Make the command's own change, or raise its refusal."""
        raise NotImplementedError

    def request(self) -> tuple[Any, ...]:
        """What tells this call from another under the same idempotency key. Its digest is stored."""
        return self.verb, *astuple(self)[: -len(Command.__struct_fields__)]

    def __hash__(self) -> int:
        """Input is left out, since dicts have no hash. Equality still tells such commands apart."""
        return hash((type(self), *(part for part in astuple(self) if isinstance(part, str | int | Actor))))


class Start(Command, frozen=True):
    verb = "start"

    version: str
    fields: Values  # already checked
    context: Values = {}
    key: str | None = None
    tenant: str | None = None
    uploads: Uploads = {}  # the content of the files in `fields`
    priority: int = 0

    def apply(self, turn: Turn) -> None:
        turn.uploads = self.uploads
        starting.start(turn, self.fields)


class Fire(Command, frozen=True):
    verb = "fire"

    action: str
    activity: str | None = None
    params: Values | None = {}  # None, in a trial: it is not known yet, so none of it is required

    def apply(self, turn: Turn) -> None:
        receive_from_caller(turn, self.params)
        firing.fire(turn, self.action, self.activity, self.params)


class Send(Command, frozen=True):
    verb = "send"

    action: str
    activity: str | None = None
    params: Values = {}
    ttl: int | None = None

    def apply(self, turn: Turn) -> None:
        receive_from_caller(turn, self.params)
        sending.send(turn, self.action, self.activity, self.params, self.ttl)

    def request(self) -> tuple[Any, ...]:
        return self.verb, self.action, self.activity, self.params


class Edit(Command, frozen=True):
    verb = "edit"

    changes: Values
    mode: Literal["set", "append", "unset"] = "set"
    activity: str | None = None
    scope: Scope | None = None

    def apply(self, turn: Turn) -> None:
        receive_from_caller(turn, self.changes)
        editing.edit(turn, self.changes, self.mode, self.activity, self.scope)


class CompleteEffect(Command, frozen=True):
    verb = "effect"

    effect: str
    failed: bool = False
    outputs: Values = {}
    changes: Values = {}
    ops: list[Values] = []

    def apply(self, turn: Turn) -> None:
        receive_from_caller(turn, self.outputs, self.changes, self.ops)
        outcomes.complete_effect(turn, self.effect, self.failed, self.outputs, self.changes, self.ops)


class Comment(Command, frozen=True):
    """No cascade follows it, so the step has a way of its own for it."""

    verb = "comment"

    text: str


class Refresh(Command, frozen=True):
    """A command that does nothing but the cascade that follows every command."""

    verb = "refresh"

    def apply(self, turn: Turn) -> None:
        require_unguarded(turn)


class RecordChanged(Command, frozen=True):
    """One of the application's records has changed, so the conditions are read again."""

    verb = "document_changed"

    type: str
    id: str

    def apply(self, turn: Turn) -> None:
        pass


class Claim(Command, frozen=True):
    verb = "claim"

    activity: str | None = None

    def apply(self, turn: Turn) -> None:
        handover.claim(turn, self.activity)


class Release(Command, frozen=True):
    verb = "release"

    activity: str | None = None

    def apply(self, turn: Turn) -> None:
        handover.release(turn, self.activity)


class Assign(Command, frozen=True):
    verb = "assign"

    to: Actor
    activity: str | None = None

    def apply(self, turn: Turn) -> None:
        handover.assign(turn, self.activity, self.to)

    def request(self) -> tuple[Any, ...]:
        return self.verb, self.activity, self.to.id


class Undo(Command, frozen=True):
    verb = "undo"

    def apply(self, turn: Turn) -> None:
        undoing.undo(turn)


class Abort(Command, frozen=True):
    verb = "abort"
    is_repair = True

    rollback: bool = True

    def apply(self, turn: Turn) -> None:
        aborting.abort(turn, rollback=self.rollback)

    def request(self) -> tuple[Any, ...]:
        return (self.verb,) if self.rollback else (self.verb, self.rollback)


class Move(Command, frozen=True):
    verb = "move"
    is_repair = True

    stage: str

    def apply(self, turn: Turn) -> None:
        repairs.move(turn, self.stage)


class Retry(Command, frozen=True):
    verb = "retry"
    is_repair = True

    only: IncidentKind | None = None  # refuse an instance with no such incident, and cut no wait between attempts short

    def apply(self, turn: Turn) -> None:
        if self.only is not None and find_incident(turn.state, self.only) is None:
            raise reasons.INCIDENT_MENDED()
        repairs.retry(turn, self.only)

    def request(self) -> tuple[Any, ...]:
        return (self.verb,)


class ResetActivity(Command, frozen=True):
    verb = "reset"

    activity: str
    to: Literal["active", "skipped"] = "active"

    def apply(self, turn: Turn) -> None:
        repairs.reset_activity(turn, self.activity, self.to)


class Migrate(Command, frozen=True):
    verb = "migrate"

    version: str
    stages: dict[str, str] = {}  # new names, by old
    fields: Values | None = None  # in place of the stored ones
    fitting_code: str = ""

    def apply(self, turn: Turn) -> None:
        turn.state.fitting_code = self.fitting_code
        migration.migrate(turn, self.version, self.stages, self.fields)

    def request(self) -> tuple[Any, ...]:
        return self.verb, self.version, self.stages


class ForgetChild(Command, frozen=True):
    """A parent hears that one of its children has been erased."""

    verb = "erase"

    child: State

    def apply(self, turn: Turn) -> None:
        turn.open_event(Cause.ERASE, self.child.workflow).input = {"id": self.child.id}
        turn.state.child_groups = recount(turn.state, self.child, State())


class Conclude(Command, frozen=True):
    """An attempt at a job has ended. It counts as happening `at` that time, so it may beat a deadline."""

    verb = "conclude"

    job: int
    name: str
    result: outcomes.Result
    at: int
    held: bool = True  # whether its worker still had the lease

    def apply(self, turn: Turn) -> None:
        outcomes.conclude(turn, self.job, self.name, self.result, self.held)


class Wake(Command, frozen=True):
    """Only let time pass: what is overdue is done, as before any command, and nothing else."""

    verb = "wake"

    for_repair: bool = False  # an operator's repair follows, so code that has been left to a worker stays with it
