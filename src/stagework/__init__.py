"""Stagework: business processes that mix code, people and deadlines."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from stagework.core.instance.actor import SYSTEM, Actor
    from stagework.core.instance.history import Cause
    from stagework.core.instance.state import Failure
    from stagework.core.instance.tenants import ALL_TENANTS
    from stagework.core.reading.explanation import Explanation
    from stagework.definition import (
        Action,
        Activity,
        Calendar,
        Effect,
        Every,
        F,
        Field,
        Guard,
        Limit,
        Op,
        Param,
        Requirement,
        Retry,
        Route,
        Rule,
        Schedule,
        Spawn,
        Stage,
        Start,
        Timeout,
        Transition,
        Var,
        Workflow,
    )
    from stagework.definition.declare.expressions import Expr
    from stagework.engine.application.directory import Directory
    from stagework.engine.application.handlers import Context
    from stagework.engine.application.records import Records
    from stagework.engine.application.subscriptions import Subscription
    from stagework.engine.match import Match
    from stagework.engine.notices.notify import Notice, Notify
    from stagework.engine.views import Event, FeedEvent, FeedPage, Instance, Outcome, Page, Task
    from stagework.engine.webhooks import Webhook
    from stagework.engines import AsyncEngine, Engine
    from stagework.errors import (
        Conflict,
        DefinitionError,
        Forbidden,
        GuardDenied,
        InvalidInput,
        NoMatchingRoute,
        NotAvailable,
        NotFound,
        Problem,
        Reason,
        Refused,
        RetryLater,
        StageworkError,
        StoreError,
        TimedOut,
    )
    from stagework.reports import Report
    from stagework.values.files import File
    from stagework.worker import Worker

__all__ = [
    "ALL_TENANTS",
    "SYSTEM",
    "Action",
    "Activity",
    "Actor",
    "AsyncEngine",
    "Calendar",
    "Cause",
    "Conflict",
    "Context",
    "DefinitionError",
    "Directory",
    "Effect",
    "Engine",
    "Event",
    "Every",
    "Explanation",
    "Expr",
    "F",
    "Failure",
    "FeedEvent",
    "FeedPage",
    "Field",
    "File",
    "Forbidden",
    "Guard",
    "GuardDenied",
    "Instance",
    "InvalidInput",
    "Limit",
    "Match",
    "NoMatchingRoute",
    "NotAvailable",
    "NotFound",
    "Notice",
    "Notify",
    "Op",
    "Outcome",
    "Page",
    "Param",
    "Problem",
    "Reason",
    "Records",
    "Refused",
    "Report",
    "Requirement",
    "Retry",
    "RetryLater",
    "Route",
    "Rule",
    "Schedule",
    "Spawn",
    "Stage",
    "StageworkError",
    "Start",
    "StoreError",
    "Subscription",
    "Task",
    "TimedOut",
    "Timeout",
    "Transition",
    "Var",
    "Webhook",
    "Worker",
    "Workflow",
]

# A name is imported at its first use, so that the command line starts quickly. The lowest layers come first.
_HOMES = (
    "errors",
    "values.files",
    "definition",
    "definition.declare.expressions",
    "core.instance.actor",
    "core.instance.state",
    "core.instance.tenants",
    "core.instance.history",
    "core.reading.explanation",
    "reports",
    "engine.application.directory",
    "engine.application.handlers",
    "engine.application.records",
    "engine.application.subscriptions",
    "engine.match",
    "engine.views",
    "engine.notices.notify",
    "engines",
    "worker",
    "engine.webhooks",
)

if not TYPE_CHECKING:  # so that a type checker still reports a misspelt name

    def __getattr__(name: str) -> object:
        if name in ("errors", "groq", "testing"):
            return import_module(f"stagework.{name}")
        for home in _HOMES if name in __all__ else ():
            if name in (names := vars(import_module(f"stagework.{home}"))):
                return globals().setdefault(name, names[name])
        raise AttributeError(f"module 'stagework' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
