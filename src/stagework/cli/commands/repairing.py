"""The changes that overrule a workflow, for some instances or for all that pass a filter."""

from collections.abc import Callable
from functools import partial
from typing import Annotated, Any, Literal

from typer import Option

from stagework.cli import shapes
from stagework.cli.failures import ExitCode
from stagework.cli.options import Data, words
from stagework.cli.session import Session
from stagework.cli.targets import Change, ChangeOptions, Targets
from stagework.cli.values import parsed
from stagework.cli.who import Who
from stagework.engine.views import Instance

_ANY = "[FILE] [INSTANCE...]"
_MOVE = f"{_ANY} STAGE"
_RESET = f"{_ANY} ACTIVITY"
_EFFECT = f"{_ANY} EFFECT [OUTPUT=VALUE...]"

Instances = Annotated[list[str] | None, words(_ANY)]


def retry(session: Session, targets: Targets, call: ChangeOptions, who: Who, arguments: Instances = None) -> ExitCode:
    """Failed handlers get their attempts back, and a worker runs them. A filter takes only those with an incident."""
    names, engine = session.read(arguments, _ANY), session.engine
    change = Change("retry", lambda _: engine.retry, engine.retry_many, mends_incidents=True)
    return targets.change(session, names, change, call.keywords(session, who))


def abort(
    session: Session,
    targets: Targets,
    call: ChangeOptions,
    who: Who,
    arguments: Instances = None,
    no_rollback: Annotated[
        bool, Option("--no-rollback", help="Undo no step, and give up a rollback that has begun.")
    ] = False,
) -> ExitCode:
    """Their pending effects and running descendants end too, and workers compensate their steps. This is final."""
    names, engine = session.read(arguments, _ANY), session.engine
    one, many = partial(engine.abort, rollback=not no_rollback), partial(engine.abort_many, rollback=not no_rollback)
    change = Change("abort", lambda _: one, many, may_move=False)
    return targets.change(session, names, change, call.keywords(session, who))


def undo(session: Session, targets: Targets, call: ChangeOptions, who: Who, arguments: Instances = None) -> ExitCode:
    """It takes the roles of that action, and is refused once work has begun that cannot be compensated."""
    names, engine = session.read(arguments, _ANY), session.engine
    change = Change("undo the latest action of", lambda _: engine.undo, engine.undo_many)
    return targets.change(session, names, change, call.keywords(session, who))


def move(
    session: Session,
    targets: Targets,
    call: ChangeOptions,
    who: Who,
    arguments: Annotated[list[str] | None, words(_MOVE)] = None,
) -> ExitCode:
    """STAGE is where they go, and --stage where they are. For example: stagework move interview --stage screening"""
    (*names, stage), engine = session.read(arguments, _MOVE), session.engine
    one, many = partial(engine.move, stage=stage), partial(engine.move_many, stage=stage)
    return targets.change(session, names, Change(f"put in {stage!r}", lambda _: one, many), call.keywords(session, who))


def reset_activity(
    session: Session,
    targets: Targets,
    call: ChangeOptions,
    who: Who,
    arguments: Annotated[list[str] | None, words(_RESET)] = None,
    to: Annotated[Literal["active", "skipped"], Option(help="Its new status.")] = "active",
) -> ExitCode:
    """For example: stagework reset-activity post-7 legal-review --to skipped"""
    (*names, activity), engine = session.read(arguments, _RESET), session.engine
    one = partial(engine.reset_activity, activity=activity, to=to)
    many = partial(engine.reset_activity_many, activity=activity, to=to)
    change = Change(f"make {activity!r} {to} in", lambda _: one, many)
    return targets.change(session, names, change, call.keywords(session, who))


def refresh(session: Session, targets: Targets, who: Who, arguments: Instances = None) -> ExitCode:
    """For when a record that their conditions read has changed."""
    names = session.read(arguments, _ANY)
    change = Change("refresh", lambda _: session.engine.refresh)
    return targets.change(session, names, change, ChangeOptions().keywords(session, who))


def complete_effect(
    session: Session,
    targets: Targets,
    call: ChangeOptions,
    who: Who,
    arguments: Annotated[list[str] | None, words(_EFFECT)] = None,
    data: Data = None,
    failed: Annotated[bool, Option("--failed", help="It ended in failure.")] = False,
    changes: Annotated[list[str] | None, Option("--set", metavar="NAME=VALUE", help="Change a field too.")] = None,
) -> ExitCode:
    """EFFECT is its key, or its name for the oldest. For example: stagework complete-effect order-7 ship code=1Z9"""
    *names, effect = session.read(arguments, _EFFECT, data)

    def completing(instance: Instance[Any]) -> Callable[..., Any]:
        graph = session.engine.graph(instance)
        node = graph.effects.get(next((one.name for one in instance.effects if one.key == effect), effect))
        return partial(
            session.engine.complete_effect,
            effect=effect,
            outputs=parsed(session.values, node.outputs if node else {}),
            status="failed" if failed else "done",
            changes=parsed(changes or (), shapes.of_fields(graph, instance.stage)),
        )

    return targets.change(session, names, Change(f"complete {effect!r} for", completing), call.keywords(session, who))
