"""What `Engine` and `AsyncEngine` share: their arguments, and the runtime made from them."""

from collections.abc import Callable, Iterable, Mapping
from copy import copy
from dataclasses import replace
from typing import Any, ClassVar, Self

from stagework.core.instance.actor import Actor, TenantName, checked_tenant, reach_of
from stagework.core.instance.facts import PeopleSource
from stagework.core.instance.tenants import ALL_TENANTS, AllTenants, Reach, overlap
from stagework.definition import Workflow
from stagework.engine.application.directory import Directory, ListedPeople, directory_of
from stagework.engine.application.records import Documents, RecordLoaders
from stagework.engine.application.subscriptions import Subscription, by_name
from stagework.engine.calls.upkeep import upgrading
from stagework.engine.catalog import Catalog
from stagework.engine.location import Host, Location, url_of
from stagework.engine.notices.notify import Notify
from stagework.engine.runtime import Clock, Runtime
from stagework.engine.schedule_versions import ScheduleVersions
from stagework.engine.telemetry import Telemetry
from stagework.engine.viewing import Viewing
from stagework.errors import InvalidInput
from stagework.store import open_database

MOST_CONFINED = 2_000  # runtimes that are kept, one for each tenant that has called


def _goes_by_name(workflow: Workflow[Any]) -> bool:
    """Whether a workflow gives tasks to people with `by`, or escalates them."""
    escalates = any(timer.assign for stage in workflow.graph.stages.values() for timer in stage.timeouts)
    return escalates or any(action.by for action in workflow.graph.all_actions())


def _notifiers(notify: Notify | None) -> list[Subscription]:
    if notify is None:
        return []
    from stagework.engine.notices.notifier import Notifier  # only now, since the mail libraries are slow to import

    return [Notifier(notify)]


class BaseEngine:
    _awaits: ClassVar[bool] = False  # whether its calls are awaited
    _run_inline: ClassVar[Any]  # see `Runtime.run_inline`

    def __init__(
        self,
        url: Location,
        workflows: Iterable[Workflow[Any]] = (),
        handlers: Mapping[str, Callable[..., Any]] | None = None,
        documents: Documents | None = None,
        clock: Clock | None = None,
        *,
        people: Directory | Iterable[Actor] | None = None,
        roles: Callable[[str], Any] | None = None,
        retired: Mapping[str, Callable[..., Any]] | None = None,
        subscriptions: Iterable[Subscription] = (),
        notify: Notify | None = None,
        create_tables: bool = True,
        tracer_provider: Any = None,
        meter_provider: Any = None,
    ) -> None:
        """Nothing connects until the first call.

        `handlers` replaces or supplies handlers by place, `documents` reads the application's records by type.
        `people` is the directory, or a list of actors; without one, `roles` can look up a user's roles by id.
        `retired` is code, by place, that only older versions still use.
        `subscriptions` are called by workers with the feed's events, and `notify` has them tell people of their tasks.
        The providers are OpenTelemetry's, for use in place of its global ones.
        """
        if clock is not None and (isinstance(clock, type) or not hasattr(clock, "now")):
            raise InvalidInput("`clock` takes an object whose now() gives an aware datetime, such as ManualClock().")
        catalog = Catalog(workflows, handlers or {}, retired or {})
        telemetry = Telemetry(tracer_provider, meter_provider)
        database = open_database(address := url_of(url))
        self._runtime = Runtime(
            database,
            catalog,
            RecordLoaders(documents),
            roles,
            clock,
            create_tables,
            ScheduleVersions(catalog),
            telemetry,
        )
        self._runtime.run_inline = self._run_inline
        directory = directory_of(people)
        implied = url.people() if isinstance(url, Host) and directory is None and roles is None else None
        self._runtime.directory = implied or directory
        # The application may have ids and roles of its own. Until it uses `by`, a framework's users give only names.
        has_directory = directory is not None or (
            implied is not None and any(map(_goes_by_name, catalog.workflows.values()))
        )
        listed = directory if isinstance(directory, ListedPeople) else None
        self._runtime.people = PeopleSource(roles is not None, has_directory, listed)
        subscribed = by_name(subscriptions, catalog.workflows)
        self._runtime.subscriptions = by_name([*subscribed.values(), *_notifiers(notify)], catalog.workflows)
        if isinstance(url, Host):
            if self._awaits:
                raise InvalidInput("That database's connections block. Use it with Engine, inside `sync_to_async`.")
            self._runtime.host, self._runtime.host_url = url, str(address)
            for handler in catalog.handlers.values():
                handler.function = url.adopt(handler.function, is_async=handler.is_async)
        self._reach: Reach = ALL_TENANTS
        self._viewing = self._runtime.viewing
        self._confined: dict[Reach, Runtime] = {}
        self._arguments = {
            "url": url,
            "workflows": tuple(catalog.workflows.values()),
            "handlers": handlers,
            "documents": documents,
            "clock": clock,
            "people": directory,
            "roles": roles,
            "retired": retired,
            "subscriptions": tuple(subscribed.values()),
            "notify": notify,
            "create_tables": create_tables,
            "tracer_provider": tracer_provider,
            "meter_provider": meter_provider,
        }

    def tenant(self, name: TenantName | AllTenants | None) -> Self:
        """This engine, confined to one tenant's instances, or with None to those without one. It shares connections."""
        confined = copy(self)
        confined._reach = overlap(self._reach, checked_tenant(name))
        return confined

    def _viewed(self, viewing: Viewing) -> Self:
        """This engine, with an application's own say in what actors see."""
        viewed = copy(self)
        viewed._viewing, viewed._confined = viewing, {}
        return viewed

    def _runtime_for(self, *actors: object) -> Runtime:
        """The runtime of a call, which reaches only what this engine and each of the call's actors do."""
        runtime, reach = self._runtime, self._reach
        for actor in actors:
            if isinstance(actor, Actor):  # the call itself refuses anything else
                reach = overlap(reach, reach_of(actor))
        if reach is ALL_TENANTS and self._viewing is runtime.viewing:
            return runtime
        runtime.follow_host()
        confined = self._confined.get(reach)
        if confined is None or confined.database is not runtime.database:
            if len(self._confined) >= MOST_CONFINED:
                self._confined.clear()
            confined = self._confined[reach] = replace(runtime, reach=reach, viewing=self._viewing)
        return confined

    @property
    def arguments(self) -> dict[str, Any]:
        """The arguments that this engine was made with, for making another like it."""
        return dict(self._arguments)

    @property
    def workflows(self) -> Mapping[str, Workflow[Any]]:
        """The workflows that this engine has, by name, including those that they spawn."""
        return dict(self._runtime.catalog.workflows)

    @property
    def people(self) -> Directory | None:
        """The directory that was given as `people=`, or None if there is none."""
        return self._runtime.directory

    @property
    def clock(self) -> Clock | None:
        """The clock that was given as `clock=`, such as a test's `ManualClock`, or None if there is none."""
        return self._runtime.clock

    def upgrade_sql(self, from_format: int = 0) -> str:
        """What `upgrade` would run on a database of that format, as a script for psql or sqlite3."""
        return upgrading.upgrade_sql(self._runtime.database.dialect, from_format)

    def __repr__(self) -> str:
        confinement = "" if self._reach is ALL_TENANTS else f", for the tenant {self._reach!r}"
        return f"<{type(self).__name__} on {self._runtime.database.label}{confinement}>"
