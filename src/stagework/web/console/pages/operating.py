"""What keeps the cases moving: workers, schedules, limits, subscriptions and versions."""

from functools import partial
from typing import Any

from starlette.responses import Response

from stagework.engine.upkeep_views import Migration, ScheduleStatus, Status
from stagework.errors import InvalidInput, StageworkError
from stagework.values.schedules import schedule_from
from stagework.web.console.case import Case
from stagework.web.console.memory import Confirmation
from stagework.web.console.page_request import PageRequest
from stagework.web.console.troubles import Troubles, place_title
from stagework.web.console.wording import sentence
from stagework.web.faults import fault_of
from stagework.web.translation import _, ngettext

MOST_FAILURES = 10  # of a migration, that its page lists


def _render(page: PageRequest, tab: str, error: StageworkError | None = None, **values: Any) -> Response:
    status: Status = page.access.status()
    fault = error and fault_of(error, for_operator=True)
    return page.render(
        f"operating/{tab}.html",
        fault.status if fault else 200,
        tab=tab,
        status=status,
        troubles=Troubles(page, status),
        refusal=error and page.names.sentence(error.why, error.message),
        place_title=partial(place_title, page),
        case_of=partial(Case.if_visible, page),
        cron_words=_cron_words,
        **values,
    )


def _cron_words(schedule: ScheduleStatus) -> str:
    return sentence(schedule_from(cron=schedule.cron, zone=schedule.zone).label)


def workers(page: PageRequest) -> Response:
    return _render(page, "workers")


def limits(page: PageRequest) -> Response:
    return _render(page, "limits")


def schedules(page: PageRequest) -> Response:
    return _render(page, "schedules")


def change_schedule(page: PageRequest) -> Response:
    access = page.access
    access.require_operator("Operating")
    workflow, tenant = page.needed("workflow"), page.sent("tenant")
    try:
        match page.command("pause", "resume", "drop", "run"):
            case "pause":
                access.pause_schedule(workflow, tenant=tenant, reason=page.sent("reason"))
                done = Confirmation(_("You paused the schedule."), _("It starts nothing until it is resumed."))
            case "resume":
                access.resume_schedule(workflow, tenant=tenant)
                done = Confirmation(_("The schedule goes on from now."))
            case "drop":
                access.drop_schedule(workflow, tenant=tenant)
                done = Confirmation(_("The schedule is forgotten."))
            case "run":
                started = access.run_schedule(workflow, tenant=tenant, idempotency_key=page.needed("once"))
                done = Confirmation(
                    _("You started a case."), _("The schedule's own times stay as they are."), started.id
                )
    except StageworkError as error:
        return _render(page, "schedules", error)
    return page.go(page.url("operating", "schedules"), done)


def subscriptions(page: PageRequest) -> Response:
    return _render(page, "subscriptions")


def change_subscription(page: PageRequest) -> Response:
    access = page.access
    access.require_operator("Operating")
    name = page.needed("name")
    try:
        match page.command("retry", "skip", "drop"):
            case "retry":
                access.retry_subscription(name)
                done = Confirmation(_("It gets another try."), _("If that fails, this page will say so."))
            case "skip":
                _require_same_failure(page, name)
                access.retry_subscription(name, skip=True)
                done = Confirmation(_("You skipped the event."), _("The subscription goes on with the next one."))
            case "drop":
                access.drop_subscription(name)
                done = Confirmation(_("The subscription is forgotten."))
    except StageworkError as error:
        return _render(page, "subscriptions", error)
    return page.go(page.url("operating", "subscriptions"), done)


def _require_same_failure(page: PageRequest, name: str) -> None:
    """A skipped event is lost for good, so a second click or a stale page must not skip another one."""
    now = next((one for one in page.access.status().subscriptions if one.name == name), None)
    if now and f"{now.instance} {now.behind_since}" != page.sent("failed_on"):
        raise InvalidInput(_("The subscription has moved on since this page was opened. Look at it again."))


def versions(page: PageRequest, error: StageworkError | None = None, migration: Migration | None = None) -> Response:
    access = page.access
    access.require_operator("Operating")
    workflows = [(graph, access.left_behind(graph.name)) for graph in page.graphs]
    return _render(page, "versions", error, workflows=workflows, migration=migration, most_failures=MOST_FAILURES)


def migrate(page: PageRequest) -> Response:
    page.access.require_operator("Operating")
    graph = page.access.graph(page.needed("workflow"))
    mapped = (name for name in page.form if name.startswith("stage."))
    stages = {name.removeprefix("stage."): target for name in mapped if (target := page.sent(name))}
    try:
        done = page.access.migrate(graph.name, stages=stages, dry_run=page.sent("do") != "migrate", wait="2s")
    except StageworkError as error:
        return versions(page, error)
    if done.dry_run or not done.ok:
        return versions(page, migration=done)
    headline = ngettext(
        "You moved %(count)s case to the present version.",
        "You moved %(count)s cases to the present version.",
        done.migrated,
        count=page.times.number(done.migrated),
    )
    return page.go(page.url("operating", "versions"), Confirmation(headline))
