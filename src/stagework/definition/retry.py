"""How often, and how soon, a failed handler is tried again."""

import reprlib
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass
from datetime import timedelta
from functools import cached_property
from math import inf, log
from types import UnionType
from typing import Any, Literal, TypeAlias, get_args
from zlib import crc32

from stagework.errors import Problem, suggest
from stagework.values.durations import DAY, HOUR, format_duration, parse_duration

ExceptionTypes: TypeAlias = type[BaseException] | UnionType | str | Iterable[type[BaseException] | str]

_DEFAULTS = {"delay": "1s", "backoff": 2, "maxDelay": None, "on": [], "timeLimit": None, "within": None}
_DURATIONS = ("delay", "maxDelay", "timeLimit", "within")
_KEYS = ("attempts", *_DEFAULTS, "expiryMs", "kind")
_CAMEL = {"max_delay": "maxDelay", "time_limit": "timeLimit", "expiry_ms": "expiryMs", "delay_ms": "delayMs"}
_FACTORS = {"fixed": 1, "exponential": 2}
_MOST_ATTEMPTS = 1_000_000
_LONGEST_MS = 366 * DAY // 1000


def type_names(error: BaseException, meant: tuple[type, ...] = ()) -> tuple[str, ...]:
    """The names of an exception's class and its bases.

    They leave the module out: one file is `__main__` to the process that starts an instance, and not to the worker.
    So a name is left out if it only looks like that of a class in `meant`, those which this process's `retry` and
    `on_error` give.
    """
    namesakes = {cls.__name__ for cls in meant} - {cls.__name__ for cls in meant if isinstance(error, cls)}
    return tuple(cls.__name__ for cls in type(error).__mro__[:-1] if cls.__name__ not in namesakes)


@dataclass(frozen=True)
class Retry:
    """Up to `attempts` in all. The first wait is `delay`; each is `backoff` times the last, up to `max_delay`.

    Only the exception types in `on` are retried, if it names any. `time_limit` bounds one attempt, and none begins
    later than `within` after the first. The workflow checks the values, together with everything else.
    """

    attempts: int = 1
    _: KW_ONLY
    delay: timedelta | str = "1s"
    backoff: float | Literal["fixed", "exponential"] = 2
    max_delay: timedelta | str | None = None
    on: ExceptionTypes = ()
    time_limit: timedelta | str | None = None
    within: timedelta | str | None = None

    def to_document(self) -> dict[str, Any]:
        """The one JSON spelling, without defaults. A faulty value stays as it is, for `from_document` to report."""
        backoff = _factor(self.backoff)
        node: dict[str, Any] = {
            "delay": self.delay,
            "backoff": int(backoff) if isinstance(backoff, float) and backoff % 1 == 0 else backoff,
            "maxDelay": self.max_delay,
            "on": self.on,
            "timeLimit": self.time_limit,
            "within": self.within,
        }
        for key in _DURATIONS:
            with suppress(ValueError):
                node[key] = format_duration(parse_duration(node[key]))
        with suppress(ValueError):
            node["on"] = sorted(self._names)
        return {"attempts": self.attempts} | {key: value for key, value in node.items() if value != _DEFAULTS[key]}

    @classmethod
    def from_document(cls, node: object, path: str, problems: list[Problem]) -> "Retry":
        """Reads a policy, or just a number of attempts. A faulty value is reported, and replaced by its default."""
        if not isinstance(node, Mapping):
            node = {} if node is None else {"attempts": node}
        given = _camel(node, _KEYS, path, problems)
        given |= _from_milliseconds(given, path, problems)
        values: dict[str, Any] = {"attempts": 1, **_DEFAULTS}
        for key in [key for key in values if key in given]:
            try:
                values[key] = _checked(key, given[key])
            except ValueError as error:
                problems.append(Problem(f"{path}.{key}", str(error)))
        retry = cls(
            values["attempts"],
            delay=values["delay"],
            backoff=values["backoff"],
            max_delay=values["maxDelay"],
            on=tuple(values["on"]),
            time_limit=values["timeLimit"],
            within=values["within"],
        )
        if retry.longest_wait < retry._first_wait:
            problems.append(Problem(f"{path}.maxDelay", "It is shorter than `delay`.", "Raise it, or lower `delay`."))
        if "expiryMs" in given and retry.expiry is not None and retry._total_wait() >= retry.expiry:
            message = "The waits between the attempts add up to `expiryMs` or more, so the last could never begin."
            problems.append(Problem(f"{path}.expiryMs", message, "Raise it, or lower `attempts` or the backoff."))
        return retry

    def wait(self, failures: int, salt: int) -> int:
        """Microseconds to wait after that many failures. `salt` spreads jobs that failed together over a tenth more."""
        nominal = self._nominal(failures)
        share = crc32(f"{salt}:{failures}".encode()) / 2**32
        return min(nominal + int(nominal * share / 10), self.longest_wait)

    def covers(self, type_names: Sequence[str]) -> bool:
        return not self._names or not self._names.isdisjoint(type_names)

    @cached_property
    def limit(self) -> int | None:
        """How long one attempt may take, in microseconds."""
        return None if self.time_limit is None else parse_duration(self.time_limit)

    @cached_property
    def expiry(self) -> int | None:
        """How long after the first attempt another may begin, in microseconds."""
        return None if self.within is None else parse_duration(self.within)

    @cached_property
    def _first_wait(self) -> int:
        return parse_duration(self.delay)

    @cached_property
    def longest_wait(self) -> int:
        """The longest wait between two attempts, in microseconds."""
        if self.max_delay is not None:
            return parse_duration(self.max_delay)
        # Unless told, an hour for short delays; a long one must still be able to back off.
        return max(HOUR, self._first_wait, min(1000 * self._first_wait, 1000 * _LONGEST_MS))

    @cached_property
    def classes(self) -> tuple[type[BaseException], ...]:
        """The entries of `on` that are classes. Only their names are stored."""
        return exception_classes(self.on)

    @cached_property
    def _names(self) -> frozenset[str]:
        return exception_names(self.on)

    def _nominal(self, failures: int) -> int:
        first, longest = self._first_wait, self.longest_wait
        if not first:
            return 0
        steps, backoff = max(failures - 1, 0), _factor(self.backoff)
        if first >= longest or steps * log(backoff) >= log(longest / first):  # the power itself could overflow
            return longest
        return min(round(first * backoff**steps), longest)

    def _total_wait(self) -> int:
        return sum(map(self._nominal, range(1, self.attempts)))


@dataclass(frozen=True)
class Retries:
    """A handler's policies. A failure falls under the first that covers it, and each counts its own failures."""

    policies: tuple[Retry, ...] = (Retry(),)

    @classmethod
    def from_document(cls, node: object, path: str, problems: list[Problem]) -> "Retries":
        if not isinstance(node, list):
            return cls((Retry.from_document(node, path, problems),))
        return cls(tuple(Retry.from_document(one, f"{path}[{index}]", problems) for index, one in enumerate(node)))

    def position_for(self, type_names: Sequence[str]) -> int | None:
        return next((position for position, one in enumerate(self.policies) if one.covers(type_names)), None)

    @cached_property
    def attempts(self) -> int:
        """The most attempts that there can be."""
        return 1 + sum(one.attempts - 1 for one in self.policies)

    @cached_property
    def limit(self) -> int | None:
        """How long one attempt may take. Its error is not known beforehand, so the shortest limit holds for all."""
        return min((one.limit for one in self.policies if one.limit is not None), default=None)


# For undoing a step that declares no `retry`. A failed undo leaves something open, so it is never given up at once.
COMPENSATION_RETRIES = Retries((Retry(3),))


def _checked(key: str, value: Any) -> Any:
    shown = reprlib.repr(value)
    if key == "attempts":
        if type(value) is not int or not 1 <= value <= _MOST_ATTEMPTS:
            raise ValueError(f"{shown} is no number of attempts. Give 1 to {_MOST_ATTEMPTS:,}; the first one counts.")
        return value
    if key == "backoff":
        value = _factor(value)
        if type(value) not in (int, float) or not 1 <= value < inf:
            raise ValueError(f"{shown} is no backoff. Give a factor of 1 or more: 2 doubles each wait, 1 keeps it.")
        return value
    if key == "on":
        return sorted(exception_names(value))
    micros = parse_duration(value)
    if not micros and key in ("timeLimit", "within"):
        raise ValueError("It leaves no time for an attempt. Give a duration longer than zero, or leave it out.")
    return format_duration(micros)


def _factor(backoff: Any) -> Any:
    return _FACTORS.get(backoff, backoff) if isinstance(backoff, str) else backoff


def _entries(on: object) -> Iterable[Any]:
    if isinstance(on, UnionType):
        return get_args(on)
    return on if isinstance(on, Iterable) and not isinstance(on, str) else [on]


def exception_classes(on: object) -> tuple[type[BaseException], ...]:
    return tuple(entry for entry in _entries(on) if isinstance(entry, type))


def exception_names(on: object) -> frozenset[str]:
    names = set()
    for entry in _entries(on):
        if isinstance(entry, type) and issubclass(entry, BaseException):
            names.add(entry.__name__)
        elif isinstance(entry, str) and (name := entry.rpartition(".")[2]).isidentifier():
            names.add(name)
        else:
            raise ValueError(f"{reprlib.repr(entry)} is not an exception class. Give one such as ConnectionError.")
    return frozenset(names)


def _camel(node: Mapping[Any, Any], known: Sequence[str], path: str, problems: list[Problem]) -> dict[str, Any]:
    given = {_CAMEL.get(key, key): value for key, value in node.items() if value is not None}
    for key in given:
        if key not in known:
            problems.append(Problem(f"{path}.{key}", "A retry policy has no such key.", suggest(key, known)))
    return given


def _from_milliseconds(given: dict[str, Any], path: str, problems: list[Problem]) -> dict[str, Any]:
    """Our keys for Sanity's spelling: `{backoff: {kind, delayMs}, expiryMs, kind}`."""

    def duration(value: object, key: str, least: int) -> str:
        if type(value) is int and least <= value <= _LONGEST_MS:
            return f"{value}ms"
        remedy = f"Give a whole number of milliseconds, from {least} to {_LONGEST_MS} (366 days)."
        problems.append(Problem(f"{path}.{key}", f"{reprlib.repr(value)} is out of range.", remedy))
        return f"{_LONGEST_MS * least}ms"  # a value that causes no second report

    ours: dict[str, Any] = {}
    if given.get("kind", "engine") != "engine":
        problems.append(Problem(f"{path}.kind", "The only kind of retry is 'engine'.", "Leave `kind` out."))
    if "expiryMs" in given:
        ours["within"] = duration(given["expiryMs"], "expiryMs", 1)
    if isinstance(given.get("backoff"), Mapping):
        backoff = _camel(given["backoff"], ("kind", "delayMs"), f"{path}.backoff", problems)
        kind, kinds = backoff.get("kind"), tuple(_FACTORS)
        if kind not in kinds:
            message = f"{reprlib.repr(kind)} is no kind of backoff."
            problems.append(Problem(f"{path}.backoff.kind", message, suggest(kind, kinds)))
        ours["delay"] = duration(backoff.get("delayMs"), "backoff.delayMs", 0)
        ours["backoff"] = 2 if kind == "exponential" else 1
        ours["maxDelay"] = given.get("maxDelay", f"{_LONGEST_MS}ms")
    return ours
