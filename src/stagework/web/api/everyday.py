"""The endpoints that any actor may call. Their docstrings are the API's documentation."""

from collections.abc import Callable
from datetime import datetime

from msgspec import UNSET, Struct
from msgspec.structs import asdict

from stagework.engine.match import Match
from stagework.engine.views import Outcome
from stagework.errors import InvalidInput, NotFound
from stagework.web.access import Access, How
from stagework.web.api import bodies, replies
from stagework.web.api.endpoint import Group
from stagework.web.api.replies import Instance, Instances, reply
from stagework.web.downloads import Download
from stagework.web.faults import fault_of

reading, acting = Group("Reading"), Group("Acting")


@reading("GET", "/me")
def me(access: Access) -> replies.Me:
    """Who the caller is."""
    actor = access.actor
    name = actor.name or access.names.name(actor.id)
    return replies.Me(id=actor.id, kind=actor.kind, roles=actor.roles, name=name, operator=access.is_operator)


@reading("GET", "/workflows")
def list_workflows(access: Access) -> replies.Workflows:
    """The workflows in the server's code."""
    return replies.Workflows([get_workflow(access, name) for name in access.workflows])


@reading("GET", "/workflows/{workflow}")
def get_workflow(access: Access, workflow: str) -> replies.Workflow:
    """A workflow's inputs, stages and actions."""
    graph = access.graph(workflow)
    stages = [
        replies.Stage(
            stage.name,
            stage.title,
            stage.description,
            stage.kind,
            [*dict.fromkeys(action.name for action in stage.all_actions() if not action.when)],
        )
        for stage in graph.stages.values()
    ]
    inputs = [replies.Input.of(node) for node in access.start_inputs(workflow).values()]
    about = graph.name, graph.title, graph.description, graph.version
    return replies.Workflow(*about, access.may_start(workflow), inputs, stages, [*graph.actions])


@reading("GET", "/workflows/{workflow}/find")
def find(access: Access, workflow: str, query: bodies.KeyQuery) -> Instance:
    """The instance that was started with a business key."""
    if (found := access.find(workflow, query.key)) is None:
        raise NotFound(f"No instance of {workflow!r} has the key {query.key!r}.")
    return reply(Instance, found)


@reading("GET", "/instances")
def list_instances(access: Access, query: bodies.ListQuery) -> Instances:
    """The instances that the caller may see, in the order of their starting or of `order_by`."""
    if (query.subject_type is None) != (query.subject_id is None):
        raise InvalidInput("A subject has a type and an id. Give both `subject_type` and `subject_id`.")
    filters = asdict(query)
    subject = filters.pop("subject_type"), filters.pop("subject_id")
    page = access.list_instances(subject=subject if all(subject) else None, **filters)
    return Instances(reply(list[Instance], [*page]), page.next, page.total if query.total else UNSET)


@reading("GET", "/instances/{id}")
def get_instance(access: Access, id: str) -> Instance:
    """An instance as it is now."""
    return reply(Instance, access.get(id))


@reading("GET", "/instances/{id}/state")
def state_at(access: Access, id: str, query: bodies.TimeQuery) -> Instance:
    """An instance as it was at a time."""
    try:
        time = datetime.fromisoformat(query.at.upper())
    except ValueError:
        raise InvalidInput("`at` takes a time such as 2030-01-31T09:00:00Z. In a URL, write + as %2B.") from None
    if (then := access.state_at(id, time)) is None:
        raise NotFound("The instance had not started then.")
    return reply(Instance, then)


@reading("GET", "/instances/{id}/history")
def history(access: Access, id: str, query: bodies.HistoryQuery) -> replies.Events:
    """An instance's events, oldest first."""
    page = access.history(id, after=query.after or None, limit=query.limit, newest_first=query.newest_first)
    return replies.Events(reply(list[replies.Event], [*page]), int(page.next) if page.next else None)


@reading("GET", "/instances/{id}/explain")
def explain(access: Access, id: str) -> replies.Explanation:
    """What an instance waits for, and each action for the caller: allowed, or why not."""
    return replies.Explanation.of(access.explain(id))


@reading("GET", "/instances/{id}/files/{file}")
def download(access: Access, id: str, file: str) -> Download:
    """The content of a file. `file` is a field's name, or the `sha256` of any file in the instance's history."""
    return Download(*access.open_file(id, file))


@reading("GET", "/inbox")
def inbox(access: Access, query: bodies.InboxQuery) -> replies.Tasks:
    """The caller's tasks, soonest deadline first or in the order of `order_by`."""
    page = access.inbox(**asdict(query))
    return replies.Tasks(reply(list[replies.Task], [*page]), page.next, page.total if query.total else UNSET)


@acting("POST", "/instances", 201)
def start_any(access: Access, body: bodies.StartAny, idempotency_key: str | None) -> Instance:
    """Start an instance of the workflow that the body names."""
    return start(access, body.workflow, body, idempotency_key)


@acting("POST", "/workflows/{workflow}/instances", 201)
def start(access: Access, workflow: str, body: bodies.Start, idempotency_key: str | None) -> Instance:
    """Start an instance. A repeated `key` gives the existing one."""
    started = access.start(workflow, body.data, key=body.key, priority=body.priority, idempotency_key=idempotency_key)
    return reply(Instance, started)


@acting("POST", "/workflows/{workflow}/bulk/start", 201)
def start_many(access: Access, workflow: str, body: bodies.StartMany, idempotency_key: str | None) -> Instances:
    """Start many instances in one commit: if any is refused, none starts."""
    rows, keys = [one.data for one in body.instances], [one.key for one in body.instances]
    started = access.start_many(workflow, rows, keys, priority=body.priority, idempotency_key=idempotency_key)
    return Instances(reply(list[Instance], started))


@acting("POST", "/instances/{id}/actions/{action}")
def fire(access: Access, id: str, action: str, body: bodies.Fire, how: How) -> Instance:
    """Perform an action now."""
    return reply(Instance, access.fire(id, action, body.params, activity=body.activity, **how))


@acting("POST", "/workflows/{workflow}/instances/{id}/actions/{action}")
def fire_in(access: Access, workflow: str, id: str, action: str, body: bodies.Fire, how: How) -> Instance:
    """Perform an action now, on an instance of this workflow."""
    return reply(Instance, access.fire(id, action, body.params, activity=body.activity, workflow=workflow, **how))


@acting("POST", "/bulk/fire")
def fire_many(access: Access, body: bodies.FireMany, idempotency_key: str | None) -> replies.Outcomes:
    """Perform one action on many instances, and report each one's outcome."""
    return in_bulk(access, access.fire_many, body, idempotency_key)


def in_bulk(access: Access, call: Callable[..., list[Outcome]], body: Struct, key: str | None) -> replies.Outcomes:
    """Make a bulk call on the body's `instances`. The body's other members are the call's keywords."""
    keywords, items = asdict(body), []
    targets = [one if isinstance(one, str) else one.as_match() for one in keywords.pop("instances")]
    for one in call(targets, idempotency_key=key, **keywords):
        problem = replies.Problem.of(fault_of(one.error, for_operator=access.is_operator)) if one.error else None
        items.append(replies.Outcome(one.id, reply(Instance, one.instance) if one.instance else None, problem))
    return replies.Outcomes(items)


@acting("POST", "/instances/{id}/send/{action}", 202)
def send(access: Access, id: str | Match, action: str, body: bodies.Send, how: How) -> None:
    """Perform an action, or keep it until a stage offers it. For webhooks that may come early."""
    access.send(id, action, body.params, activity=body.activity, ttl=body.ttl, **how)


@acting("PATCH", "/instances/{id}")
def edit(access: Access, id: str, body: bodies.Edit, how: How) -> Instance:
    """Write editable fields."""
    edited = access.edit(id, body.changes, mode=body.mode, activity=body.activity, scope=body.scope, **how)
    return reply(Instance, edited)


@acting("POST", "/instances/{id}/comments")
def comment(access: Access, id: str, body: bodies.Comment, idempotency_key: str | None) -> Instance:
    """Add a comment to the history. Anyone who sees the instance may."""
    return reply(Instance, access.comment(id, body.text, idempotency_key=idempotency_key))


@acting("POST", "/instances/{id}/claim")
def claim(access: Access, id: str, body: bodies.OnTask, how: How) -> Instance:
    """Take a task, so that only the caller may act on it. Or take back what the caller handed over."""
    return reply(Instance, access.claim(id, body.activity, **how))


@acting("POST", "/instances/{id}/release")
def release(access: Access, id: str, body: bodies.OnTask, how: How) -> Instance:
    """Give a task, or a part in a vote, back. For whoever has it or handed it over, or an operator."""
    return reply(Instance, access.release(id, body.activity, **how))


@acting("POST", "/instances/{id}/assign")
def assign(access: Access, id: str, body: bodies.Assign, how: How) -> Instance:
    """Hand a task, or the caller's part in a vote, to someone. For those whose task it is, or an operator."""
    return reply(Instance, access.assign(id, body.to, body.activity, **how))


@acting("POST", "/instances/{id}/undo")
def undo(access: Access, id: str, body: bodies.Reasoned, how: How) -> Instance:
    """Reverse the latest move, if its action is undoable. Only the one who made it or an operator may."""
    return reply(Instance, access.undo(id, **how))
