"""The single values of a document: names, conditions, durations, handlers. Each reads its Python spellings too."""

import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Any

from stagework.definition.declare.expressions import Expr, literal
from stagework.definition.document.numbers import as_floats, plain_as_written
from stagework.definition.document.problems import ProblemLog
from stagework.definition.document.specs import ABSENT, STRING_SCHEMA, BadPart, Json, ListOf, Scalar, Spec, usable
from stagework.definition.retry import Retries, Retry, exception_classes, exception_names
from stagework.definition.signatures import can_be_handler
from stagework.errors import suggest
from stagework.values.durations import format_duration, parse_duration
from stagework.values.plain import entries, plain, show
from stagework.values.schedules import computed_delay, delay_from
from stagework.values.zones import zone_from

_LONGEST_NAME = 200
_MOST = 1_000_000_000


def text(value: Any) -> str:
    if not isinstance(value, str | Enum) or not isinstance(word := plain(value), str):
        remedy = "Put it in quotes." if isinstance(value, int | float | None) else "Give a string."
        raise BadPart(f"Expected text, not {show(value)}.", remedy)
    return word


def name(value: Any) -> str:
    if isinstance(own := getattr(value, "name", None), str) and not isinstance(value, Enum):
        raise BadPart(f"Expected a name, not a {type(value).__name__}.", f"Write {own!r}.")
    word = text(value)
    if not word or len(word) > _LONGEST_NAME or not word.isprintable() or word != word.strip():
        remedy = f"Use 1 to {_LONGEST_NAME} printable characters, with no space at either end."
        raise BadPart(f"{show(word)} cannot be a name.", remedy)
    return word


def identifier(value: Any) -> str:
    word = name(value)
    if not word.isidentifier():
        remedy = "Use letters, digits and underscores, and do not begin with a digit."
        raise BadPart(f"{word!r} cannot be read in a condition.", remedy)
    return word


def slug(value: Any) -> str:
    word = name(value)
    if not re.fullmatch(r"\w[\w-]*", word):
        remedy = "Use letters, digits, hyphens and underscores; `title` takes any text."
        raise BadPart(f"{word!r} cannot be used in addresses and commands.", remedy)
    return word


def named_by(variable: str, groq: str) -> str | None:
    """The `x` of an expression that is just `$variable.x`."""
    found = re.fullmatch(rf"""\${variable}(?:\.(\w+)|\[["'](\w+)["']\])""", groq.strip())
    return found and (found[1] or found[2])


def field_name(value: Any) -> str:
    given = value.groq if isinstance(value, Expr) else text(value)
    if isinstance(value, Expr) and not named_by("fields", given):
        raise BadPart(f"Expected a field, not the expression {show(given)}.", "Name one field, as in F.due or 'due'.")
    return identifier(named_by("fields", given) or given)


def _written_fields(value: Any) -> list[str]:
    names = [] if value is False else _listed(value)
    if not isinstance(names, list | tuple | set | frozenset):
        raise BadPart(f"Expected a list of fields, not {show(value)}.", "Name those that the handler may change.")
    return sorted(set(map(field_name, names)))


def groq(value: Any) -> str:
    if isinstance(value, Expr):
        return value.groq
    if isinstance(value, bool):
        return literal(value)
    if callable(value):
        raise BadPart(
            "A condition or computed value cannot be a Python function: it is stored with the workflow, as data.",
            'Write F.score >= 5, or "$fields.score >= 5". Code belongs in `run`, which can set a field to read here.',
        )
    if not isinstance(value, str) or not value.strip():
        raise BadPart(f"Expected an expression, not {show(value)}.", 'Write F.score >= 5, or "$fields.score >= 5".')
    return text(value).strip()


def computed(value: Any) -> str:
    """As `groq`, but a number or a list stands for itself."""
    return literal(as_floats(value)) if isinstance(value, int | float | list | tuple) else groq(value)


def _rows(value: Any) -> str:
    """Objects of a class have no place for a `_key`, so those in a fixed list are given their position as one."""

    def keyed_row(position: int, row: Any) -> Any:
        parts = None if isinstance(row, Mapping | Expr) else entries(row)
        return row if parts is None or "id" in parts else {"_key": str(position), **parts}

    return computed([keyed_row(*row) for row in enumerate(value)] if isinstance(value, list | tuple) else value)


def _people(value: Any) -> str:
    return f"[{', '.join(map(groq, value))}]" if isinstance(value, list | tuple) and value else groq(value)


def _flag(value: Any) -> bool:
    if not isinstance(value, bool):
        raise BadPart(f"Expected true or false, not {show(value)}.", "Write one of those, without quotes.")
    return value


def _count(value: Any) -> int:
    if type(value) is not int or not 1 <= value <= _MOST:
        raise BadPart(f"Expected a count, not {show(value)}.", f"Give a whole number from 1 to {_MOST:,}.")
    return value


def _quorum(value: Any) -> int | str:
    is_expression = isinstance(value, Expr) or (isinstance(value, str) and "$" in value)
    if is_expression or value == "all":
        return groq(value)
    if isinstance(value, str):
        raise BadPart(f"{show(value)} is not a quorum.", "Give a whole number, an expression for one, or 'all'.")
    return _count(value)


def _join(value: Any) -> int | str:
    if isinstance(value, Expr) or (isinstance(value, str) and ("$" in value or value == "all")):
        return groq(value)
    if type(value) is not int:
        remedy = "Give 'all', a number of completed branches (1 for the first), or a condition on $branches."
        raise BadPart(f"{show(value)} is not a join.", remedy)
    return _count(value)


def choice(*options: str) -> Scalar:
    def chosen(value: Any) -> str:
        if (word := text(value)) not in options:
            raise BadPart(f"{show(word)} is not one of the choices.", suggest(word, options))
        return word

    return Scalar(chosen, {"enum": list(options)}, placeholder=options[0])


def _delay(value: Any) -> Any:
    return usable("length of time", delay_from, plain(value) if isinstance(value, Mapping) else value).to_document()


def _after(value: Any) -> Any:
    """A delay, or an expression for one, or a calendar's delay with an expression for its count."""
    given = value.groq if isinstance(value, Expr) else value
    if (
        found := usable("length of time", computed_delay, plain(given) if isinstance(given, Mapping) else given)
    ) is None:
        return _delay(given)
    delay, expression = found
    unit = delay.to_document()
    return expression if isinstance(unit, str) else unit | {next(iter(unit)): expression}


def _zone_name(value: Any) -> str:
    return usable("time zone", zone_from, value).key


def _undoable(value: Any) -> bool | str:
    if isinstance(value, bool):
        return value
    if not (window := usable("length of time", parse_duration, value)):
        raise BadPart("The window leaves no time to undo.", "Give a longer one, or True for no limit.")
    return format_duration(window)


def check_handler(handler: Any) -> None:
    if not callable(handler):
        raise BadPart(f"Expected a function, not {show(handler)}.", "Give the function itself, without calling it.")
    label = getattr(handler, "__name__", type(handler).__name__)
    if inspect.isgeneratorfunction(handler) or inspect.isasyncgenfunction(handler):
        raise BadPart(f"{label} is a generator, so calling it would run nothing.", "Use `return` in place of `yield`.")
    if not can_be_handler(handler):
        described = f"{label}{inspect.signature(handler, follow_wrapped=False)}"
        raise BadPart(f"{described} cannot be called as a handler.", "Make it take (data) or (data, ctx).")


def _handler(value: Any) -> Any:
    """A function, the name of one, or True: there is one, and it is found by its place."""
    if isinstance(value, str):
        return name(value)
    if value is not True:
        check_handler(value)
    return value


@dataclass
class _RetryPolicy(Spec):
    def _read(self, value: Any, path: str, log: ProblemLog) -> Any:
        if not isinstance(value, list | tuple):
            return self._policy(value, path, path, log)
        if not value:
            raise BadPart("The list is empty.", "List at least one policy, or leave `retry` out.")
        policies = [self._policy(one, f"{path}[{index}]", path, log) for index, one in enumerate(value)]
        for index, policy in enumerate(policies[:-1]):
            if "on" not in policy:
                message = "This policy covers every error, so those after it would never apply."
                log.lint(f"{path}[{index}]", message, "Give it `on`, or put it last.")
        return policies if len(policies) > 1 else policies[0]

    def _policy(self, value: Any, path: str, list_path: str, log: ProblemLog) -> Json:
        if isinstance(value, Retry):
            log.note_exceptions(list_path.removesuffix(".retry"), value.classes)
            value = value.to_document()
        return Retry.from_document(as_floats(value), path, log.problems).to_document()

    def stored(self, value: Any) -> Any:
        return ABSENT if value == Retry().to_document() else value

    def declared(self, value: Any) -> Any:
        policies = Retries.from_document(value, "retry", []).policies
        return list(policies) if isinstance(value, list) else policies[0]

    def _schema(self, definitions: Json) -> Json:
        keys = "attempts, delay, backoff, maxDelay, on, timeLimit"
        return {"type": ["object", "integer", "array"], "description": keys}


@dataclass
class _ExceptionTypes(Spec):
    """The `on` of a stage's error route."""

    def _read(self, value: Any, path: str, log: ProblemLog) -> Any:
        try:
            names = sorted(exception_names(value))
        except ValueError as error:
            raise BadPart("`on` takes exception types.", str(error)) from None
        if not names:
            raise BadPart("The list is empty.", "Name an exception type, or leave `on` out to match any error.")
        log.note_exceptions(path.rpartition(".onError")[0], exception_classes(value))
        return names

    def _schema(self, definitions: Json) -> Json:
        return {"type": ["string", "array"], "description": "Names of exception types, as in ConnectionError"}


def one_or_more(item: Spec, if_empty: str = "", **more: Any) -> ListOf:
    """A list, where a lone name or expression is a list of one."""
    return ListOf(item, if_empty, expand=_listed, short_forms=(STRING_SCHEMA,), **more)


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str | Enum | Expr) else value


def keyed(key: str, *short: type) -> Callable[[Any], Any]:
    """Reads a lone value as a mapping with that one key."""
    return lambda value: {key: value} if isinstance(value, (str, Enum, *short)) else value


def is_listing(value: Any) -> bool:
    return isinstance(value, Sequence | set | frozenset) and not isinstance(value, str)


_EXPRESSION = {"type": ["string", "boolean"], "description": "GROQ, as in: $fields.score >= 5"}
_DELAY = {"type": ["string", "object"], "description": "As in 14d, 90 minutes or PT1H; or {days: 3, zone: UTC}"}

TEXT = Scalar(text, STRING_SCHEMA)
NAME = Scalar(name, STRING_SCHEMA)
IDENTIFIER = Scalar(identifier, STRING_SCHEMA)
FIELD_NAME = Scalar(field_name, STRING_SCHEMA)
NAMES = one_or_more(NAME)
FLAG = Scalar(_flag, {"type": "boolean"})
COUNT = Scalar(_count, {"type": "integer", "minimum": 1})
JSON = Scalar(plain_as_written, {})
# An empty `when:` or `roles:` is a line left unfinished. Read as absent, it would let everything through.
CONDITION = Scalar(groq, _EXPRESSION, placeholder="null", reads_null=True)
ROLES = one_or_more(NAME, "Name at least one role, or leave `roles` out to allow anyone.", reads_null=True)
PEOPLE = Scalar(_people, {"type": ["string", "array"]}, placeholder="null", reads_null=True)
QUORUM = Scalar(_quorum, {"type": ["integer", "string"], "minimum": 1}, placeholder=1)
JOIN = Scalar(_join, {"type": ["integer", "string"], "minimum": 1}, placeholder="all", reads_null=True)
COMPUTED = Scalar(computed, {"type": ["string", "boolean", "number", "array"]}, placeholder="null")
ROWS = Scalar(_rows, {"type": ["string", "boolean", "number", "array"]}, placeholder="null")
DELAY = Scalar(_delay, _DELAY, placeholder="1d")
AFTER = Scalar(_after, _DELAY | {"description": f"{_DELAY['description']}; or $fields.sla"}, placeholder="1d")
ZONE = Scalar(_zone_name, {"type": "string", "description": "An IANA name, such as Europe/Berlin"}, placeholder="UTC")
UNDOABLE = Scalar(_undoable, {"type": ["boolean", "string"]})
HANDLER = Scalar(_handler, {"type": ["string", "boolean"]}, lambda _: True, placeholder=True)
RETRY = _RetryPolicy()
EXCEPTION_TYPES = _ExceptionTypes(placeholder=["Exception"])
# An empty list forbids every write. The stored form leaves empty lists out, so it has `false` for that.
WRITES = Scalar(_written_fields, {"type": ["array", "string", "boolean"]}, lambda names: names or False)
