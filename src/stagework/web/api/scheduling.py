"""The endpoints for schedules. Their docstrings are the API's documentation."""

from typing import Annotated

from msgspec import Meta, Struct

from stagework.engine.upkeep_views import ScheduleStatus
from stagework.web.access import Access
from stagework.web.api import bodies
from stagework.web.api.endpoint import OPERATORS, Group
from stagework.web.api.replies import Instance, reply

scheduling = Group(OPERATORS)

Tenant = Annotated[bodies.Name, Meta(description="One of the schedule's tenants, if the caller reaches several.")]


class OnSchedule(bodies.Strict):
    tenant: Tenant | None = None


class PauseSchedule(bodies.Reasoned):
    tenant: Tenant | None = None


class Schedules(Struct):
    items: list[ScheduleStatus]


@scheduling("GET", "/schedules")
def schedules(access: Access, query: bodies.WorkflowQuery) -> Schedules:
    """The schedules, with their state."""
    return Schedules(access.schedules(query.workflow))


@scheduling("POST", "/schedules/{workflow}/pause", 204)
def pause_schedule(access: Access, workflow: str, body: PauseSchedule) -> None:
    """Have a schedule start nothing until it is resumed."""
    access.pause_schedule(workflow, tenant=body.tenant, reason=body.reason)


@scheduling("POST", "/schedules/{workflow}/resume", 204)
def resume_schedule(access: Access, workflow: str, body: OnSchedule) -> None:
    """Have a schedule go on from now."""
    access.resume_schedule(workflow, tenant=body.tenant)


@scheduling("POST", "/schedules/{workflow}/drop", 204)
def drop_schedule(access: Access, workflow: str, body: OnSchedule) -> None:
    """Forget a schedule whose workflow has left the code."""
    access.drop_schedule(workflow, tenant=body.tenant)


@scheduling("POST", "/schedules/{workflow}/run", 201)
def run_schedule(access: Access, workflow: str, body: OnSchedule, idempotency_key: str | None) -> Instance:
    """Start an instance now, with the schedule's data."""
    return reply(Instance, access.run_schedule(workflow, tenant=body.tenant, idempotency_key=idempotency_key))
