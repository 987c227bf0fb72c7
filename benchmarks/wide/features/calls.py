"""One call, as each interface spells it."""

import json
import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from urllib.parse import urlencode

from stagework import Actor, File, Match, Workflow
from stagework.verify import verify

OPERATOR = Actor("olga", ["operator"])
SOURCE = "benchmarks.wide.features.workflows"
WITHOUT_ACTOR = {"list", "download", "export", "status", "schedules"}  # commands that see everything
BOUNDARY = "a-boundary-that-no-file-holds"


@dataclass(frozen=True)
class Call:
    """An interface that does not offer the call has None."""

    python: Callable | None  # of an engine of either kind, and the actor
    http: tuple | None = None  # the method, the path and the body
    cli: list | None = None
    mcp: tuple | None = None  # the tool and its arguments
    actor: Actor | None = OPERATOR

    def by(self, actor):
        is_offered = self.cli and (self.cli[0] not in WITHOUT_ACTOR or "operator" in actor.roles)
        return replace(self, actor=actor, cli=self.cli if is_offered else None)


def get(path, **query):
    return "GET", f"/api{path}?{urlencode(query)}", None


def options(given):
    return [f"--{name.replace('_', '-')}={value}" for name, value in given.items()]


def page(path, **query):
    """Of the console."""
    return Call(None, ("GET", f"{path}?{urlencode(query)}", None))


def start(workflow, data):
    return Call(
        lambda engine, actor: engine.start(workflow, data, actor=actor),
        ("POST", f"/api/workflows/{workflow.name}/instances", {"data": data}),
        ["start", SOURCE, "-w", workflow.name, "--data", json.dumps(data)],
        (f"start_{workflow.name}", {"data": data}),
    )


def fire(instance, action):
    return Call(
        lambda engine, actor: engine.fire(instance.id, action, actor=actor),
        ("POST", f"/api/instances/{instance.id}/actions/{action}", {}),
        ["fire", instance.id, action],
        ("fire", {"id": instance.id, "action": action, "etag": instance.etag}),
    )


def on_task(name, instance, **given):
    """`claim`, `release` or `assign`."""
    return Call(
        lambda engine, actor: getattr(engine, name)(instance.id, actor=actor, **given),
        ("POST", f"/api/instances/{instance.id}/{name}", given),
        [name, instance.id, *given.values()],
        (name, {"id": instance.id, "etag": instance.etag, **given}),
    )


def edit(instance, **changes):
    return Call(
        lambda engine, actor: engine.edit(instance.id, changes, actor=actor),
        ("PATCH", f"/api/instances/{instance.id}", {"changes": changes}),
        ["edit", instance.id, "--data", json.dumps(changes)],
        ("edit", {"id": instance.id, "changes": changes, "etag": instance.etag}),
    )


def comment(id, text):
    return Call(
        lambda engine, actor: engine.comment(id, text, actor=actor),
        ("POST", f"/api/instances/{id}/comments", {"text": text}),
        ["comment", id, text],
        ("comment", {"id": id, "text": text}),
    )


def delegate(user, to):
    return Call(
        lambda engine, actor: engine.delegate(user, to, actor=actor),
        ("PUT", f"/api/people/{user}/stand-in", {"to": to}),
        ["delegate", user, to],
    )


def send(workflow, field, value, action):
    match = urlencode({"workflow": workflow.name, "field": field, "value": value})
    return Call(
        lambda engine, actor: engine.send(Match(workflow, **{field: value}), action, actor=actor),
        ("POST", f"/api/instances/match/send/{action}?{match}", {}),
        ["send", f"{field}:{value}", action, "-w", workflow.name],
    )


def upload(id, field, path, mode="set"):
    part = f"--{BOUNDARY}\r\nContent-Disposition: form-data; name="
    head = f'{part}"body"\r\n\r\n{{"mode": "{mode}"}}\r\n{part}"changes.{field}"; filename="{path.name}"\r\n\r\n'
    return Call(
        lambda engine, actor: engine.edit(id, {field: File(path.name, path.read_bytes())}, mode=mode, actor=actor),
        ("PATCH", f"/api/instances/{id}", head.encode() + path.read_bytes() + f"\r\n--{BOUNDARY}--\r\n".encode()),
        ["edit", id, f"{field}=@{path}", *(["--append"] if mode == "append" else [])],
    )


def download(id, field):
    return Call(
        lambda engine, actor: engine.open_file(id, field, actor=actor),
        get(f"/instances/{id}/files/{field}"),
        ["download", id, field, "--output", "-"],
    )


def read(id):
    """The command and the tool also explain the instance."""
    return Call(
        lambda engine, actor: engine.get(id, actor=actor),
        get(f"/instances/{id}"),
        ["show", id],
        ("get_instance", {"id": id}),
    )


def explain(id):
    return replace(
        read(id), python=lambda engine, actor: engine.explain(id, actor=actor), http=get(f"/instances/{id}/explain")
    )


def history(id):
    latest = {"limit": 50, "newest_first": True}
    return Call(
        lambda engine, actor: engine.history(id, actor=actor, **latest),
        get(f"/instances/{id}/history", limit=50, newest_first="true"),
        mcp=("history", {"id": id, **latest}),
    )


def state_at(id, time):
    return Call(
        lambda engine, actor: engine.state_at(id, time, actor=actor),
        get(f"/instances/{id}/state", at=time.isoformat()),
    )


def search(workflow, **given):
    return Call(
        lambda engine, actor: engine.list(workflow, limit=50, actor=actor, **given),
        get("/instances", workflow=workflow.name, **given),
        ["list", workflow.name, *options(given)],
        ("search", {"workflow": workflow.name, **given}),
    )


def inbox(person, **given):
    return Call(
        lambda engine, actor: engine.inbox(actor=actor, limit=50, **given),
        get("/inbox", **given),
        ["inbox", *options(given)],
        ("inbox", given),
        person,
    )


def feed(limit):
    return Call(
        lambda engine, actor: engine.feed(limit=limit, actor=actor),
        get("/feed", limit=limit),
        ["feed", f"--limit={limit}"],
    )


def report(workflow, **given):
    return Call(
        lambda engine, actor: engine.report(workflow, actor=actor, **given),
        get(f"/workflows/{workflow.name}/report", **given),
        ["report", workflow.name, *options(given)],
    )


def export(workflow, format):
    return Call(
        lambda engine, actor: engine.export(os.devnull, workflow, format=format, actor=actor),
        get(f"/workflows/{workflow.name}/export", format=format),
        ["export", workflow.name, f"--format={format}"],
    )


def status():
    return Call(lambda engine, actor: engine.status(actor=actor), get("/status"), ["status"], ("status", {}))


def schedules():
    return Call(lambda engine, actor: engine.schedules(actor=actor), get("/schedules"), ["schedules"])


def run_schedule(workflow):
    return Call(
        lambda engine, actor: engine.run_schedule(workflow, actor=actor),
        ("POST", f"/api/schedules/{workflow.name}/run", {}),
        ["run-schedule", SOURCE, workflow.name],
    )


def prove(path):
    return Call(lambda *_: verify(Workflow.load(path)), cli=["verify", str(path)], actor=None)


def run_due():
    return Call(lambda engine, _: engine.run_due(), cli=["worker", SOURCE, "--once"], actor=None)
