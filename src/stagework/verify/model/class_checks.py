"""What a pydantic model or a dataclass checks beyond the shapes of its fields. The search runs none of its code."""

from functools import lru_cache
from typing import Any

from stagework.definition.graph import ActionNode, Write
from stagework.values.validators import field_schemas, is_held
from stagework.verify.conditions.paths import Path
from stagework.verify.conditions.scales import number_of
from stagework.verify.conditions.symbols import Scalar, has_symbols
from stagework.verify.logic.terms import Term

MAY_REFUSE = "the data class's validators may refuse a value. Declare plain bounds instead, such as ge= and lt="
OPEN_BOUNDS = {"gt": ">", "lt": "<"}


class ClassChecks:
    def __init__(self, cls: type, names: frozenset[str]) -> None:
        self.names = names
        self._schemas = field_schemas(cls)  # None if its code can judge one field by another

    def note_given(self, path: Path, name: str, value: Any) -> None:
        """An open bound is followed exactly. Any other check casts doubt on the path."""
        if name not in self.names or not has_symbols(value):
            return
        schema = dict(self._schemas[name]) if self._schemas else None
        if schema and schema["type"] in ("int", "float", "decimal") and isinstance(value, Scalar):
            for key, op in OPEN_BOUNDS.items():
                if (bound := schema.pop(key, None)) is not None:
                    path.assume(value.null | path.space.compare(value.term, op, Term(number_of(bound))))
            if step := schema.get("multiple_of"):
                path.wishes.append(path.space.compare(value.term, "==", Term(number_of(step))))
        if not (schema and is_held(schema)):
            path.doubts.append(MAY_REFUSE)

    def may_refuse(self, action: ActionNode) -> bool:
        """Whether the class may refuse what an action must write, which no caller can then put right."""
        writes = [op for op in action.ops if isinstance(op, Write) and op.field.name in self.names]
        if (schemas := self._schemas) is None:
            return bool(writes) or any(one.required and one.name in self.names for one in action.inputs.values())
        return any(
            not any(schemas[name] == schemas[op.field.name] for name in schemas if _copies(op, name))
            for op in writes
            if op.value and not is_held(schemas[op.field.name])
        )


checks_of = lru_cache(maxsize=64)(ClassChecks)


def _copies(op: Write, name: str) -> bool:
    return op.kind == "set" and op.value is not None and op.value.text.strip() == f"$fields.{name}"
