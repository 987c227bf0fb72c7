"""Everything that the engine asks of its tables, as functions with named results. Each stands beside its SQL."""

from stagework.store.queries import (
    definitions,
    events,
    feed,
    files,
    guards,
    instances,
    jobs,
    keys,
    limits,
    listings,
    lookups,
    stand_ins,
    stuck,
    subscriptions,
    tallies,
    unmatched,
    workers,
)
from stagework.store.queries.writes import Writes

__all__ = [
    "Writes",
    "definitions",
    "events",
    "feed",
    "files",
    "guards",
    "instances",
    "jobs",
    "keys",
    "limits",
    "listings",
    "lookups",
    "stand_ins",
    "stuck",
    "subscriptions",
    "tallies",
    "unmatched",
    "workers",
]
