"""Callers' arguments, checked before anything is locked."""

import re
from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta
from difflib import get_close_matches
from typing import Any

from stagework.core.instance.actor import Actor, checked_name
from stagework.core.instance.checks import checked
from stagework.core.instance.incidents import IncidentKind
from stagework.core.instance.state import Values
from stagework.definition import Workflow
from stagework.engine.commit.conflicts import not_found as not_found
from stagework.engine.match import Match
from stagework.engine.views import Instance
from stagework.errors import InvalidInput, suggest
from stagework.values.durations import parse_duration, to_micros

Target = Instance[Any] | Match | str
WorkflowRef = Workflow[Any] | str
Reference = tuple[str, Any] | Mapping[str, Any]

MAX_REASON = 10_000
_VALUES = {"start": "data", "fire": "params", "fire_many": "params", "send": "params", "edit": "changes"}  # by call
is_id = re.compile(r"[0-9a-f]{24}").fullmatch


class UnknownKeyword(InvalidInput, TypeError):
    """A call was given a keyword that it does not take. It is a TypeError too, as Python's own refusal would be."""


def unknown_keyword(call: str, given: Iterable[str], known: list[str]) -> UnknownKeyword:
    """The error for a keyword that a call does not take. Most often it was meant as one of the workflow's values."""
    name = next(one for one in given if one not in known)
    values = _VALUES.get(call)
    if values and not get_close_matches(name, known, cutoff=0.8):
        remedy = f"The workflow's own values go in one dict, as in {values}={{{name!r}: …}}."
    else:
        remedy = suggest(name, known)
    return UnknownKeyword(f"`{call}` takes no keyword {name!r}. {remedy}")


def id_of(instance: Target) -> str:
    """The id of an instance. A `Match` does not come this far: the engine's methods put its id in its place."""
    if isinstance(instance, Instance):
        return instance.id
    if not isinstance(instance, str):
        raise InvalidInput(f"Give an Instance, its id or a Match, not {type(instance).__name__}.")
    if not is_id(instance):
        raise not_found(instance)
    return str(instance)


def name_of(workflow: WorkflowRef) -> str:
    return workflow.name if isinstance(workflow, Workflow) else text(workflow, "A workflow's name")


def text(value: object, what: str) -> str:
    if not isinstance(value, str):
        raise InvalidInput(f"{what} must be text, not {type(value).__name__}.")
    return checked_name(value, what)


def optional_text(value: object, what: str) -> str | None:
    return None if value is None else text(value, what)


def incident_kind(code: object, error_type: object, place: object) -> IncidentKind:
    """The filter that a caller gives. An exception's class stands for its name."""
    name = error_type.__name__ if isinstance(error_type, type) else optional_text(error_type, "An exception type")
    return IncidentKind(optional_text(code, "A code"), name, optional_text(place, "A place"))


def flag(value: object, what: str) -> bool:
    if not isinstance(value, bool):
        raise InvalidInput(f"`{what}` must be True or False, not {type(value).__name__}.")
    return value


def activity_of(activity: object) -> str | None:
    return optional_text(activity, "An activity's name")


def actor_of(actor: object) -> Actor | None:
    if actor is not None and not isinstance(actor, Actor):
        raise InvalidInput(
            f"`actor=` takes an Actor, as in Actor('mia', roles=['manager']), not {type(actor).__name__}."
        )
    return actor


def checked_idempotency_key(key: object) -> str | None:
    return None if key is None else checked_name(key, "An idempotency key")


def checked_reason(reason: object) -> str | None:
    if reason is not None and (not isinstance(reason, str) or len(reason) > MAX_REASON):
        raise InvalidInput(f"A reason is text of at most {MAX_REASON:,} characters.")
    return checked("reason", None, reason, "invalid-input") or None


def mapping(value: object, what: str, code: str | None = None) -> Values:
    if value is not None and not isinstance(value, Mapping):
        raise InvalidInput(f"{what} must be a dict, not {type(value).__name__}.", code=code)
    return {str(name): one for name, one in (value or {}).items()}


def duration(value: timedelta | str, what: str) -> int:
    try:
        return parse_duration(value)
    except ValueError as error:
        raise InvalidInput(f"{what}: {error}") from None


def instant(value: object, what: str) -> int:
    if not isinstance(value, datetime) or value.utcoffset() is None:
        raise InvalidInput(f"`{what}` takes a datetime with a time zone, such as datetime.now(UTC).")
    return to_micros(value)


def count(value: int | None, what: str) -> int:
    """A limit; None is no limit."""
    if value is not None and (type(value) is not int or value < 0):
        raise InvalidInput(f"{what} must be a whole number that is not negative, not {value!r}.")
    return 1 << 62 if value is None else min(value, 1 << 62)


def reference(value: Reference) -> tuple[str, str]:
    pair = (value.get("type"), value.get("id")) if isinstance(value, Mapping) else value
    if not isinstance(pair, tuple | list) or len(pair) != 2:
        raise InvalidInput("Name a record as (type, id), or as {'type': …, 'id': …}.")
    return text(pair[0], "A record's type"), checked_name(pair[1], "A record's id")
