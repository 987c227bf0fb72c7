"""`Op`: the changes that an action can make beyond `set`, spelt in Python."""

from collections.abc import Mapping
from typing import Any, Literal

from stagework.definition.declare.expressions import Expr

Scope = Literal["workflow", "stage", "activity"] | None


class Op:
    """The entries of `Action(ops=[...])`, one for each method. Without `scope`, a field is the nearest of its name."""

    @staticmethod
    def set(field: str | Expr, value: Any, *, scope: Scope = None) -> dict[str, Any]:
        """Replaces the value."""
        return _op("field.set", field, scope, value=value)

    @staticmethod
    def set_if_missing(field: str | Expr, value: Any, *, scope: Scope = None) -> dict[str, Any]:
        """Writes only over null."""
        return _op("field.setIfMissing", field, scope, value=value)

    @staticmethod
    def unset(field: str | Expr, *, scope: Scope = None) -> dict[str, Any]:
        """Empties the field."""
        return _op("field.unset", field, scope)

    @staticmethod
    def inc(field: str | Expr, value: Any = 1, *, scope: Scope = None) -> dict[str, Any]:
        """Adds to a number."""
        return _op("field.inc", field, scope, value=value)

    @staticmethod
    def dec(field: str | Expr, value: Any = 1, *, scope: Scope = None) -> dict[str, Any]:
        """Subtracts from a number."""
        return _op("field.dec", field, scope, value=value)

    @staticmethod
    def append(field: str | Expr, value: Any, *, scope: Scope = None) -> dict[str, Any]:
        """Adds one member to a list."""
        return _op("field.append", field, scope, value=value)

    @staticmethod
    def update_where(field: str | Expr, value: Any, *, where: str | Expr, scope: Scope = None) -> dict[str, Any]:
        """Merges an object into each row that satisfies `where`."""
        return _op("field.updateWhere", field, scope, value=value, where=where)

    @staticmethod
    def remove_where(field: str | Expr, *, where: str | Expr, scope: Scope = None) -> dict[str, Any]:
        """Drops each member that satisfies `where`."""
        return _op("field.removeWhere", field, scope, where=where)

    @staticmethod
    def audit(
        field: str | Expr, value: Any, *, stamp_fields: Mapping[str, str] | None = None, scope: Scope = None
    ) -> dict[str, Any]:
        """Appends an object, with the caller as its `actor` and the time as its `at`."""
        return _op("audit", field, scope, value=value, stampFields=stamp_fields)

    @staticmethod
    def status(
        status: Literal["active", "done", "skipped", "failed"], *, activity: str | None = None
    ) -> dict[str, Any]:
        """Sets the status of an activity of this stage: by default, the action's own."""
        return {"type": "status.set", "status": status, "activity": activity}


def _op(kind: str, field: str | Expr, scope: Scope, **more: Any) -> dict[str, Any]:
    return {"type": kind, "target": {"field": field, "scope": scope}, **more}
