"""Building a data class's objects from stored values, with pydantic.

Pydantic's own validator serves wherever it can. Two things take a rewritten copy of its schema:

- A union loads as the member whose stored form the value has, where pydantic would take the first that can convert it.
- A validator judges a value when it is written. It runs at every load too, for what it converts, but a refusal is then
  *excused*: a date that had to be in the future must still load once it has passed.
"""

import traceback
from collections import Counter
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

from msgspec import json, to_builtins
from pydantic_core import SchemaValidator, ValidationError, core_schema

from stagework.values.data.forms import Form, Forms, Node
from stagework.values.hints import holds_hints
from stagework.values.plain import entries, members

_encode = json.Encoder().encode
_NOT_SCHEMAS = ("default", "metadata", "serialization", "expected", "members", "config")
# Code that fails with one of these has not refused the value, but broken down over it.
_CRASHES = (ArithmeticError, AttributeError, ImportError, LookupError, NameError, OSError, TypeError)
_UNION_STEP = "\0member"  # begins the label of a union's member, which pydantic puts in the path of an error
_MODEL_SLOTS = ("__dict__", "__pydantic_fields_set__", "__pydantic_extra__", "__pydantic_private__")


@dataclass
class Excuses:
    """Which refusals by the class's own code a load goes on from. By default all, and it counts them."""

    only: Counter[Any] | None = None
    skips_code: bool = False  # none of that code runs
    used: Counter[Any] = field(default_factory=Counter)

    def cover(self, function: Any, value: Any, error: Exception) -> bool:
        """A refusal is known by its validator, the line that raised it, and the value unless that has parts."""
        if isinstance(error, _CRASHES):
            return False
        lines = tuple(line for _, line in traceback.walk_tb(error.__traceback__))
        has_parts = entries(value) is not None or members(value) is not None
        refusal = id(function), lines, None if has_parts else repr(to_builtins(value, enc_hook=repr))
        self.used[refusal] += 1
        return self.only is None or self.used[refusal] <= self.only[refusal]


_excuses: ContextVar[Excuses | None] = ContextVar("excuses", default=None)


class Loader:
    def __init__(self, cls: type, schema: Any, validator: Any, forms: Forms, hinted: set[str], has_code: bool) -> None:
        self._name, self._schema, self._forms, self._hinted = cls.__name__, schema, forms, hinted
        has_unions = any(node["type"] == "union" for node in nodes(schema))
        self._usual = self._rewritten if has_unions else validator
        # Stored values must never be shared with an object, so in general they are copied or go through JSON text.
        self._takes_stored = not has_code and all(form.is_built_afresh for form in (forms.root.fields or {}).values())

    @cached_property
    def _rewritten(self) -> SchemaValidator:
        return SchemaValidator(_rewrite(self._schema, self._forms))

    def load(self, fields: Mapping[str, Any], excuses: Excuses | None = None) -> Any:
        """An object of the class. Raises pydantic's `ValidationError`."""
        if excuses is None:
            return self._validate(self._usual, fields)
        token = _excuses.set(excuses)
        try:
            return self._validate(self._rewritten, fields)
        finally:
            _excuses.reset(token)

    def _validate(self, validator: Any, fields: Mapping[str, Any]) -> Any:
        try:
            if self._takes_stored:
                return validator.validate_python(fields, strict=False, by_alias=False, by_name=True)
            if self._hinted and holds_hints([*map(fields.get, self._hinted)]):  # JSON text would lose them again
                return validator.validate_python(_copied(fields), strict=False, by_alias=False, by_name=True)
            return validator.validate_json(_encode(fields), strict=False, by_alias=False, by_name=True)
        except ValidationError:
            raise
        except Exception as error:  # the class's own code, which pydantic expects to raise only ValueError
            fault: Any = {"type": "value_error", "input": None, "ctx": {"error": f"{type(error).__name__}: {error}"}}
            raise ValidationError.from_exception_data(self._name, [fault]) from error


def is_union_step(step: str | int) -> bool:
    return isinstance(step, str) and step.startswith(_UNION_STEP)


def _copied(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _copied(part) for key, part in value.items()}
    return list(map(_copied, value)) if type(value) is list else value


def nodes(schema: Any) -> list[Node]:
    """Every node of a core schema."""
    found: list[Node] = []
    _mapped(schema, lambda node, _: found.append(node))
    return found


def _mapped(schema: Any, change: Callable[[Node, Node], Any]) -> Any:
    """A copy of a core schema, made from the leaves up. `change` gets each node, and its copy so far."""
    if type(schema) in (list, tuple):
        return type(schema)(_mapped(part, change) for part in schema)
    if not isinstance(schema, dict):
        return schema
    if not isinstance(schema.get("type"), str):  # a class's fields, by name
        return {key: _mapped(part, change) for key, part in schema.items()}
    return change(schema, {key: part if key in _NOT_SCHEMAS else _mapped(part, change) for key, part in schema.items()})


def _rewrite(schema: Any, forms: Forms) -> Any:
    def change(original: Node, node: Node) -> Any:
        reference = {"ref": node.pop("ref")} if "ref" in node else {}
        return {**_rewritten_node(original, node, forms), **reference}

    return _mapped(schema, change)


def _rewritten_node(original: Node, node: Node, forms: Forms) -> Any:
    kind = node["type"]
    if kind == "union":
        return _told_apart(node, forms.of(original))
    if kind in ("model", "dataclass") and not node.get("custom_init"):
        return _built_here(node)
    if "now_op" in node:  # FutureDatetime and its kin
        against_clock = SchemaValidator({"type": kind, "now_op": node.pop("now_op")}).validate_python
        return core_schema.no_info_after_validator_function(partial(_excusable, _only_checking(against_clock)), node)
    if kind in ("function-before", "function-after", "function-wrap"):
        function = node["function"]["function"]
        if not _is_library_code(function):
            call = _excusable_wrap if kind == "function-wrap" else _excusable
            return node | {"function": node["function"] | {"function": partial(call, function)}}
    return node


def _is_library_code(function: Any) -> bool:
    """Whether a validator is pydantic's own way to build or bound a type, and not the application's code."""
    function = getattr(function, "func", function)
    return isinstance(function, type) or str(getattr(function, "__module__", "")).split(".")[0] == "pydantic"


def _only_checking(check: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def checked(value: Any) -> Any:
        check(value)
        return value

    return checked


def _excusable(function: Callable[..., Any], value: Any, *info: Any) -> Any:
    """Runs one of the application's validators. If its refusal is excused, the value stands as it is."""
    excuses = _excuses.get()
    if excuses and excuses.skips_code:
        return value
    try:
        return function(value, *info)
    except Exception as error:
        if not (excuses and excuses.cover(function, value, error)):
            raise
        return value


def _excusable_wrap(function: Callable[..., Any], value: Any, inner: Callable[[Any], Any], *info: Any) -> Any:
    excuses = _excuses.get()
    if excuses and excuses.skips_code:
        return inner(value)
    try:
        return function(value, inner, *info)
    except Exception as error:
        if not (excuses and excuses.cover(function, value, error)):
            raise
        return inner(value)


def _told_apart(union: Node, form: Form) -> Any:
    """A union that takes the one member that the value fits. Between classes it never guesses."""
    schemas = [one[0] if isinstance(one, tuple) else one for one in union["choices"]]
    labels = [f"{_UNION_STEP} {number}" for number in range(len(schemas))]
    as_usual, in_doubt = f"{_UNION_STEP} as usual", f"{_UNION_STEP} in doubt"

    def choose(value: Any) -> str:
        numbers = form.choose(value)
        if len(numbers) == 1:
            return labels[numbers[0]]
        are_classes = type(value) is dict and all(form.choices[number].fields for number in numbers)
        return in_doubt if numbers and are_classes else as_usual

    def refuse(value: Any) -> Any:
        names = " or ".join(form.choices[number].name for number in form.choose(value))
        raise ValueError(f"It could be a {names}. Give its tag, or another field that tells them apart")

    choices = {
        **dict(zip(labels, schemas, strict=True)),
        as_usual: union | {"choices": list(zip(schemas, labels, strict=True))},
        in_doubt: core_schema.no_info_plain_validator_function(refuse),
    }
    return core_schema.tagged_union_schema(choices, choose)


def _built_here(node: Node) -> Any:
    """A class's node, filling a stand-in: for the class itself, pydantic would reuse the validator that it has."""
    cls, hook = node["cls"], node.pop("post_init", None)
    is_model = node["type"] == "model"
    stand_in = type(cls.__name__, (), {"__slots__": _MODEL_SLOTS})
    finish = _only_checking(lambda data: getattr(data, hook)(None) if is_model else data.__post_init__())

    def build(value: Any, fill: Callable[[Any], Any]) -> Any:
        if isinstance(value, cls):  # a validator has made it
            return value
        filled, data = fill(value), object.__new__(cls)
        parts = {name: getattr(filled, name) for name in _MODEL_SLOTS if hasattr(filled, name)}
        for name, part in (parts if is_model else vars(filled)).items():
            object.__setattr__(data, name, part)
        return _excusable(finish, data) if hook else data

    node = {key: part for key, part in node.items() if key not in ("slots", "generic_origin")}
    return core_schema.no_info_wrap_validator_function(build, node | {"cls": stand_in})
