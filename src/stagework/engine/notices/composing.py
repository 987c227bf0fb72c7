"""Wording news as a notice. Values are plain text until `_in_html` escapes them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from hashlib import sha256
from html import escape
from typing import Any, NamedTuple

from stagework.core.instance.actor import Actor
from stagework.core.instance.history import Cause
from stagework.engine.application.names import Names
from stagework.engine.calls.changing import snapshot
from stagework.engine.display.headings import Heading, clipped, heading
from stagework.engine.display.times import Times
from stagework.engine.hiding import instance_without
from stagework.engine.notices.news import News
from stagework.engine.notices.notify import Kind, Notice, Notify
from stagework.engine.runtime import Runtime
from stagework.engine.views import Instance
from stagework.engine.visibility.viewer import viewer_of
from stagework.values.durations import from_micros

LISTED = 10  # entries of a digest, beyond which it says how many more there are
CHANNEL = Actor("channel", name="all")  # the reader of a message that several people share

# For each kind: a digest's title, and the label and path of its link.
_DIGESTS: dict[Kind, tuple[str, str, str]] = {
    "task": ("{:,} new tasks", "Open your inbox", "/"),
    "due": ("{:,} tasks are due", "Open your inbox", "/"),
    "comment": ("{:,} new comments", "See the cases", "/instances"),
    "finished": ("{:,} cases have ended", "See the cases", "/instances"),
    "incident": ("{:,} new incidents", "See the incidents", "/incidents"),
}
_CONTROLS, _REORDERING = (*range(0x20), *range(0x7F, 0xA0)), (*range(0x202A, 0x202F), *range(0x2066, 0x206A))
_UNPRINTABLE = dict.fromkeys(_CONTROLS, " ") | dict.fromkeys(_REORDERING, "")
_CELL = "padding:8px 0;border-top:1px solid #e2e7ee;vertical-align:top"
_BUTTON = "display:inline-block;padding:10px 20px;border-radius:6px;background:#1d4ed8;color:#ffffff;font-weight:600"


class _Row(NamedTuple):
    label: str
    value: str
    link: str | None


def _row(label: str, value: str, link: str | None = None) -> _Row:
    return _Row(one_line(label), one_line(value), link)


@dataclass(slots=True)
class _Content:
    workflow: str
    title: str
    headline: str
    message: str
    label: str  # of the link
    link: str | None
    rows: list[_Row] = field(default_factory=list)


class Composer:
    def __init__(self, runtime: Runtime, notify: Notify, names: Callable[[str | None], Names], now: int) -> None:
        """`names` gives those of a tenant's people."""
        self._runtime, self._notify, self._names, self._now = runtime, notify, names, now
        self._times = Times(from_micros(now), notify.zone)

    def notice(self, reader: Actor, first: list[News], ids: list[str], identity: str, people: list[Actor]) -> Notice:
        """One notice about the instances in `ids`. A digest lists the `first` news. `people` are whom it is for."""
        kind, is_digest = first[0].kind, len(ids) > 1
        instance = self._shown(reader, first[0])
        content = self._digest(reader, first, len(ids)) if is_digest else self._content(instance, first[0])
        if reader is CHANNEL:
            content.rows.append(_row("For", clipped(", ".join(one.name or one.id for one in people), 300)))
        name, fill = "digest" if is_digest else kind, self._notify.templates.fill
        plain = _in_text(content, reader, len(ids))
        return Notice(
            kind=kind,
            to=reader,
            instance=instance,
            subject=clipped(one_line(fill(name, "subject", plain)), 200),
            text=fill(name, "txt", plain).replace("\n\n\n\n", "\n\n").strip() + "\n",
            link=content.link,
            html=fill(name, "html", _in_html(content, plain)),
            instances=tuple(dict.fromkeys(ids)),
            id=sha256(identity.encode()).hexdigest()[:32],
        )

    def _shown(self, reader: Actor, news: News) -> Instance[Any]:
        viewer, instance = viewer_of(self._runtime, reader), snapshot(self._runtime, news.state)
        if reader is CHANNEL:  # nobody knows who reads it, so it gets no field that is hidden from anyone
            instance = instance_without(viewer.hidden_anywhere(instance.workflow), instance)
        return viewer.shown(instance)

    def _link(self, path: str) -> str | None:
        return self._notify.link and self._notify.link + path

    def _content(self, instance: Instance[Any], news: News) -> _Content:
        event, graph = news.event, self._runtime.catalog.programs[instance.version].graph
        names = self._names(instance.tenant)
        stage, about = graph.stages[instance.stage], heading(graph, instance, self._times, names)
        task = (stage.activities[news.activity] if news.activity else stage).title
        actor = names(event.actor["id"]) if event and event.actor and event.actor["kind"] != "system" else None
        label, path = "Open the case", f"/instances/{instance.id}"
        if news.kind in ("task", "due"):
            label, path = "Open the task", f"{path}/task"
        if news.kind == "task":
            lead, message = task, _task_message(news, task, actor)
            if description := (stage.activities[news.activity] if news.activity else stage).description:
                message += f"\n\n{description}"
        elif news.kind == "due" and (news.due_at or 0) <= self._now:
            lead, message = f"Overdue: {task}", f"The task “{task}” has passed its deadline."
        elif news.kind == "due":
            lead, message = f"Due soon: {task}", f"The task “{task}” is still waiting, and is due soon."
        elif news.kind == "comment":
            lead, message = "New comment", f"{actor or 'The application'} wrote:\n\n{event and event.reason}"
        elif news.kind == "incident":
            lead, message = "Incident", f"It is stuck in “{task}” until an operator repairs it."
            message += f"\n\n{instance.incident.message}" if instance.incident else ""
        elif instance.status == "aborted":
            lead, message = "Stopped", f"The case that you started was stopped in “{task}”."
        else:
            lead, message = task, f"The case that you started has ended as “{task}”."
        headline = f"{lead} – {about.name}"  # noqa: RUF001
        return _Content(graph.title, about.name, headline, message, label, self._link(path), self._rows(news, about))

    def _rows(self, news: News, about: Heading) -> list[_Row]:
        rows = [_row(label, value) for label, value in about.facts]
        if news.due_at is not None:
            due = from_micros(news.due_at)
            rows.append(_row("Deadline", f"{self._times.exact(due)} {self._times.local(due):%Z}"))
        return rows

    def _digest(self, reader: Actor, first: list[News], count: int) -> _Content:
        title, label, path = _DIGESTS[first[0].kind]
        title, listed = title.format(count), [self._content(self._shown(reader, one), one) for one in first[:LISTED]]
        rows = [_row(one.workflow, one.headline, one.link) for one in listed]
        message = f"Here are the first {len(rows)} of {count:,}." if count > len(rows) else "Here they are."
        return _Content("Summary", title, title, message, label, self._link(path), rows)


def _task_message(news: News, task: str, actor: str | None) -> str:
    if news.event and news.event.cause == Cause.ESCALATE:
        return f"The task “{task}” was not done in time, and has been passed on to you."
    if news.event and news.event.cause == Cause.ASSIGN and actor:
        return f"{actor} has handed the task “{task}” over to you."
    return f"The task “{task}” is waiting for you."


def one_line(text: str) -> str:
    """Text without line breaks and control characters, and without the marks that reorder what follows them."""
    return " ".join((text if text.isprintable() else text.translate(_UNPRINTABLE)).split())


def _in_text(content: _Content, reader: Actor, count: int) -> dict[str, str]:
    lines = [f"{row.label}: {row.value}".rstrip() + (f"\n  {row.link}" if row.link else "") for row in content.rows]
    if count == 1:  # the HTML has this as its heading
        lines.insert(0, one_line(f"{content.workflow}: {content.title}"))
    return {
        "name": one_line(reader.name or reader.id),
        "workflow": one_line(content.workflow),
        "title": one_line(content.title),
        "headline": one_line(content.headline),
        "message": "\n".join(map(one_line, content.message.splitlines())),
        "details": "\n".join(lines),
        "link": content.link or "",
        "label": content.label,
        "button": f"{content.label}: {content.link}" if content.link else "",
        "count": f"{count:,}",
    }


def _in_html(content: _Content, plain: dict[str, str]) -> dict[str, str]:
    """Mail programs ignore style sheets, so each element has its own style."""
    values = {name: escape(value) for name, value in plain.items()}
    rows = "\n".join(map(_html_row, content.rows))
    table = f'<table width="100%" cellpadding="0" cellspacing="0" style="margin:0 0 20px;font-size:15px">{rows}</table>'
    button = f'<a href="{values["link"]}" style="{_BUTTON};text-decoration:none">{values["label"]}</a>'
    return values | {
        "message": values["message"].replace("\n", "<br>\n"),
        "details": table if rows else "",
        "button": button if content.link else "",
    }


def _html_row(row: _Row) -> str:
    label, value = escape(row.label), escape(row.value)
    if row.link:
        value = f'<a href="{escape(row.link)}" style="color:#1d4ed8">{value}</a>'
    return f'<tr><td width="32%" style="{_CELL};color:#526075">{label}</td><td style="{_CELL}">{value}</td></tr>'
