"""The changes that overrule a workflow, for some instances or for all that pass a filter."""

from typing import Annotated, Any, Literal

from stagework.cli import shapes
from stagework.cli.failures import ExitCode
from stagework.cli.options import Option, usage
from stagework.cli.session import Session
from stagework.cli.targets import Change, ChangeOptions, Targets
from stagework.cli.values import parsed
from stagework.cli.who import Who
from stagework.engine.views import Instance


@usage("[FILE] [INSTANCE...]")
def retry(session: Session, targets: Targets, call: ChangeOptions) -> ExitCode:
    """Failed handlers get their attempts back, and a worker runs them. A filter takes only those with an incident."""
    engine = session.engine
    change = Change("retry", engine.retry, call.keywords(session), engine.retry_many, mends_incidents=True)
    return targets.change(session, session.arguments, change)


@usage("[FILE] [INSTANCE...]")
def abort(
    session: Session,
    targets: Targets,
    call: ChangeOptions,
    no_rollback: Annotated[
        bool, Option("--no-rollback", help="Undo no step, and give up a rollback that has begun.")
    ] = False,
) -> ExitCode:
    """Their pending effects and running descendants end too, and workers compensate their steps. This is final."""
    keywords = call.keywords(session, rollback=not no_rollback)
    change = Change("abort", session.engine.abort, keywords, session.engine.abort_many, may_move=False)
    return targets.change(session, session.arguments, change)


@usage("[FILE] [INSTANCE...]")
def undo(session: Session, targets: Targets, call: ChangeOptions) -> ExitCode:
    """It takes the roles of that action, and is refused once work has begun that cannot be compensated."""
    change = Change("undo the latest action of", session.engine.undo, call.keywords(session), session.engine.undo_many)
    return targets.change(session, session.arguments, change)


@usage("[FILE] [INSTANCE...] STAGE")
def move(session: Session, targets: Targets, call: ChangeOptions) -> ExitCode:
    """STAGE is where they go, and --stage where they are. For example: stagework move interview --stage screening"""
    *names, stage = session.arguments
    keywords = call.keywords(session, stage=stage)
    change = Change(f"put in {stage!r}", session.engine.move, keywords, session.engine.move_many)
    return targets.change(session, names, change)


@usage("[FILE] [INSTANCE...] ACTIVITY")
def reset_activity(
    session: Session,
    targets: Targets,
    call: ChangeOptions,
    to: Annotated[Literal["active", "skipped"], Option(help="Its new status.")] = "active",
) -> ExitCode:
    """For example: stagework reset-activity post-7 legal-review --to skipped"""
    *names, activity = session.arguments
    engine, keywords = session.engine, call.keywords(session, activity=activity, to=to)
    change = Change(f"make {activity!r} {to} in", engine.reset_activity, keywords, engine.reset_activity_many)
    return targets.change(session, names, change)


@usage("[FILE] [INSTANCE...]")
def refresh(session: Session, targets: Targets, who: Who) -> ExitCode:
    """For when a record that their conditions read has changed."""
    change = Change("refresh", session.engine.refresh, {"actor": who.actor(session)})
    return targets.change(session, session.arguments, change)


@usage("[FILE] [INSTANCE...] EFFECT [OUTPUT=VALUE...]")
def complete_effect(
    session: Session,
    targets: Targets,
    call: ChangeOptions,
    failed: Annotated[bool, Option("--failed", help="It ended in failure.")] = False,
    changes: Annotated[list[str] | None, Option("--set", metavar="NAME=VALUE", help="Change a field too.")] = None,
) -> ExitCode:
    """EFFECT is its key, or its name for the oldest. For example: stagework complete-effect order-7 ship code=1Z9"""
    *names, effect = session.arguments

    def values(instance: Instance[Any]) -> dict[str, Any]:
        graph = session.engine.graph(instance)
        node = graph.effects.get(next((one.name for one in instance.effects if one.key == effect), effect))
        return {
            "outputs": parsed(session.values, node.outputs if node else {}),
            "changes": parsed(changes or (), shapes.of_fields(graph, instance.stage)),
        }

    keywords = call.keywords(session, effect=effect, status="failed" if failed else "done")
    change = Change(f"complete {effect!r} for", session.engine.complete_effect, keywords, typed=values)
    return targets.change(session, names, change)
