"""The everyday changes to instances."""

from collections.abc import Callable
from functools import partial
from typing import Annotated, Any

from typer import Option

from stagework.cli import shapes
from stagework.cli.failures import ExitCode, UsageError
from stagework.cli.options import ActivityName, Data, Inline, WorkflowName, words
from stagework.cli.session import Session
from stagework.cli.targets import Change, ChangeOptions, Targets, change_one
from stagework.cli.values import parsed
from stagework.cli.who import Who
from stagework.engine.match import Match
from stagework.engine.views import Instance

_ACTION = "[FILE] [INSTANCE...] ACTION [NAME=VALUE...]"
_EDIT = "[FILE] [INSTANCE...] [NAME=VALUE...]"
_TASK = "[FILE] INSTANCE"
_ASSIGN = "[FILE] INSTANCE USER"


def _with_inputs(session: Session, method: Callable[..., Any], action: str, activity: str | None) -> Change:
    def call(instance: Instance[Any]) -> Callable[..., Any]:
        inputs = shapes.of_inputs(session.engine.graph(instance), instance.stage, action, activity)
        return partial(method, action=action, params=parsed(session.values, inputs), activity=activity)

    return Change(f"perform {action!r} on", call)


def _instances_and_action(given: list[str], targets: Targets) -> tuple[list[str], str]:
    if len(given) == 1 and targets == Targets():
        raise UsageError(f"Name both an instance and an action. Expected {_ACTION}")
    return given[:-1], given[-1]


def fire(
    session: Session,
    targets: Targets,
    call: ChangeOptions,
    who: Who,
    arguments: Annotated[list[str] | None, words(_ACTION)] = None,
    activity: ActivityName = None,
    data: Data = None,
    inline: Inline = False,
) -> ExitCode:
    """INSTANCE is an id, a key, or a unique FIELD:VALUE. FILE is needed only if the action runs code.

    For example: stagework fire ada reject reason="Too far away" --as mia --role manager
    """
    names, action = _instances_and_action(session.read(arguments, _ACTION, data), targets)
    change = _with_inputs(session, session.engine.fire, action, activity)
    keywords = call.keywords(session, who)
    if inline and len(names) != 1:
        raise UsageError("--inline goes with one instance. Name it, or leave the steps to `stagework worker`.")
    return targets.change(session, names, change, keywords | ({"inline": True} if inline else {}))


def send(
    session: Session,
    targets: Targets,
    call: ChangeOptions,
    who: Who,
    arguments: Annotated[list[str] | None, words(_ACTION)] = None,
    activity: ActivityName = None,
    data: Data = None,
    ttl: Annotated[str | None, Option(metavar="DURATION", help="Drop it if no stage has offered it by then.")] = None,
) -> ExitCode:
    """Like fire, but an action that comes early is kept. For example: stagework send order-7 paid --ttl 2d"""
    names, action = _instances_and_action(session.read(arguments, _ACTION, data), targets)
    sending, keywords = partial(session.engine.send, ttl=ttl), call.keywords(session, who)
    if len(names) == 1 and (match := session.match(names[0], targets.workflow)):
        return _send_to_match(session, match, partial(sending, **keywords), action, activity)
    return targets.change(session, names, _with_inputs(session, sending, action, activity), keywords)


def _send_to_match(
    session: Session, match: Match, sending: Callable[..., Any], action: str, activity: str | None
) -> ExitCode:
    graph = session.engine.graph(match.workflow)
    session.require_code(graph)
    params = parsed(session.values, shapes.of_inputs(graph, graph.initial, action, activity))
    if instance := sending(match, action, params, activity=activity):
        session.terminal.result(instance.to_dict(), f"Sent to {instance.id}, which is in {instance.stage!r}.")
    else:
        session.terminal.result({"unmatched": True}, "No instance matches yet. The message is kept until one does.")
    return ExitCode.OK


def edit(
    session: Session,
    targets: Targets,
    call: ChangeOptions,
    who: Who,
    arguments: Annotated[list[str] | None, words(_EDIT)] = None,
    activity: ActivityName = None,
    data: Data = None,
    append: Annotated[bool, Option("--append", help="Add each value to its list.")] = False,
) -> ExitCode:
    """NAME= with no value unsets a field. Only editable fields can be changed, unless you add --system."""
    names = session.read(arguments, _EDIT, data)
    if not session.values:
        raise UsageError("Say what to change, as NAME=VALUE.")

    def editing(instance: Instance[Any]) -> Callable[..., Any]:
        fields = shapes.of_edits(session.engine.graph(instance), instance.stage, activity)
        changes = parsed(session.values, {name: one.member if append else one for name, one in fields.items()})
        return partial(session.engine.edit, changes=changes, mode="append" if append else "set", activity=activity)

    return targets.change(session, names, Change("edit", editing), call.keywords(session, who))


def _change_holder(
    session: Session, instance: Instance[Any], method: Callable[..., Any], keywords: dict[str, Any]
) -> ExitCode:
    return change_one(session, instance, Change("hand over", lambda _: method, may_move=False), keywords)


def claim(
    session: Session,
    call: ChangeOptions,
    who: Who,
    arguments: Annotated[list[str] | None, words(_TASK)] = None,
    activity: ActivityName = None,
    workflow: WorkflowName = None,
) -> ExitCode:
    """Then only you may act on it. It also takes back what you handed over.

    For example: stagework claim ada --as mia --role manager
    """
    instance = session.instance(session.read(arguments, _TASK)[0], workflow)
    return _change_holder(
        session, instance, partial(session.engine.claim, activity=activity), call.keywords(session, who)
    )


def release(
    session: Session,
    call: ChangeOptions,
    who: Who,
    arguments: Annotated[list[str] | None, words(_TASK)] = None,
    activity: ActivityName = None,
    workflow: WorkflowName = None,
) -> ExitCode:
    """It is then open again to all who may act on it."""
    instance = session.instance(session.read(arguments, _TASK)[0], workflow)
    return _change_holder(
        session, instance, partial(session.engine.release, activity=activity), call.keywords(session, who)
    )


def assign(
    session: Session,
    call: ChangeOptions,
    who: Who,
    arguments: Annotated[list[str] | None, words(_ASSIGN)] = None,
    activity: ActivityName = None,
    workflow: WorkflowName = None,
) -> ExitCode:
    """USER then has it, whoever had it before. With --as, that person hands over their task or their vote."""
    name, user = session.read(arguments, _ASSIGN)
    user = session.names.id_of(user)
    method = partial(session.engine.assign, to=user, activity=activity)
    return _change_holder(session, session.instance(name, workflow), method, call.keywords(session, who))
