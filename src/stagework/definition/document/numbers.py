"""Numbers from a file keep their digits: they go to a decimal or an integer field as written, or are refused.

A file's number is `Written` if a float would print differently. It stays so until the fields' types are all known.
"""

from decimal import Decimal
from typing import Any

from stagework.definition.document.paths import child, labelled
from stagework.definition.document.problems import ProblemLog
from stagework.definition.document.specs import BadPart, Json
from stagework.definition.document.walk import owners_of
from stagework.values.plain import Written, plain


def number_from(text: str) -> float:
    """The number that a file spells with a point or an exponent. Raises `ValueError` if it is none."""
    number = float(text)
    try:
        is_faithful = str(Decimal(text)) == str(Decimal(repr(number)))
    except ArithmeticError:
        raise ValueError(f"The exponent of {text} is too large.") from None
    return number if is_faithful else Written(str(Decimal(text)))


def plain_as_written(value: Any) -> Any:
    """`plain`, except that a `Written` number stays one."""
    return _with_digits(value, plain(value))


def as_floats(value: Any) -> Any:
    """The value with a float for each `Written` number. Raises `BadPart` if that would change one."""
    if isinstance(value, Written):
        if _is_rounded(value):
            remedy = 'Round it. Only a decimal field, or decimal("…") in an expression, holds more digits.'
            raise BadPart(f"{value.text[:60]} would be rounded to {float(value)!r} here.", remedy)
        return float(value)
    if isinstance(value, dict):
        return {key: as_floats(part) for key, part in value.items()}
    return [as_floats(member) for member in value] if isinstance(value, list) else value


def resolve_numbers(workflow: Json, log: ProblemLog) -> None:
    """Replaces each `Written` number in a document that has been read, by the type of the field that it is for."""
    enclosing: list[dict[str, Json]] = []  # the fields of the workflow, and of the present stage and activity
    for names, _, owner in owners_of(workflow):
        enclosing[len(names) - 1 :] = [{field["name"]: field for field in owner.get("fields", ())}]
        levels = dict(zip(("workflow", "stage", "activity"), enclosing, strict=False))
        for field in owner.get("fields", ()):
            _in_declaration(field)
        for action in owner.get("actions", ()):
            _in_action(action, levels)
    _round_the_rest(workflow, "", log)


def _with_digits(value: Any, stored: Any) -> Any:
    if isinstance(value, dict):
        return dict(zip(stored, map(_with_digits, value.values(), stored.values()), strict=True))
    if isinstance(value, list):
        return list(map(_with_digits, value, stored))
    return value if isinstance(value, Written) else stored


def _is_rounded(number: Any) -> bool:
    return isinstance(number, Written) and Decimal(number.text) != Decimal(repr(float(number)))


def _in_declaration(field: Json) -> None:
    _in_value(field.get("initialValue", {}), field)
    for choice in field.get("options", {}).get("list", ()):
        choice["value"] = _typed(choice["value"], field)
    for part in (*field.get("fields", ()), *field.get("of", ()), *([field["item"]] if "item" in field else ())):
        _in_declaration(part)


def _in_action(action: Json, levels: dict[str, dict[str, Json]]) -> None:
    nearest = {name: field for fields in levels.values() for name, field in fields.items()}
    outputs = [output for effect in action.get("effects", ()) for output in effect.get("outputs", ())]
    for declaration in (*action.get("params", ()), *outputs):
        _in_declaration(declaration)
    for name, value in action.get("set", {}).items():
        _in_value(value, nearest.get(name, {}))
    for op in action.get("ops", ()):
        if "value" in op:
            field = levels.get(op["target"].get("scope"), nearest).get(op["target"]["field"], {})
            is_one_member = op["type"] in ("field.append", "field.updateWhere", "audit")
            _in_value(op["value"], _member_of(field) if is_one_member else field)


def _in_value(value: Json, field: Json) -> None:
    """`value` is a tagged one, such as `{type: literal, value: 1.50}`."""
    if "value" in value:
        value["value"] = _typed(value["value"], field)
    for key, part in value.get("fields", {}).items():
        _in_value(part, _part_of(field, key))


def _typed(value: Any, field: Json) -> Any:
    if isinstance(value, dict):
        return {key: _typed(part, _part_of(field, key)) for key, part in value.items()}
    if isinstance(value, list):
        return [_typed(member, _member_of(field)) for member in value]
    if isinstance(value, Written) and field.get("type") == "decimal":
        return value.text
    if _is_rounded(value) and field.get("type") == "integer":
        exact = Decimal(value.text)
        if exact == exact.to_integral_value():
            return int(exact)
    return value


def _part_of(field: Json, key: str) -> Json:
    parts: dict[str, Json] = {part["name"]: part for part in field.get("fields", ())}
    return parts.get(key) or _member_of(field)


def _member_of(field: Json) -> Json:
    member: Json = field.get("item", {"fields": field.get("of", ())})
    return member


def _round_the_rest(value: Any, path: str, log: ProblemLog) -> Any:
    if isinstance(value, dict):
        value.update({key: _round_the_rest(part, child(path, key), log) for key, part in value.items()})
    elif isinstance(value, list):
        value[:] = [_round_the_rest(member, where, log) for where, member in labelled(path, value)]
    elif isinstance(value, Written):
        try:
            return as_floats(value)
        except BadPart as fault:
            log.add(path, *fault.args)
            return float(value)
    return value
