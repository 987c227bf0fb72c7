"""What these tests share."""

from datetime import datetime

from stagework import Action, Field, Schedule, Stage, Workflow
from tests.engine.kit import HOUR, T0


def nightly(cron="0 2 * * *", *, title=None, start=None, **options):
    """Its instances run until someone closes them. Another `title` makes another version."""
    return Workflow(
        "nightly",
        title=title,
        start=start,
        fields=[Field("region", type=str)],
        schedule=cron and Schedule(cron, **options),
        stages=[Stage("open", actions=[Action("close", to="closed")]), Stage("closed")],
    )


def stored(engine):
    """The engine, once its schedules count."""
    assert engine.run_due() == 0
    return engine


def instants(engine):
    return sorted(datetime.fromisoformat(one.context["scheduled_at"]) for one in engine.list(limit=2000))


def hours(engine):
    """The instants that have started, from the clock's beginning."""
    return [(at - T0) / HOUR for at in instants(engine)]
