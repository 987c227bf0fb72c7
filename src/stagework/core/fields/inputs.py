"""The values that an instance starts with."""

from collections.abc import Mapping
from types import NoneType
from typing import Any

from stagework.core.instance.checks import checked, checked_all, invalid, require_fit
from stagework.core.instance.facts import Program
from stagework.core.instance.state import Values
from stagework.errors import InvalidInput, suggest
from stagework.values.hints import keep_hints
from stagework.values.plain import BadValues, untyped

_REQUIRED = "it is required. Give it a value."


def starting_fields(program: Program, given: Any, *, is_branch: bool = False) -> Values:
    """What a caller or a parent gives, checked, as hinted values.

    A data class adds its defaults here. Other fields get their initial values as the instance starts.
    A branch is a part of its parent, which may therefore fill any of its fields.
    """
    data = program.data
    if given is None:
        given = {}
    if data and (isinstance(given, data.cls) or type(given).__name__ == data.cls.__name__):
        typed, given = given, {}
    elif isinstance(given, (dict, Mapping)):
        if not program.required <= given.keys() <= (program.graph.fields.keys() if is_branch else program.inputs):
            raise _wrong_names(program, given)
        typed = given
        if data and not data.names.issuperset(given):
            typed = {name: value for name, value in given.items() if name in data.names}
    else:
        wanted = f"a {data.cls.__name__} or a dict" if data else "a dict"
        raise InvalidInput(f"Workflow {program.graph.name!r} starts from {wanted}, not {type(given).__name__}.")
    try:
        built = data.build(typed) if data else {}
    except BadValues as error:
        raise invalid(error.faults) from None
    values = {**given, **built}
    if NoneType in map(type, map(values.get, program.required)):
        missing = sorted(name for name in program.required if values.get(name) is None)
        raise invalid(dict.fromkeys(missing, _REQUIRED), "invalid-input", missing=missing)
    if shapes := program.unchecked:
        rest = {name: value for name, value in values.items() if name in shapes}
        for name, stored in checked_all(shapes, rest, "the fields", "invalid-value").items():
            values[name] = keep_hints(values[name], stored) if data and name in data.hinted else stored
    require_fit(values, "The instance's fields")
    return values


def _wrong_names(program: Program, given: Mapping[str, Any]) -> InvalidInput:
    nodes, faults = program.graph.fields, {}
    for name in given:
        if name not in nodes:
            faults[str(name)[:100]] = f"workflow {program.graph.name!r} has no such field. {suggest(name, nodes)}"
        elif nodes[name].input == "never":
            faults[name] = "it is not an input. Leave it out, or declare it with `input: true`."
    missing = [name for name, node in nodes.items() if node.required and name not in given]
    return invalid(faults | dict.fromkeys(missing, _REQUIRED), "invalid-input", missing)


def starting_context(context: Mapping[str, Any] | None) -> Values:
    if context is None:
        return {}
    if not isinstance(context, Mapping):
        raise InvalidInput(f"The context must be a dict, not {type(context).__name__}.")
    checked("context", None, context, "invalid-input")
    values: Values = untyped(context)
    require_fit(values, "The context")
    return values
