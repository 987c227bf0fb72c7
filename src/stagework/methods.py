"""The calls that become an engine's methods.

The methods are made at run time, where an editor cannot follow. The classes here are empty, and methods.pyi declares
each method on them.
"""

from typing import Generic

from stagework.engine.calls import (
    acting,
    checking,
    deleting,
    documents,
    exporting,
    migrating,
    monitoring,
    people,
    reading,
    repairing,
    repairing_many,
    scanning,
    starting,
    upgrading,
)
from stagework.engine.views import Data
from stagework.worker import due

CALLS = {
    "start": starting.start,
    "start_many": starting.start_many,
    "fire": acting.fire,
    "fire_many": acting.fire_many,
    "send": acting.send,
    "edit": acting.edit,
    "complete_effect": acting.complete_effect,
    "refresh": acting.refresh,
    "get": reading.get,
    "find": reading.find,
    "list": reading.list_instances,
    "counts": reading.counts,
    "stats": reading.stats,
    "history": reading.history,
    "state_at": reading.state_at,
    "graph": reading.graph,
    "took_part": reading.took_part,
    "explain": people.explain,
    "inbox": people.inbox,
    "claim": people.claim,
    "release": people.release,
    "assign": people.assign,
    "check_write": documents.check_write,
    "document_changed": documents.document_changed,
    "undo": repairing.undo,
    "abort": repairing.abort,
    "move": repairing.move,
    "retry": repairing.retry,
    "reset_activity": repairing.reset_activity,
    "undo_many": repairing_many.undo_many,
    "abort_many": repairing_many.abort_many,
    "move_many": repairing_many.move_many,
    "retry_many": repairing_many.retry_many,
    "reset_activity_many": repairing_many.reset_activity_many,
    "retry_incidents": repairing_many.retry_incidents,
    "incidents": monitoring.incidents,
    "status": monitoring.status,
    "stored_workflows": scanning.stored_workflows,
    "check": checking.check,
    "migrate": migrating.migrate,
    "prune": deleting.prune,
    "erase": deleting.erase,
    "export": exporting.export,
    "upgrade": upgrading.upgrade,
    "next_due": due.next_due,
    "run_due": due.run_due,
}


class Calls: ...


class AsyncCalls: ...


class BoundCalls(Generic[Data]): ...


class AsyncBoundCalls(Generic[Data]): ...
