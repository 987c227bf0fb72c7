"""The everyday changes to instances."""

from collections.abc import Callable
from typing import Annotated, Any

from stagework.cli import shapes
from stagework.cli.failures import ExitCode, UsageError
from stagework.cli.options import ActivityName, IdempotencyKey, Inline, Option, WorkflowName, usage
from stagework.cli.session import Session
from stagework.cli.targets import Change, ChangeOptions, Targets, change_one
from stagework.cli.values import parsed
from stagework.cli.who import Who
from stagework.engine.match import Match
from stagework.engine.views import Instance

_ACTION = "[FILE] [INSTANCE...] ACTION [NAME=VALUE...]"


def _instances_and_action(session: Session, targets: Targets) -> tuple[list[str], str]:
    *names, action = session.arguments
    if not names and targets == Targets():
        raise UsageError(f"Name both an instance and an action. Expected {_ACTION}")
    return names, action


def _performing(session: Session, call: Callable[..., Any], keywords: dict[str, Any]) -> Change:
    action, activity = keywords["action"], keywords["activity"]

    def params(instance: Instance[Any]) -> dict[str, Any]:
        inputs = shapes.of_inputs(session.engine.graph(instance), instance.stage, action, activity)
        return {"params": parsed(session.values, inputs)}

    return Change(f"perform {action!r} on", call, keywords, typed=params)


@usage(_ACTION)
def fire(
    session: Session, targets: Targets, call: ChangeOptions, activity: ActivityName = None, inline: Inline = False
) -> ExitCode:
    """INSTANCE is an id, a key, or a unique FIELD:VALUE. FILE is needed only if the action runs code.

    For example: stagework fire ada reject reason="Too far away" --as mia --role manager
    """
    names, action = _instances_and_action(session, targets)
    if inline and len(names) != 1:
        raise UsageError("--inline goes with one instance. Name it, or leave the steps to `stagework worker`.")
    keywords = call.keywords(session, action=action, activity=activity, inline=inline)
    return targets.change(session, names, _performing(session, session.engine.fire, keywords))


@usage(_ACTION)
def send(
    session: Session,
    targets: Targets,
    call: ChangeOptions,
    activity: ActivityName = None,
    ttl: Annotated[str | None, Option(metavar="DURATION", help="Drop it if no stage has offered it by then.")] = None,
) -> ExitCode:
    """Like fire, but an action that comes early is kept. For example: stagework send order-7 paid --ttl 2d"""
    names, action = _instances_and_action(session, targets)
    keywords = call.keywords(session, action=action, activity=activity, ttl=ttl)
    if len(names) == 1 and (match := session.match(names[0], targets.workflow)):
        return _send_to_match(session, match, keywords)
    return targets.change(session, names, _performing(session, session.engine.send, keywords))


def _send_to_match(session: Session, match: Match, keywords: dict[str, Any]) -> ExitCode:
    graph = session.engine.graph(match.workflow)
    session.require_code(graph)
    params = parsed(session.values, shapes.of_inputs(graph, graph.initial, keywords["action"], keywords["activity"]))
    if instance := session.engine.send(match, params=params, **keywords):
        session.terminal.result(instance.to_dict(), f"Sent to {instance.id}, which is in {instance.stage!r}.")
    else:
        session.terminal.result({"unmatched": True}, "No instance matches yet. The message is kept until one does.")
    return ExitCode.OK


@usage("[FILE] [INSTANCE...] [NAME=VALUE...]")
def edit(
    session: Session,
    targets: Targets,
    call: ChangeOptions,
    activity: ActivityName = None,
    append: Annotated[bool, Option("--append", help="Add each value to its list.")] = False,
) -> ExitCode:
    """NAME= with no value unsets a field. Only editable fields can be changed, unless you add --system."""
    if not session.values:
        raise UsageError("Say what to change, as NAME=VALUE.")

    def changes(instance: Instance[Any]) -> dict[str, Any]:
        fields = shapes.of_edits(session.engine.graph(instance), instance.stage, activity)
        return {
            "changes": parsed(session.values, {name: one.member if append else one for name, one in fields.items()})
        }

    keywords = call.keywords(session, mode="append" if append else "set", activity=activity)
    return targets.change(session, session.arguments, Change("edit", session.engine.edit, keywords, typed=changes))


def _in_place(session: Session, workflow: str | None, call: Callable[..., Any], keywords: dict[str, Any]) -> ExitCode:
    """Make a call that cannot move it, on the instance that the first argument names."""
    instance = session.instance(session.arguments[0], workflow)
    return change_one(session, instance, Change("change", call, keywords, may_move=False))


@usage("[FILE] INSTANCE TEXT")
def comment(
    session: Session, who: Who, workflow: WorkflowName = None, idempotency_key: IdempotencyKey = None
) -> ExitCode:
    """It changes nothing else. For example: stagework comment ada "Second interview on Monday" --as mia"""
    keywords = {"text": session.arguments[1], "actor": who.actor(session), "idempotency_key": idempotency_key}
    return _in_place(session, workflow, session.engine.comment, keywords)


@usage("[FILE] INSTANCE")
def claim(
    session: Session, call: ChangeOptions, activity: ActivityName = None, workflow: WorkflowName = None
) -> ExitCode:
    """Then only you may act on it. It also takes back what you handed over.

    For example: stagework claim ada --as mia --role manager
    """
    return _in_place(session, workflow, session.engine.claim, call.keywords(session, activity=activity))


@usage("[FILE] INSTANCE")
def release(
    session: Session, call: ChangeOptions, activity: ActivityName = None, workflow: WorkflowName = None
) -> ExitCode:
    """It is then open again to all who may act on it."""
    return _in_place(session, workflow, session.engine.release, call.keywords(session, activity=activity))


@usage("[FILE] INSTANCE USER")
def assign(
    session: Session, call: ChangeOptions, activity: ActivityName = None, workflow: WorkflowName = None
) -> ExitCode:
    """USER then has it, whoever had it before. With --as, that person hands over their task or their vote."""
    keywords = call.keywords(session, to=session.names.id_of(session.arguments[1]), activity=activity)
    return _in_place(session, workflow, session.engine.assign, keywords)
