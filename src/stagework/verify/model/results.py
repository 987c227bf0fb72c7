"""What the core is given for a condition's value, by what the condition is for.

The core can store a symbol. Wherever it would look at one, the path forks here until the value is plain.
"""

from functools import partial
from itertools import combinations
from typing import Any

from stagework.core.fields.writes import read
from stagework.core.instance.checks import invalid
from stagework.core.people.directory import id_of, members
from stagework.definition.graph import BranchNode, SpawnNode, Write
from stagework.groq.closures import calculated
from stagework.values.shapes import Shape
from stagework.verify.conditions import logic
from stagework.verify.conditions.arithmetic import calculate
from stagework.verify.conditions.paths import IsPerson, NamesPeople, NotModelled, Path
from stagework.verify.conditions.scales import as_scalar, stored_term
from stagework.verify.conditions.symbols import Kind, Outside, Scalar, Symbol, Unknown, has_symbols, person_number
from stagework.verify.logic.terms import Term
from stagework.verify.model.shapes import sameness

MOST_VOTES, MOST_MEMBERS = 4, 14
_ROW_MARKS = ("_key", "_id", "id")


def tested(path: Path, found: Any, variables: Any) -> bool:
    return path.decide(logic.truth(found))


def tested_or_null(path: Path, found: Any, variables: Any) -> bool | None:
    return True if tested(path, found, variables) else None if path.decide(logic.nullness(found)) else False


def rule(name: str, path: Path, found: Any, variables: Any) -> bool:
    if not (holds := tested(path, found, variables)):
        path.broken.append(name)
    return holds


def value(path: Path, found: Any, variables: Any) -> Any:
    return found


def definite(path: Path, found: Any, variables: Any) -> Any:
    return None if isinstance(found, Unknown) and path.decide(logic.nullness(found)) else path.resolved(found)


def constant(path: Path, found: Any, variables: Any) -> Any:
    if has_symbols(found):
        raise NotModelled("A child's context, or a guard on the instance, depends on fields. Pass those as fields.")
    return found


def people(path: Path, found: Any, variables: Any) -> Any:
    for member in members(found):
        id = member.get("id") if isinstance(member, dict) else member
        if isinstance(id, Scalar):
            raise NamesPeople(id.name)
        if isinstance(id, Symbol):
            raise NotModelled(f"It is not known whom a task is for: {getattr(id, 'why', 'that is no id')}.")
        if (
            (text := id_of(member))
            and person_number(text) is None
            and text not in (*path.explorer.named, *path.explorer.apart)
        ):
            raise IsPerson(text)
    return found


def _number(path: Path, found: Any, what: str) -> Any:
    if isinstance(found, Unknown):
        raise NotModelled(f"{what} is not modelled: {found.why}.")
    found = path.resolved(found)
    return None if isinstance(found, Symbol) and getattr(found, "kind", "") != "number" else found


def vote_count(path: Path, found: Any, variables: Any) -> Any:
    if not isinstance(found := _number(path, found, "A quorum"), Scalar):
        return found
    if path.decide(path.space.compare(found.term, ">", Term(MOST_VOTES))):
        remedy = f"Declare `max` on {found.name!r}, or give the quorum as a number."
        raise NotModelled(f"A quorum that comes from a field is followed up to {MOST_VOTES} votes. {remedy}")
    counts = range(1, MOST_VOTES + 1)
    return next((count for count in counts if path.decide(path.space.compare(found.term, "==", Term(count)))), None)


def join_count(path: Path, found: Any, variables: Any) -> Any:
    """Any count above the size of a family is as good as the next."""
    if not isinstance(found := _number(path, found, "A join"), Scalar):
        return found
    counts = range(MOST_MEMBERS)
    return next((one for one in counts if path.decide(path.space.compare(found.term, "<=", Term(one)))), MOST_MEMBERS)


def counted(op: Write, path: Path, step: Any, variables: Any) -> Any:
    """The result of `inc` or `dec`, which the core cannot work out from symbols."""
    node = op.field
    old, step = path.resolved(read(variables.turn, node.scope, node.name, variables.activity)), path.resolved(step)
    if old is None or step is None:
        raise invalid({node.name: "an unset value cannot be counted up or down."})
    is_decimal = node.shape.family == "decimal"
    amount = Scalar("number", stored_term(node.shape, step)) if is_decimal and type(step) is str else as_scalar(step)
    if amount is None or amount.kind not in ("number", "decimal", "stored decimal" if is_decimal else ""):
        return Unknown(f"it counts {node.name!r} by what may be no number")
    start = old.term if isinstance(old, Scalar) else stored_term(node.shape, old)
    sign = "+" if op.kind == "inc" else "-"
    kind: Kind = "decimal" if is_decimal else "number"
    operands = Scalar(kind, start), Scalar(kind, amount.term)
    return calculate(sign, *operands, real=partial(calculated, sign), decimals=is_decimal)


def rows(spawn: SpawnNode, path: Path, found: Any, variables: Any) -> Any:
    """Two rows whose identities are equal are given as the very same one, which is how the core can tell."""
    if isinstance(found, Unknown | Outside):
        raise NotModelled(f"The rows for {spawn.workflow!r} are not modelled. Keep them in a list with a type.")
    if (found := path.resolved(found)) is None or not has_symbols(found):
        return found
    listed = [_with_definite_marks(path, row) for row in (found if isinstance(found, list) else [found])]
    if isinstance(spawn, BranchNode):
        return listed
    if any(group.status == "running" for group, _ in variables.turn.state.child_groups):
        raise NotModelled(f"Children of {spawn.workflow!r} may be adopted by their rows. Spawn with on_exit='abort'.")
    for first, second in combinations(filter(lambda key: isinstance(key, Scalar), map(_identity, listed)), 2):
        if path.decide(sameness(path, Shape("json"), first, second)):
            return [first, first]
    return listed


def _with_definite_marks(path: Path, row: Any) -> Any:
    if not isinstance(row, dict):
        return path.resolved(row)
    return row | {mark: path.resolved(row[mark]) for mark in _ROW_MARKS if mark in row}


def _identity(row: Any) -> Any:
    return next((row[mark] for mark in _ROW_MARKS if row.get(mark) is not None), None) if isinstance(row, dict) else row
