"""The command that shows how the whole installation is doing."""

from collections.abc import Sequence
from typing import Annotated

from stagework.cli.commands.schedules import print_schedules
from stagework.cli.display import relative, short
from stagework.cli.failures import ExitCode
from stagework.cli.options import Option, usage
from stagework.cli.session import Session
from stagework.cli.terminal import Part, Terminal
from stagework.engine.upkeep_views import Backlog, IncidentGroup, LimitStatus, Status, SubscriptionStatus, Unmatched
from stagework.values.durations import counted

Row = Sequence[Part]


@usage("[FILE]")
def status(
    session: Session,
    strict: Annotated[
        bool, Option("--strict", help="Exit with 1 on an incident, or on work that is failing or unserved.")
    ] = False,
) -> ExitCode:
    """It reads the whole database, whichever workflows FILE has."""
    engine, terminal = session.engine, session.terminal
    report = engine.status()
    running = {name: engine.counts(name, status="running") for name in engine.stored_workflows()}
    terminal.result({**report.to_dict(), "running": running}, (session.database, "bold"))
    stages = [(name, stage, f"{count:,}") for name, counts in running.items() for stage, count in counts.items()]
    terminal.section("Running", stages, ("WORKFLOW", "STAGE", "INSTANCES"), "None.")
    _print_work(terminal, report)
    header = ("WORKFLOW", "STAGE", "CODE", "PLACE", "COUNT", "EXAMPLE", "ERROR")
    terminal.section("Incidents", map(_incident, report.incidents), header, "None.")
    return ExitCode.FAILED if strict and report.needs_attention else ExitCode.OK


def _print_work(terminal: Terminal, report: Status) -> None:
    section = terminal.section
    workers = [
        (one.host, str(one.pid), str(one.concurrency), relative(one.started_at), ", ".join(one.workflows))
        for one in report.workers
    ]
    section("Workers", workers, ("HOST", "PID", "CONCURRENCY", "STARTED", "WORKFLOWS"), "None.")
    section("Backlog", map(_backlog, report.backlog), ("HANDLER", "DUE", "RUNNING", "LATER", "OLDEST DUE", ""), "None.")
    section("Limits", map(_limit, report.limits), ("NAME", "ALLOWS", "IN PERIOD", "RUNNING", "WAITING", "FULL UNTIL"))
    for workflow, count in report.overdue.items():
        terminal.say((f"  The timers of {counted(count, 'instance')} of {workflow} are late.", "yellow"))
    unmatched = map(_unmatched, report.unmatched)
    section("Unmatched messages", unmatched, ("WORKFLOW", "TENANT", "WAITING", "EXPIRED", "OLDEST"))
    for one in report.indexing:
        indexed = f"{one.done:,} of {counted(one.total, 'instance')} of {one.workflow}"
        terminal.say((f"  Search has indexed {indexed}.", "dim"))
    hosts = {one.id: f"{one.host}, pid {one.pid}" for one in report.workers}
    slow = [(one.place, one.instance, relative(one.since), hosts[one.worker]) for one in report.slow]
    section("Running unusually long", slow, ("HANDLER", "INSTANCE", "BEGAN", "WORKER"))
    subscriptions = map(_subscription, report.subscriptions)
    section("Subscriptions", subscriptions, ("NAME", "BEHIND SINCE", "FAILURES", "NEXT TRY", "ERROR", ""))
    if report.schedules:
        terminal.heading("Schedules")
        print_schedules(terminal, report.schedules, indent="  ")
    paused = [(one.place, hosts[one.worker], one.message) for one in report.paused]
    section("Paused", paused, ("HANDLER", "WORKER", "CAUSE"))


def _backlog(one: Backlog) -> Row:
    return one.place, f"{one.due:,}", f"{one.running:,}", f"{one.later:,}", relative(one.oldest_due), _served(one)


def _limit(limit: LimitStatus) -> Row:
    allows = filter(None, (limit.rate, limit.concurrency and f"{limit.concurrency:,} at once"))
    terms = ", ".join(map(str, allows)) + (f" per {limit.per}" if limit.per else "")
    attempts = f"{limit.attempts:,}" if limit.rate else "-"
    return limit.name, terms, attempts, f"{limit.running:,}", f"{limit.waiting:,}", relative(limit.opens_at)


def _unmatched(one: Unmatched) -> Row:
    return one.workflow, one.tenant or "-", f"{one.waiting:,}", f"{one.expired:,}", relative(one.oldest)


def _subscription(one: SubscriptionStatus) -> Row:
    error = short(str(one.failure), 80) if one.failure else ""
    return one.name, relative(one.behind_since), f"{one.failures:,}", relative(one.retry_at), error, _served(one)


def _incident(one: IncidentGroup) -> Row:
    error = short(str(one.failure), 80)
    return one.workflow, one.stage, one.code, one.place or "-", f"{one.count:,}", one.example, error


def _served(work: Backlog | SubscriptionStatus) -> Part:
    return "" if work.served else ("no worker serves it", "yellow")
