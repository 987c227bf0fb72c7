"""Instances and events, as a person reads them."""

import json
from collections.abc import Iterable
from dataclasses import fields as dataclass_fields
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from msgspec import to_builtins

from stagework.cli.failures import hint_for
from stagework.cli.session import Session
from stagework.cli.terminal import Part, Terminal
from stagework.core import reasons
from stagework.core.instance.history import Cause
from stagework.core.instance.state import Failure
from stagework.core.reading.explanation import Explanation, OpenTask, Option
from stagework.definition.graph import ActionNode, Graph, Input
from stagework.engine.application.names import Names, in_fields
from stagework.engine.views import Event, Instance, Page
from stagework.values.durations import counted
from stagework.values.files import is_file_value
from stagework.values.shapes.kinds.files import describe_file

_PHRASES = {
    Cause.START: "started",
    Cause.BRANCH: "branch {} began",
    Cause.OUTPUT: "outputs of {}",
    Cause.SUCCESS: "ran {}",
    Cause.ACTION: "{}",
    Cause.ERROR: "{} failed",
    Cause.TRANSITION: "moved",
}
_OF_A_JOIN = {Cause.SUCCESS: "branches of {} joined", Cause.ERROR: "branches of {} failed"}
_STATUS_STYLES = {"running": "cyan", "completed": "green", "aborted": "yellow"}
_UNITS = ((86_400, "day"), (3_600, "hour"), (60, "minute"), (1, "second"))


def moment(at: datetime) -> str:
    return f"{at:%Y-%m-%d %H:%M:%S}"


def relative(at: datetime | None) -> str:
    """A time measured from now, as in "in 14 days", "3 minutes ago" or "just now". No time is a dash, as in a table."""
    if at is None:
        return "-"
    seconds = (at - datetime.now(UTC)).total_seconds()
    size, unit = next((one for one in _UNITS if abs(seconds) >= 1.5 * one[0]), _UNITS[-1])
    if seconds > 0:
        return f"in {counted(max(round(seconds / size), 1), unit)}"
    return f"{counted(round(-seconds / size), unit)} ago" if seconds < -1 else "just now"


def short(value: Any, limit: int) -> str:
    files = value if isinstance(value, list) else [value]
    if files and all(map(is_file_value, files)):
        value = ", ".join(map(describe_file, files))
    text = value if isinstance(value, str) and value.strip() else json.dumps(value, ensure_ascii=False)
    return text if len(text) <= limit else f"{text[: limit - 1]}…"


def status_of(instance: Instance[Any]) -> Part:
    return ("incident", "bold red") if instance.incident else (instance.status, _STATUS_STYLES[instance.status])


def print_title(terminal: Terminal, instance: Instance[Any]) -> None:
    terminal.say(
        (instance.workflow, "bold"),
        f" {instance.id}",
        (f"  key {instance.key}" if instance.key else "", "dim"),
        (f"  tenant {instance.tenant}" if instance.tenant else "", "dim"),
        (f"  priority {instance.priority}" if instance.priority else "", "dim"),
    )


def print_state(session: Session, instance: Instance[Any], explanation: Explanation) -> None:
    """Where it is, and what it waits for."""
    terminal = session.terminal
    lead = f"{instance.status.capitalize()} in "
    terminal.say((lead, _STATUS_STYLES[instance.status]), (instance.stage, "bold"), (f" ({explanation.kind})", "dim"))
    escalations = {wait.params["timer"] for wait in explanation.waits if wait.code == reasons.WAIT_ESCALATION.code}
    for wait, sentence in zip(explanation.waits, explanation.waiting_for, strict=True):
        if wait.code not in (reasons.WAIT_TIMER.code, reasons.WAIT_ESCALATION.code):  # timers get lines of their own
            terminal.say("  Waiting for ", session.names.sentence(wait, sentence))
    if explanation.incident and (hint := hint_for(explanation.incident.code, explanation.incident.why)):
        terminal.say("  ", (hint, "dim"))
    for task in explanation.tasks:
        if task.parts:
            terminal.say("  In order: " if task.in_order else "  Votes: ", _parts(task, session.names))
    for timer in explanation.timers:
        due = f"  {'Target' if timer.is_target else 'Timer'} {timer.name!r} is due {relative(timer.due_at)}"
        then = ", and hands the task to someone else." if timer.name in escalations else "."
        terminal.say(
            due, (f" ({moment(timer.due_at)} UTC)", "dim"), f", and leads to {timer.to}." if timer.to else then
        )
    for name in explanation.paused_timers:
        terminal.say(f"  Timer {name!r} stands still in this stage.")


def _parts(task: OpenTask, names: Names) -> str:
    told = []
    for part in task.parts:
        through = "" if part.holder == part.person else f", through {names(part.holder)}"
        told.append(f"{names(part.person)} ({f'voted {part.vote}' if part.vote else part.status}{through})")
    return ", ".join(told)


def print_fields(session: Session, instance: Instance[Any]) -> None:
    inner = {f"{work}.{name}": one for work, held in instance.activity_fields.items() for name, one in held.items()}
    fields = _with_names(session, instance, instance.stage, instance.fields | inner)
    rows = ((name, ("unset", "dim") if one is None else short(one, 200)) for name, one in fields.items())
    session.terminal.section("Fields", rows)


def _with_names(session: Session, instance: Instance[Any], stage: str, values: dict[str, Any]) -> dict[str, Any]:
    if session.engine.people is None or not values:
        return values
    return in_fields(session.engine.graph(instance), stage, values, session.names)


def print_children(terminal: Terminal, children: Page[Instance[Any]]) -> None:
    title = "Children" if children.next is None else f"The first {len(children)} children"
    terminal.section(title, ((one.id, one.workflow, one.stage, status_of(one)) for one in children))


def print_incident(terminal: Terminal, failure: Failure | None) -> None:
    if failure is None:
        return
    terminal.heading("Incident")
    terminal.say("  ", (str(failure), "red"), (f" ({failure.code})", "dim"))
    for line in failure.traceback.splitlines():
        terminal.say("  ", (line, "dim"))


def print_events(session: Session, instance: Instance[Any], events: Iterable[Event], dated: bool = True) -> None:
    """Print the timeline. Each line stands alone, so that they can be printed as they happen."""
    terminal, names = session.terminal, session.names
    for event in events:
        what = _what_happened(session, instance, event)
        values = _with_names(session, instance, event.from_stage or instance.stage, event.input | event.changes)
        if event.cause in (Cause.CLAIM, Cause.RELEASE, Cause.ASSIGN, Cause.ESCALATE) and values.get("holder"):
            values["holder"] = names(values["holder"])
        note = event.note and names.sentence(event.why, event.note, for_console=False)
        move = f"{event.from_stage or ''} → {event.to_stage}".strip() if event.to_stage else ""
        details = [] if event.cause == Cause.START else [f"{key}={short(one, 40)}" for key, one in values.items()]
        details += [f"{name} {status}" for name, status in event.statuses.items()]
        details += [text for text in (note, event.reason and f"“{event.reason}”") if text]
        parts: list[Part] = [(f"{move}  ", "cyan")] if move else []
        if event.error:
            attempt = f" (attempt {event.attempt})" if event.attempt else ""
            parts.append((f"{short(str(event.error), 200)}{attempt}  ", "red"))
        parts += [(", ".join(details), "dim")] if details else []
        at = moment(event.at) if dated else f"{event.at:%H:%M:%S}"
        terminal.say("  ", (at, "dim"), f"  {what:<24}  " if parts else f"  {what}", *parts)


def _what_happened(session: Session, instance: Instance[Any], event: Event) -> str:
    if event.cause in _OF_A_JOIN and event.name == event.from_stage:
        stage = session.engine.graph(instance).stages.get(event.name)
        if stage and stage.branches:
            return _OF_A_JOIN[event.cause].format(event.name)
    what = _PHRASES.get(event.cause, event.cause + " {}").format(event.name).strip()
    if event.actor and event.cause not in (Cause.BRANCH, Cause.OUTPUT):  # these only follow from what someone did
        what += f" by {session.names(event.actor.id)}"
    if event.on_behalf_of:
        what += f" on behalf of {session.names(event.on_behalf_of)}"
    if event.handed_over_from:
        what += f" in place of {session.names(event.handed_over_from)}"
    return what


def option_row(names: Names, option: Option, node: ActionNode, anonymous: bool, *remarks: str) -> list[Part]:
    """An action's name, where it leads, and what it takes or why it is not allowed."""
    targets = [option.leads_to] if option.leads_to else option.targets
    notes = [f"in {option.activity}", *remarks] if option.activity else [*remarks]
    notes += [f"takes {', '.join(one.name for one in option.inputs)}"] if option.inputs else []
    notes += [f"{len(option.votes)} of {option.quorum} votes"] if option.quorum else []
    if anonymous and option.code == "not-allowed" and (node.roles or node.by or node.exclude or node.quorum):
        notes += [f"needs the role {' or '.join(node.roles.declared)}"] if node.roles else []
    elif option.code == "missing-code":
        notes.append("needs FILE, for its code")
    elif option.reason:
        notes.append(names.sentence(option.why, option.reason, for_console=False))
    return [(option.name, "bold"), (f"→ {' or '.join(targets)}" if targets else "", "cyan"), ("; ".join(notes), "dim")]


def print_actions(session: Session, graph: Graph, explanation: Explanation, anonymous: bool) -> None:
    rows = (
        option_row(session.names, one, graph.action(explanation.stage, one.activity, one.name), anonymous)
        for one in explanation.actions
    )
    session.terminal.section("Actions", rows)


def write_diagram(path: Path, format: str, text: str) -> None:
    is_markdown = (path.suffix.lower(), format) == (".md", "mermaid")
    path.write_text(f"```mermaid\n{text}```\n" if is_markdown else text, encoding="utf-8")


def explained(instance: Instance[Any], explanation: Explanation, events: Iterable[Event]) -> dict[str, Any]:
    """What `show` and `run` give a script."""
    parts = ("kind", "waiting_for", "waits", "deadline", "tasks", "transitions", "timers", "paused_timers", "undo_to")
    return {
        **instance.to_dict(),
        **to_builtins({name: getattr(explanation, name) for name in (*parts, "branches")}),
        "actions": [_option(option) for option in explanation.actions],
        "history": [event.to_dict() for event in events],
    }


def _option(option: Option) -> dict[str, Any]:
    plain = {field.name: getattr(option, field.name) for field in dataclass_fields(option)}
    inputs = [_input(one) for one in option.inputs]
    return plain | {"inputs": inputs, "input_schema": option.input_schema, "why": to_builtins(option.why)}


def _input(one: Input) -> dict[str, Any]:
    return {"name": one.name, "required": one.required, "schema": one.shape.json_schema()}
