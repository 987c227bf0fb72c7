"""Every error that Stagework raises on purpose."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any, Self

from msgspec import Struct


class Reason(Struct, frozen=True, omit_defaults=True):
    """Why a call was refused, what an instance waits for, or what an event notes: a stable code, and its parameters.

    `public` has the values that all but operators get in place of some of the `params`.
    """

    code: str
    params: dict[str, Any]
    public: dict[str, Any] = {}

    def __hash__(self) -> int:
        return hash(self.code)


class StageworkError(Exception):
    """The base of all our errors. `code` is stable; the message names the cause and the remedy.

    `why` is the finer reason of a refusal by one of the workflow's rules. An application's own error has none.
    """

    code = "error"
    why: Reason | None = None  # also for an application's subclass that does not call __init__

    def __init__(
        self,
        message: str = "",
        *,
        code: str | None = None,
        instance: str | None = None,
        stage: str | None = None,
        why: Reason | None = None,
    ) -> None:
        super().__init__(message)
        self.message = message
        self.instance = instance
        self.stage = stage
        self.why = why
        if code:
            self.code = code

    def about(self, instance: str, stage: str) -> Self:
        """Say which instance the error concerns, and where that stands."""
        self.instance, self.stage = instance, stage
        return self

    def __str__(self) -> str:
        if self.instance is None:
            return self.message
        return f"{self.message} (instance {self.instance}, in stage {self.stage!r})"


@dataclass(frozen=True, slots=True)
class Problem:
    """One fault in a definition: where it is, what is wrong, and what to do."""

    path: str
    message: str
    remedy: str = ""

    def __str__(self) -> str:
        return f"{self.path}: {self.message} {self.remedy}".rstrip()


class DefinitionError(StageworkError):
    """A workflow cannot be defined as written. `problems` lists every fault."""

    code = "invalid-definition"

    def __init__(self, problems: Sequence[Problem], subject: str = "The workflow") -> None:
        count = "1 problem" if len(problems) == 1 else f"{len(problems)} problems"
        super().__init__(f"{subject} has {count}:" + "".join(f"\n  - {problem}" for problem in problems))
        self.problems = list(problems)
        self._subject = subject

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.problems, self._subject)


class NotFound(StageworkError):
    """No instance, workflow or pending effect has that name."""

    code = "not-found"


class NotAvailable(StageworkError):
    """The instance does not offer that in its present state."""

    code = "not-available"


class Forbidden(StageworkError):
    """This actor may not do that."""

    code = "not-allowed"


class Refused(StageworkError):
    """A requirement is not met, or an action's own code said no."""

    code = "refused"


class ValueFault(Struct, frozen=True):
    """What is wrong with one value. `text` also says where in the value, which `message` leaves to `steps`."""

    text: str
    message: str
    steps: tuple[str | int, ...] = ()  # the keys and positions that lead to the faulty part
    code: str = ""  # pydantic's type of error, if the fault is one of those


Faults = Mapping[str, ValueFault | str]  # by name. Bare text is about the whole value


def value_faults(faults: Faults) -> dict[str, ValueFault]:
    return {name: one if isinstance(one, ValueFault) else ValueFault(one, one) for name, one in faults.items()}


class InvalidInput(StageworkError):
    """A value has the wrong name, type or size. `fields` maps each faulty name to its message, and `faults` to more."""

    code = "invalid-input"

    def __init__(
        self,
        message: str = "",
        *,
        code: str | None = None,
        fields: Faults | None = None,
        why: Reason | None = None,
    ) -> None:
        super().__init__(message, code=code, why=why)
        self.fields = fields or {}

    @property
    def fields(self) -> dict[str, str]:
        return {name: fault.text for name, fault in self.faults.items()}

    @fields.setter
    def fields(self, faults: Faults) -> None:
        self.faults = value_faults(faults)


class NoMatchingRoute(StageworkError):
    """No route's condition holds, and there is no fallback."""

    code = "no-matching-route"


class Conflict(StageworkError):
    """The instance changed since the caller saw it, or a key was used for something else."""

    code = "conflict"


class GuardDenied(StageworkError):
    """A running instance guards this record against the write."""

    code = "guard-denied"


class StoreError(StageworkError):
    """The database cannot be reached or used, or it refused a write."""

    code = "store-error"


class DamagedRow(StoreError):
    """An instance's row cannot be decoded. That is no fault of the database, so other instances can still be used."""

    code = "cannot-read"


class TimedOut(StageworkError, TimeoutError):
    """What `wait` was waiting for did not happen in time."""

    code = "timed-out"


class RetryLater(Exception):
    """Raised by a handler to run again after `delay`, without using up an attempt."""

    def __init__(self, delay: Any) -> None:
        super().__init__(delay)
        self.delay = delay


def suggest(name: object, known: Iterable[str]) -> str:
    """A sentence that helps with an unknown name: the nearest known one, else the choices."""
    names = list(known)
    folded = {one.casefold(): one for one in names}
    if close := get_close_matches(str(name)[:100].casefold(), folded, n=1):
        return f"Did you mean {folded[close[0]]!r}?"
    if not names:
        return "There are none."
    return "Choose from " + ", ".join(map(repr, names[:12])) + (", …" if len(names) > 12 else ".")
