"""The command that prints a workflow's figures."""

from typing import Annotated

from stagework.cli.display import moment, short
from stagework.cli.failures import UsageError
from stagework.cli.options import Option, Selecting, WorkflowName, usage
from stagework.cli.session import Session
from stagework.cli.terminal import Terminal
from stagework.cli.who import Who
from stagework.engine.display.times import span
from stagework.reports import Durations, Report
from stagework.reports.groups import group_text

_LENGTHS = ("MEAN", "MEDIAN", "90% WITHIN")


@usage("[FILE] [WORKFLOW]")
def report(
    session: Session,
    who: Who,
    selecting: Selecting,
    workflow: WorkflowName = None,
    by: Annotated[str | None, Option("--by", metavar="FIELD", help="Split it by the values of this field.")] = None,
    zone: Annotated[
        str | None, Option("--zone", metavar="ZONE", help="Where days begin. Default: the workflow's zone.")
    ] = None,
) -> None:
    """With --as, it counts only what that person sees. For example: stagework report hiring --since 30d --by team"""
    name = session.named_workflow(workflow) or _only_workflow(session)
    found = session.engine.report(name, by=by, zone=zone, actor=who.actor(session), **vars(selecting))
    terminal = session.terminal
    since, until = (moment(end) if end else None for end in (found.since, found.until))
    terminal.result(found.to_dict(), (name, "bold"), f", from {since or 'the beginning'} until {until or 'now'}")
    totals = f"{found.started:,} started, {found.finished:,} finished ({found.aborted:,} aborted)"
    terminal.say(f"{totals}, {found.waiting:,} waiting now.")
    if found.finished:
        mean, median, most = _lengths(found.duration)
        terminal.say(f"From start to end: mean {mean}, median {median}, 90% within {most}.")
    _print_tables(terminal, found)


def _only_workflow(session: Session) -> str:
    names = session.source.roots() if session.files else session.engine.stored_workflows()
    if len(names) != 1:
        raise UsageError(f"Name the workflow to report on. There is {', '.join(names) or 'none'}.")
    return names[0]


def _print_tables(terminal: Terminal, found: Report) -> None:
    stages = [
        [name, f"{one.stays:,}", *_lengths(one), f"{one.waiting:,}", _length(one.oldest_seconds)]
        for name, one in found.stages.items()
        if one.stays or one.waiting
    ]
    moves = [[*move, f"{count:,}"] for move, count in found.moves.items()]
    deadlines = [[name, f"{one.met:,}", f"{one.missed:,}"] for name, one in found.deadlines.items()]
    groups = [
        [short(group_text(value), 40) or "-", f"{one.started:,}", f"{one.finished:,}", *_lengths(one.duration)]
        for value, one in found.groups.items()
    ]
    terminal.section("Stages", stages, ("STAGE", "STAYS", *_LENGTHS, "WAITING", "OLDEST"))
    terminal.section("Moves", moves, ("FROM", "TO", "COUNT"))
    terminal.section("Deadlines", deadlines, ("TIMEOUT", "MET", "MISSED"))
    terminal.section(f"By {found.by}", groups, ("VALUE", "STARTED", "FINISHED", *_LENGTHS))


def _lengths(durations: Durations) -> list[str]:
    return [_length(seconds) for seconds in (durations.mean_seconds, durations.p50_seconds, durations.p90_seconds)]


def _length(seconds: float | None) -> str:
    return "-" if seconds is None else span(seconds)
