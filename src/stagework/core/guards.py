"""Guards: write locks on the application's records, in force while an instance is in a stage."""

from fnmatch import fnmatchcase
from glob import escape
from typing import Any

from stagework.core import reasons
from stagework.core.instance.checks import checked
from stagework.core.instance.state import ActiveGuard, Values
from stagework.core.instance.turn import Turn
from stagework.core.variables import INSTANCE, evaluate
from stagework.definition.graph import GuardNode
from stagework.values.shapes import Shape

_REFERENCE = Shape("doc.ref")


def activate_guard(turn: Turn, guard: GuardNode) -> ActiveGuard:
    """A guard, with the records that it covers now."""
    found = [evaluate(turn, ref) for ref in guard.refs]
    refs = [ref for value in found for ref in (value if isinstance(value, list) else [value]) if ref not in (None, "")]
    records = dict.fromkeys(record for ref in refs for record in _records(turn, guard, ref))
    metadata = {key: checked(key, None, evaluate(turn, value)) for key, value in guard.metadata.items()}
    return ActiveGuard(guard.name, tuple(records), metadata)


def _records(turn: Turn, guard: GuardNode, ref: Any) -> list[tuple[str, str]]:
    """A bare id stands for the record of that id in each of the guard's types."""
    if ref == turn.state.id:
        return [(INSTANCE, ref)]
    given = [{"type": kind, "id": ref} for kind in sorted(guard.types) if not isinstance(ref, dict)] or [ref]
    found = [checked(f"A record of guard {guard.name!r}", _REFERENCE, one) for one in given]
    return [(one["type"], one["id"]) for one in found]


def pattern_types(guard: GuardNode, active: ActiveGuard) -> list[str]:
    """The record types that a guard's patterns apply to; "*" is any."""
    if not guard.patterns:
        return []
    return sorted(guard.types or {kind for kind, _ in active.records}) or ["*"]


def check_write(turn: Turn, kind: str, id: str, action: str, before: Values | None, after: Values | None) -> None:
    """Raise `GuardDenied` if one of this instance's guards covers the write and does not let it pass."""
    guards = {guard.name: guard for guard in turn.stage.guards}
    for active in turn.state.visit.guards:
        guard = guards[active.name]
        if action not in guard.actions or not _covers(guard, active, kind, id):
            continue
        root = {
            "document": {"before": before, "after": after},
            "mutation": {"action": action},
            "guard": {"metadata": active.metadata},
        }
        extra = {"@": root, "before()": before, "after()": after}
        if guard.predicate is None or evaluate(turn, guard.predicate, None, extra) is not True:
            error = reasons.GUARDED(guard=guard.name, workflow=turn.graph.name, write=action, type=kind, id=id)
            raise error.about(turn.state.id, turn.state.stage)


def _covers(guard: GuardNode, active: ActiveGuard, kind: str, id: str) -> bool:
    if (kind, id) in active.records:
        return not guard.types or kind in guard.types
    types = pattern_types(guard, active)
    if kind not in types and (types != ["*"] or kind == INSTANCE):
        return False
    return any(fnmatchcase(id, "*".join(map(escape, pattern.split("*")))) for pattern in guard.patterns)


def require_unguarded(turn: Turn) -> None:
    """A guard on the instance itself stops callers, though not timers or repairs."""
    visit = turn.state.visit
    if turn.events:  # a waiting message comes before the instance settles, when it may have another stage's guards
        visit.guards = tuple(activate_guard(turn, guard) for guard in turn.stage.guards)
    if visit.guards:
        own = {"_id": turn.state.id, "_type": INSTANCE, "stage": turn.state.stage}
        check_write(turn, INSTANCE, turn.state.id, "update", own, own)
