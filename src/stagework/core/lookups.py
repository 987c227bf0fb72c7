"""The keys by which an instance is found: inboxes, records referred to, guards and the subject.

The store keeps them in one index, as (key, rank, instance), and changes it in the instance's own commit.
"""

from hashlib import sha256

from stagework.core.guards import pattern_types
from stagework.core.instance.turn import Turn
from stagework.core.tasks.inboxes import BRANCHES, audience, deadline, open_tasks
from stagework.core.variables import references

UNDATED = 1 << 62  # tasks without a deadline rank after all others, oldest first


def key(purpose: str, name: str, id: str = "") -> str:
    """The index's key for an inbox, an actor or a record. The length keeps a record's type apart from its id."""
    text = f"{purpose}:{len(name)}:{name}:{id}" if id else f"{purpose}:{name}"
    return text if len(text) <= 200 else sha256(text.encode()).hexdigest()  # an index entry has a size limit


def lookups(turn: Turn) -> tuple[tuple[str, int], ...]:
    """Each key under which the instance is found now, with its rank there."""
    state, graph = turn.state, turn.graph
    found: dict[str, int] = {}
    if graph.subject and (subject := state.fields.get(graph.subject)):
        found[key("subject", subject["type"], subject["id"])] = 0
    if graph.references and state.status == "running":
        found |= {key("record", *ref): 0 for ref in references(turn)}
    if state.visit.guards:
        guards = {guard.name: guard for guard in turn.stage.guards}
        for active in state.visit.guards:
            found |= {key("guard", *ref): 0 for ref in active.records}
            found |= {key("guard", kind): 0 for kind in pattern_types(guards[active.name], active)}
    if tasks := open_tasks(turn):
        due = deadline(turn)
        rank = UNDATED + state.visit.entered_at if due is None else due
        for activity, actions in tasks.items():
            found |= {key("inbox", inbox): rank for inbox in audience(turn, activity, actions)}
    if turn.stage.branches and state.status == "running" and not state.rollback and (due := deadline(turn)):
        found[key("inbox", BRANCHES)] = due
    return tuple(sorted(found.items()))
