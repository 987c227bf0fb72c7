"""How a `Reason` is put into words for each audience. The reasons themselves are listed in `reasons.py`.

A wording is a format string over the reason's parameters, with two additions:

- A part in angle brackets is left out when a parameter in it is None or withheld: `"It failed< at {at:time}>."`
- A parameter may name one of `FORMATS`, or a noun to be counted: `{roles:or}`, `{count:child|children}`.
"""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from datetime import datetime
from string import Formatter
from typing import Any, Generic, TypeVar

from stagework.definition.document.specs import title_of
from stagework.errors import NotAvailable, Reason, StageworkError

Error = TypeVar("Error", bound=StageworkError)

FORMATS: dict[str, Callable[[Any], str]] = {
    "": str,
    "or": lambda names: " or ".join(map(repr, names)),
    "or_unquoted": " or ".join,
    "list": lambda names: ", ".join(map(repr, names)),
    "list_unquoted": ", ".join,
    "title": title_of,
    "titles": lambda paths: ", ".join(f"“{title_of(path.rpartition('.')[2])}”" for path in paths),
    "time": lambda at: f"{datetime.fromisoformat(at):%Y-%m-%d %H:%M:%S} UTC",
}
LATEST_MOVE = "< Latest move: {latest_move}.>"  # may end any NotAvailable, so that the loser of a race learns who won


@dataclass(frozen=True, slots=True)
class Private:
    """A parameter's value that only operators may read, and what all others get in its place."""

    value: Any
    public: Any


def _formatted(value: Any, format: str) -> str:
    singular, _, plural = format.partition("|")
    return f"{value} {singular if value == 1 else plural}" if plural else FORMATS[format](value)


_FORMATTER = Formatter()


class Template:
    def __init__(self, text: str) -> None:
        self.source = text
        # Splitting on a group puts the optional parts at the odd positions.
        parts = re.split("<(.*?)>", text)
        self._parts = [(part, _names(part) if n % 2 else set()) for n, part in enumerate(parts)]
        self.required = _names("".join(parts[::2]))

    def fill(self, params: dict[str, Any]) -> str:
        text = ""
        for part, needed in self._parts:
            if not needed or all(params.get(name) is not None for name in needed):
                for literal, name, format, conversion in _FORMATTER.parse(part):
                    text += literal
                    if name:
                        text += _formatted(_FORMATTER.convert_field(params[name], conversion), format or "")
        return text


def _names(text: str) -> set[str]:
    return {name for _, name, _, _ in _FORMATTER.parse(text) if name}


class Wording:
    """One kind of reason: its code, and its words for each audience.

    `text` is for a programmer. `console` is for a person in the console, who otherwise gets `text`. `cli` says how to
    follow the remedy on the command line. The parameters in `withheld` are for operators only; all others get `public`
    in place of `text`, if `text` cannot do without them.
    """

    def __init__(
        self,
        code: str,
        text: str,
        *,
        console: str = "",
        cli: str = "",
        withheld: Collection[str] = (),
        public: str = "",
    ) -> None:
        self.code, self.cli, self.withheld = code, cli, frozenset(withheld)
        self.text = Template(text)
        self.public = Template(public or text)
        self.console = Template(console) if console else None
        self.required = self.public.required | Template(console).required  # the parameters that anyone's words need
        if needed := self.withheld & self.required:
            raise ValueError(f"Reason {code!r} withholds {sorted(needed)}, and has no wording without that.")
        if WORDINGS.setdefault(code, self) is not self:
            raise ValueError(f"Two reasons have the code {code!r}.")

    def reason(self, **params: Any) -> Reason:
        """The parameters are JSON values, each of which may be wrapped in `Private`."""
        return with_params(Reason(self.code, {}), **params)


class Refusal(Wording, Generic[Error]):
    """A reason for which a call is refused. Calling it gives the error, whose `code` is `error_code` or its class's."""

    def __init__(
        self, code: str, error: type[Error], text: str, *, error_code: str | None = None, **words: Any
    ) -> None:
        super().__init__(code, text + LATEST_MOVE if error is NotAvailable else text, **words)
        self._error, self._error_code = error, error_code

    def __call__(self, *, error_code: str | None = None, **params: Any) -> Error:
        why = self.reason(**params)
        return self._error(message(why), code=error_code or self._error_code, why=why)


WORDINGS: dict[str, Wording] = {}  # by code


def with_params(why: Reason, **params: Any) -> Reason:
    values, public = dict(why.params), dict(why.public)
    for name, given in params.items():
        values[name] = given.value if isinstance(given, Private) else given
        if isinstance(given, Private) and given.public != given.value:
            public[name] = given.public
    return Reason(why.code, values, public)


def param(why: Reason, name: str) -> Private:
    """One of a reason's parameters, to pass on to another reason."""
    return Private(why.params[name], why.public.get(name, why.params[name]))


def set_reason(error: StageworkError, why: Reason) -> None:
    """Give an error another reason, and the message that goes with it."""
    error.why, error.message = why, message(why)
    error.args = (error.message,)


def is_known(why: Reason) -> bool:
    """Whether we can word a reason. A stored one may come from a later release."""
    return why.code in WORDINGS and WORDINGS[why.code].required <= why.params.keys()


def reason_of(error: StageworkError) -> Reason | None:
    """An error's reason, if it is one of ours. An application's error may have anything under the name `why`."""
    return error.why if isinstance(error.why, Reason) and is_known(error.why) else None


def public(why: Reason) -> Reason:
    """A reason without what only operators may read. One that this release does not know keeps only its code."""
    if not is_known(why):
        return Reason(why.code, {})
    params, withheld = why.params | why.public, WORDINGS[why.code].withheld
    return Reason(why.code, {name: value for name, value in params.items() if name not in withheld})


def message(why: Reason) -> str:
    """A reason in words for a programmer."""
    wording = WORDINGS[why.code]
    is_whole = wording.withheld <= why.params.keys()
    return (wording.text if is_whole else wording.public).fill(why.params)


def for_console(why: Reason | None, written: str, translate: Callable[[str], str] = str) -> str:
    """A reason in words for a person in the console. A message with no reason, as an application's, stays `written`."""
    if why and is_known(why) and (template := WORDINGS[why.code].console):
        source = translate(template.source)
        return (template if source == template.source else Template(source)).fill(why.params)
    return written
