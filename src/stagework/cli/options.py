"""Options that several commands share. A parameter whose type is a dataclass stands for all of its fields."""

import inspect
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, suppress
from dataclasses import dataclass, is_dataclass
from types import NoneType
from typing import Annotated, Any, Literal, TypeVar, get_args, get_origin

import click

from stagework.cli.terminal import Terminal

Command = TypeVar("Command", bound=Callable[..., Any])


class Option:
    """Annotates a parameter as an option. Its type and default are the parameter's, and so is its name by default."""

    def __init__(self, *names: str, help: str, metavar: str | None = None, min: int | None = None) -> None:
        self.names, self.help, self.metavar, self.min = names, help, metavar, min


Yes = Annotated[bool, Option("--yes", "-y", help="Do not ask before changing many instances.")]
Reason = Annotated[str | None, Option("--reason", metavar="TEXT", help="Why, for the history.")]
ActivityName = Annotated[
    str | None, Option("--activity", metavar="NAME", help="The activity that is meant, if several are open.")
]
WorkflowName = Annotated[
    str | None, Option("--workflow", "-w", metavar="NAME", help="The workflow, if there are several.")
]
Key = Annotated[str | None, Option("--key", metavar="KEY", help="Your own name for it. A key starts only once.")]
Inline = Annotated[bool, Option("--inline", help="Run the automatic stages that follow, here and now.")]
IdempotencyKey = Annotated[
    str | None, Option("--idempotency-key", metavar="KEY", help="Makes a repeat of this command do nothing.")
]
Context = Annotated[
    list[str] | None, Option("--context", metavar="NAME=VALUE", help="What conditions read as $context.")
]
Where = Annotated[
    str | None, Option("--where", metavar="CONDITION", help="Only those that meet it, as in '$fields.amount > 1000'.")
]
_Data = Annotated[
    str | None,
    Option("--data", "--input", metavar="JSON", help="Values as a JSON object; @PATH reads a file, and - the input."),
]
_DATA = inspect.Parameter("data", inspect.Parameter.KEYWORD_ONLY, default=None, annotation=_Data)


@dataclass
class Selecting:
    """Which instances a report or an export is of."""

    since: Annotated[
        str | None, Option("--since", metavar="WHEN", help="When the period begins: a date, a time, or as in 30d.")
    ] = None
    until: Annotated[str | None, Option("--until", metavar="WHEN", help="The period ends just before this.")] = None
    where: Where = None


def usage(text: str) -> Callable[[Command], Command]:
    """Declares a command's arguments, as its help shows them. `Session.read` sorts them out before it is called.

    A command that takes NAME=VALUE also gets the option --data.
    """

    def declare(function: Command) -> Command:
        vars(function)["usage"] = text
        return function

    return declare


class CommandParser(click.Command):
    """Reads the words that follow a command's name, by the parameters of its function."""

    def __init__(self, function: Callable[..., Any], summary: str) -> None:
        self._function, self._usage = function, vars(function)["usage"]
        self._own = inspect.signature(function).parameters
        kinds = {name: one.annotation for name, one in self._own.items()}
        self._groups: dict[str, Any] = {name: kind for name, kind in kinds.items() if is_dataclass(kind)}
        parameters = [_DATA] if "=" in self._usage else []
        parameters += [one for name, one in self._own.items() if name not in self._groups]
        for group in reversed(self._groups.values()):
            parameters += inspect.signature(group).parameters.values()
        options = [_click_option(one) for one in parameters if one.name != "terminal"]
        super().__init__(
            None,
            {"help_option_names": ["--help", "-h"], "max_content_width": 120},
            params=[click.Argument(["arguments"], nargs=-1), *options],
            help=f"{summary}\n\n{inspect.getdoc(function)}",
        )

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return [self._usage, "[OPTIONS]"]

    def run(self, context: click.Context, terminal: Terminal) -> Any:
        """Call the function. Those of its dataclasses that are context managers are entered for that long."""
        given: dict[str, Any] = {"terminal": terminal}
        for name, value in context.params.items():
            given[name] = (list(value) or None) if isinstance(value, tuple) else value
        with ExitStack() as stack:
            for name, group in self._groups.items():
                made = group(**{field: given[field] for field in inspect.signature(group).parameters})
                given[name] = stack.enter_context(made) if isinstance(made, AbstractContextManager) else made
            given["session"].read(given["arguments"] or [], self._usage, given["data"] if "=" in self._usage else None)
            return self._function(**{name: given[name] for name in self._own})


def _click_option(parameter: inspect.Parameter) -> click.Option:
    kind, option = get_args(parameter.annotation)
    if NoneType in get_args(kind):
        kind = get_args(kind)[0]
    reading: dict[str, Any] = {"type": kind}
    if kind is bool:
        reading = {"is_flag": True}
    elif kind == list[str]:
        reading = {"multiple": True}
    elif get_origin(kind) is Literal:
        reading = {"type": click.Choice(get_args(kind))}
    elif kind is int:
        reading = {"type": lambda text: _whole_number(text, option.min)}
    if parameter.default is parameter.empty:
        reading["required"] = True
    elif parameter.default is not None:
        reading |= {"default": parameter.default, "show_default": parameter.default is not False}
    own = parameter.name.replace("_", "-")
    names = option.names or [f"--{own}/--no-{own}" if kind is bool else f"--{own}"]
    return click.Option([parameter.name, *names], metavar=option.metavar, help=option.help, **reading)


def _whole_number(text: str | int, least: int | None) -> int:
    """Click's own type would say that 'x' "is not a valid integer range"."""
    with suppress(ValueError):
        number = int(text)
        if least is None or number >= least:
            return number
    raise click.BadParameter(f"Give a whole number{'' if least is None else f' from {least}'}, not {text!r}.")
