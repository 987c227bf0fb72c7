"""`Match`: naming an instance by its key or by a unique field."""

from typing import Any, Generic, Never

from typing_extensions import TypeVar

from stagework.core.instance.state import UniqueValue
from stagework.definition import Workflow
from stagework.errors import InvalidInput

Absent = TypeVar("Absent", default=Never)


class MayBeAbsent(Generic[Absent]):
    """Tells type checkers that `send` returns None only to a caller who gives a `Match`."""


class Match(MayBeAbsent[None]):
    """The instance of a workflow that has this key or unique value: `Match(purchase, order_number="PO-7")`."""

    def __init__(self, workflow: Workflow[Any] | str, /, **wanted: Any) -> None:
        if len(wanted) != 1:
            raise InvalidInput("A Match takes `key=` or one unique field, as in Match(purchase, order_number='PO-7').")
        self.workflow = workflow.name if isinstance(workflow, Workflow) else workflow
        [(self.field, self.value)] = wanted.items()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Match) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash((self.workflow, self.field, self.value if isinstance(self.value, str) else None))

    def __repr__(self) -> str:
        return f"Match({self.workflow!r}, {self.field}={self.value!r})"


class Typed(str):
    """A `Match`'s value as a person typed it, which is read by the field's type."""


class MatchedId(str):
    """The id that a `Match` gave. A change applies only if the instance still holds `value` once it is locked."""

    value: UniqueValue
