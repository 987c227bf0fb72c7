"""The endpoints that need the operator role. Their docstrings are the API's documentation."""

from msgspec import Struct
from msgspec.structs import asdict

from stagework.engine import upkeep_views
from stagework.engine.views import StageStats
from stagework.web.access import Access, How
from stagework.web.api import bodies
from stagework.web.api.endpoint import OPERATORS, Group
from stagework.web.api.everyday import in_bulk
from stagework.web.api.replies import Count, Instance, Outcomes, reply

operating = Group(OPERATORS)


class Incidents(Struct):
    items: list[upkeep_views.IncidentGroup]


@operating("GET", "/status")
def status(access: Access) -> upkeep_views.Status:
    """Live workers, the backlog and incidents."""
    return reply(upkeep_views.Status, access.status())


@operating("GET", "/check")
def check(access: Access, query: bodies.WorkflowQuery) -> upkeep_views.Check:
    """Running instances that the server's code cannot drive."""
    return reply(upkeep_views.Check, access.check(query.workflow))


@operating("GET", "/workflows/{workflow}/counts")
def counts(access: Access, workflow: str, query: bodies.CountsQuery) -> dict[str, int]:
    """How many instances are in each stage that has any."""
    return dict(access.counts(workflow, status=query.status))


@operating("GET", "/workflows/{workflow}/stats")
def stats(access: Access, workflow: str) -> dict[str, StageStats]:
    """For each stage that has been used: its instances by status, and how long a visit lasts."""
    return dict(access.stats(workflow))


@operating("GET", "/incidents")
def incidents(access: Access, query: bodies.WorkflowQuery) -> Incidents:
    """Incidents, grouped by cause."""
    return Incidents(access.incidents(query.workflow))


@operating("POST", "/incidents/retry")
def retry_incidents(access: Access, body: bodies.RetryIncidents, idempotency_key: str | None) -> Count:
    """Retry every instance with a matching incident."""
    return Count(access.retry_incidents(**asdict(body), idempotency_key=idempotency_key))


@operating("POST", "/instances/{id}/retry")
def retry(access: Access, id: str, body: bodies.Reasoned, how: How) -> Instance:
    """Get past an incident."""
    return reply(Instance, access.retry(id, **how))


@operating("POST", "/instances/{id}/abort")
def abort(access: Access, id: str, body: bodies.Abort, how: How) -> Instance:
    """End an instance where it stands, with its running descendants, and undo its steps."""
    return reply(Instance, access.abort(id, rollback=body.rollback, **how))


@operating("POST", "/instances/{id}/move")
def move(access: Access, id: str, body: bodies.Move, how: How) -> Instance:
    """Enter any stage, whatever the edges say."""
    return reply(Instance, access.move(id, body.stage, **how))


@operating("POST", "/instances/{id}/reset-activity")
def reset_activity(access: Access, id: str, body: bodies.Reset, how: How) -> Instance:
    """Open a finished activity again, or mark it as skipped."""
    return reply(Instance, access.reset_activity(id, body.activity, body.to, **how))


@operating("POST", "/instances/{id}/refresh")
def refresh(access: Access, id: str, idempotency_key: str | None) -> Instance:
    """Evaluate an instance's triggers and transitions again."""
    return reply(Instance, access.refresh(id, idempotency_key=idempotency_key))


@operating("POST", "/instances/{id}/effects/{effect}")
def complete_effect(access: Access, id: str, effect: str, body: bodies.EndEffect, how: How) -> Instance:
    """Finish a pending effect: the one with this key, else the oldest with this name."""
    ended = access.complete_effect(id, effect, body.outputs, status=body.status, changes=body.changes, **how)
    return reply(Instance, ended)


@operating("POST", "/bulk/retry")
def retry_many(access: Access, body: bodies.OnMany, idempotency_key: str | None) -> Outcomes:
    """Retry many instances, and report each one's outcome."""
    return in_bulk(access, access.retry_many, body, idempotency_key)


@operating("POST", "/bulk/abort")
def abort_many(access: Access, body: bodies.AbortMany, idempotency_key: str | None) -> Outcomes:
    """Abort many instances, and report each one's outcome."""
    return in_bulk(access, access.abort_many, body, idempotency_key)


@operating("POST", "/bulk/move")
def move_many(access: Access, body: bodies.MoveMany, idempotency_key: str | None) -> Outcomes:
    """Move many instances to a stage, and report each one's outcome."""
    return in_bulk(access, access.move_many, body, idempotency_key)


@operating("POST", "/workflows/{workflow}/migrate")
def migrate(access: Access, workflow: str, body: bodies.Migrate, idempotency_key: str | None) -> upkeep_views.Migration:
    """Move running instances to the version in the server's code. `stages` maps old names to new."""
    return reply(upkeep_views.Migration, access.migrate(workflow, **asdict(body), idempotency_key=idempotency_key))


@operating("POST", "/prune")
def prune(access: Access, body: bodies.Prune) -> Count:
    """Delete the instances that finished at least this long ago."""
    return Count(access.prune(body.older_than, workflow=body.workflow, dry_run=body.dry_run))


@operating("DELETE", "/instances/{id}")
def erase(access: Access, id: str, query: bodies.EraseQuery, body: bodies.Erase, idempotency_key: str | None) -> Count:
    """Delete an instance for good, with its history and its descendants."""
    return Count(access.erase(id, reason=body.reason or query.reason, idempotency_key=idempotency_key))


@operating("POST", "/records/check-write", 204)
def check_write(access: Access, body: bodies.RecordWrite) -> None:
    """Answers 409 if a running instance guards this record of the application against the write."""
    access.check_write(body.type, body.id, body.action, before=body.before, after=body.after)


@operating("POST", "/records/changed")
def document_changed(access: Access, body: bodies.Record, idempotency_key: str | None) -> Count:
    """Evaluate again each running instance that refers to this record of the application."""
    return Count(access.document_changed(body.type, body.id, idempotency_key=idempotency_key))
