"""The commands that look after a database."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any, get_args

from stagework.cli.failures import ExitCode, UsageError, hint_for
from stagework.cli.options import Option, Reason, Selecting, WorkflowName, Yes, usage
from stagework.cli.session import Session
from stagework.cli.terminal import Terminal
from stagework.cli.who import Who
from stagework.core.instance.state import Status
from stagework.engine.calls.upkeep.exporting import Format
from stagework.engine.upkeep_views import Migration, Unmoved
from stagework.values.durations import counted

DryRun = Annotated[bool, Option("--dry-run", help="Say what would happen, and change nothing.")]


@usage("FILE [WORKFLOW]")
def migrate(
    session: Session,
    who: Who,
    workflow: WorkflowName = None,
    stages: Annotated[
        list[str] | None,
        Option("--stage", "--map", metavar="OLD=NEW", help="Where to put those in a stage that is gone."),
    ] = None,
    data: Annotated[
        str | None, Option(metavar="FUNCTION", help="Changes each instance's fields: a name in FILE, or module:name.")
    ] = None,
    children: Annotated[bool, Option("--children", help="Migrate the workflows that it spawns too.")] = False,
    dry_run: DryRun = False,
    downgrade: Annotated[bool, Option("--downgrade", help="Allow a move to an older version.")] = False,
    wait: Annotated[str, Option(metavar="DURATION", help="How long to wait for a handler that is running.")] = "10s",
    reason: Reason = None,
    yes: Yes = False,
) -> ExitCode:
    """It is safe beside running workers, and can be run again. An instance that cannot move is left as it is."""
    chosen = session.workflow(session.named_workflow(workflow))
    terminal, function = session.terminal, None if data is None else session.source.function(data)
    how: dict[str, Any] = {
        "stages": _stage_map(stages or []),
        "data": function,
        "children": children,
        "downgrade": downgrade,
        "wait": wait,
        "reason": reason,
    }

    def attempt(dry_run: bool) -> Migration:
        with terminal.progress("Trying" if dry_run else "Migrating") as update:
            return session.engine.migrate(chosen, dry_run=dry_run, progress=update, actor=who.actor(session), **how)

    report = attempt(dry_run or not yes)
    total = sum(one.migrated for one in (report, *report.children))
    if not dry_run and not yes and total:
        _print_migration(terminal, report)
        terminal.confirm(f"migrate {counted(total, 'instance')} in {session.database}", yes)
        report = attempt(dry_run=False)
    terminal.result(report.to_dict())
    _print_migration(terminal, report)
    return ExitCode.OK if report.ok else ExitCode.FAILED


def _stage_map(pairs: list[str]) -> dict[str, str]:
    stages: dict[str, str] = {}
    for pair in pairs:
        old, _, new = pair.partition("=")
        if not old or not new or old in stages:
            raise UsageError(f"Map each stage once, as --stage OLD=NEW, not {pair!r}.")
        stages[old] = new
    return stages


def _print_migration(terminal: Terminal, report: Migration) -> None:
    verb = "Would migrate" if report.dry_run else "Migrated"
    terminal.say(f"{verb} {counted(report.migrated, 'instance')} of {report.workflow} to version {report.version}.")
    if report.moved:
        rows = [(one.version, one.stage, one.to, f"{one.count:,}") for one in report.moved]
        terminal.table(rows, ("VERSION", "FROM", "TO", "INSTANCES"), indent="  ")
    causes: dict[tuple[str, str], list[Unmoved]] = {}
    for failure in report.failures:
        causes.setdefault((failure.stage, failure.code), []).append(failure)
    for (stage, _), [first, *others] in causes.items():
        lead = f"{counted(1 + len(others), 'instance')} in {stage!r} cannot move"
        terminal.say((lead, "red"), f", such as {first.id}: {first.message}")
        if hint := hint_for(first.code, first.why):
            terminal.say((hint, "dim"))
    for child in report.children:
        _print_migration(terminal, child)
    for name, count in report.left.items():
        left = f"That leaves {counted(count, 'instance')} of {name}, which it spawns, on another version."
        terminal.say((left, "yellow"), " Add --children to migrate them too.")


@usage("[FILE] [WORKFLOW]")
def export(
    session: Session,
    selecting: Selecting,
    workflow: WorkflowName = None,
    stage: Annotated[str | None, Option(metavar="NAME", help="Only those in this stage.")] = None,
    status: Annotated[Status | None, Option(help="Only those with this status.")] = None,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="PATH", help="Default: the standard output.")
    ] = None,
    format: Annotated[
        Format | None, Option("--format", help="Default: by the ending of --output, or else jsonl.")
    ] = None,
    history: Annotated[bool, Option(help="Include each instance's events.")] = True,
    files: Annotated[bool, Option(help="Include the content of each instance's files.")] = True,
) -> None:
    """In jsonl each line is one instance. csv and xes are event logs, with a record for each entry into a stage.

    For example: stagework export hiring --status completed -o hired.jsonl
    """
    name, terminal = session.named_workflow(workflow), session.terminal
    ending = output.suffix.lower().removeprefix(".") if output else ""
    how: dict[str, Any] = {"stage": stage, "status": status, "history": history, "files": files, **vars(selecting)}
    how["format"] = format or (ending if ending in get_args(Format) else "jsonl")
    if output is None:
        session.engine.export(terminal.data_stream(), name, **how)
        return
    if output.exists() and Path(session.database).exists() and output.samefile(session.database):
        raise UsageError(f"{output} is the database itself. Name another file.")
    with terminal.progress("Exporting") as update:
        count = session.engine.export(output, name, progress=update, **how)
    terminal.result({"exported": count, "output": str(output)}, f"Wrote {counted(count, 'instance')} to {output}.")


@usage("[FILE] [WORKFLOW]")
def prune(
    session: Session,
    who: Who,
    older_than: Annotated[
        str, Option("--older-than", "--before", metavar="WHEN", help="A duration such as 90d, or a date in UTC.")
    ],
    workflow: WorkflowName = None,
    dry_run: DryRun = False,
    yes: Yes = False,
) -> None:
    """Running instances are never touched. For example: stagework prune --older-than 90d"""
    name, terminal = session.named_workflow(workflow), session.terminal

    def attempt(dry_run: bool) -> int:
        with terminal.progress("Counting" if dry_run else "Deleting") as update:
            actor = who.actor(session)
            return session.engine.prune(_age(older_than), workflow=name, dry_run=dry_run, progress=update, actor=actor)

    count = attempt(dry_run or not yes)
    if not dry_run and not yes and count:
        terminal.confirm(f"delete {counted(count, 'finished instance')} from {session.database} for good", yes)
        count = attempt(dry_run=False)
    summary = f"{'Would delete' if dry_run else 'Deleted'} {counted(count, 'finished instance')}."
    terminal.result({"deleted": count, "dry_run": dry_run}, summary)


def _age(text: str) -> datetime | str:
    try:
        instant = datetime.fromisoformat(text)
    except ValueError:
        return text
    return instant if instant.tzinfo else instant.replace(tzinfo=UTC)


@usage("[FILE] INSTANCE")
def erase(session: Session, who: Who, workflow: WorkflowName = None, reason: Reason = None, yes: Yes = False) -> None:
    """It may be running. Only its id is kept, with who erased it, when and why."""
    instance = session.instance(session.arguments[0], workflow)
    what = f"{instance.workflow} {instance.id} ({instance.status} in {instance.stage!r})"
    session.terminal.confirm(f"delete {what} for good, with its history and its descendants", yes)
    count = session.engine.erase(instance.id, actor=who.actor(session), reason=reason)
    session.terminal.result({"erased": count}, f"Erased {counted(count, 'instance')}.")


@usage("[FILE]")
def upgrade(
    session: Session,
    sql: Annotated[bool, Option("--sql", help="Print the statements instead, without connecting.")] = False,
    from_format: Annotated[int, Option(min=0, metavar="N", help="With --sql: the database's present format.")] = 0,
) -> None:
    """Needed only where the application may not create tables itself."""
    session.may_create, terminal = True, session.terminal
    if sql and terminal.as_json:
        terminal.result({"sql": session.engine.upgrade_sql(from_format)})
    elif sql:
        terminal.stdout.write(session.engine.upgrade_sql(from_format))
    else:
        before, after = session.engine.upgrade()
        if before == after:
            change = "is up to date, at"
        elif before:
            change = f"went from format {before} to"
        else:
            change = "now has"
        terminal.result({"before": before, "after": after}, f"{session.database} {change} format {after}.")
