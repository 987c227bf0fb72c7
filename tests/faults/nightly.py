"""A workflow with a schedule, and a way to have it miss nights without waiting for them."""

import json
from datetime import UTC, datetime, timedelta

from stagework import Stage, Transition, Workflow
from stagework.values.durations import to_micros

NIGHTS = 300

nightly = Workflow("nightly", schedule="@daily", stages=[Stage("run", transitions=[Transition("done")]), Stage("done")])


def miss_nights(site):
    """Returns the instants that are now owed."""
    today = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
    [(state,)] = site.sql("select state from {t}schedules")
    earlier = json.loads(state) | {"counted_to": to_micros(today - timedelta(days=NIGHTS))}
    site.sql(f"update {{t}}schedules set state = '{json.dumps(earlier)}'")
    return [today - timedelta(days=days) for days in reversed(range(NIGHTS))]


def instants(instances):
    return sorted(datetime.fromisoformat(one.context["scheduled_at"]) for one in instances)
