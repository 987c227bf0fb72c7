"""Options that several commands share. A parameter whose type is a dataclass stands for all of its fields."""

import inspect
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, is_dataclass
from functools import partial
from typing import Annotated, Any, TypeVar

from typer import Argument, Option

from stagework.cli.terminal import Terminal

Command = TypeVar("Command", bound=Callable[..., Any])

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


def flattened(
    function: Callable[..., Any], terminal: Terminal, around: AbstractContextManager[Any]
) -> Callable[..., Any]:
    """A command's function as typer needs it, with each dataclass parameter spread into its options.

    Calling the result does not run the command, but returns a function that does. Groups that
    are context managers are entered for the length of the call.
    """
    own = inspect.signature(function).parameters
    groups: dict[str, Any] = {name: one.annotation for name, one in own.items() if is_dataclass(one.annotation)}
    members = {name: inspect.signature(group).parameters for name, group in groups.items()}
    text = vars(function)["usage"]
    parameters = [_parameter("arguments", Annotated[list[str] | None, Argument(metavar=text, hidden=True)])]
    parameters += [_parameter("data", _Data)] if "=" in text else []
    parameters += [one for name, one in own.items() if name not in groups]
    parameters += [one for fields in reversed(members.values()) for one in fields.values()]

    def command(**given: Any) -> Callable[[], Any]:
        return partial(call, given | {"terminal": terminal})

    def call(given: dict[str, Any]) -> Any:
        with around, ExitStack() as stack:
            for name, group in groups.items():
                made = group(**{field: given[field] for field in members[name]})
                given[name] = stack.enter_context(made) if isinstance(made, AbstractContextManager) else made
            given["session"].read(given["arguments"] or [], text, given["data"] if "=" in text else None)
            return function(**{name: given[name] for name in own})

    offered = [one.replace(kind=one.KEYWORD_ONLY) for one in parameters if one.name != "terminal"]
    command.__signature__ = inspect.Signature(offered)  # type: ignore[attr-defined]
    command.__annotations__ = {one.name: one.annotation for one in offered}
    command.__doc__ = function.__doc__
    return command


def _parameter(name: str, annotation: Any) -> inspect.Parameter:
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
