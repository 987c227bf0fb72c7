"""The decisions that brought a case to where it is, and that still stand."""

from stagework.core import reasons
from stagework.core.instance.history import Cause
from stagework.definition.graph import Graph
from stagework.engine.views import Event
from stagework.web.console.wording import find_action


def standing_decisions(graph: Graph, stage: str, events: list[Event]) -> list[tuple[str, Event]]:
    """The decisions that still stand, each with its stage, oldest first.

    `events` are newest first, and `stage` is where they left the case. The votes of the present visit are left out,
    since its explanation has them.
    """
    stage = next((event.from_stage for event in reversed(events) if event.from_stage), stage)
    visits: dict[str, dict[tuple[str | None, str], Event]] = {stage: {}}  # in the order of the case's path
    for event in reversed(events):
        decisions = visits[stage]
        if event.why and event.why.code == reasons.VOTES_DROPPED.code:
            decisions = visits[stage] = {key: one for key, one in decisions.items() if one.cause != Cause.VOTE}
        if event.cause in (Cause.ACTION, Cause.VOTE) and event.actor:
            action = find_action(graph, stage, event.activity, event.name)
            if action and (action.is_approval or action.roles) and (action.routes or action.activity or action.quorum):
                decisions[event.activity, event.actor.id] = event
        if event.to_stage:
            stage = event.to_stage
            while stage in visits:  # going back drops what was decided there and since
                visits.popitem()
            visits[stage] = {}
    return [
        (name, event)
        for name, decisions in visits.items()
        for event in decisions.values()
        if name != stage or event.cause != Cause.VOTE
    ]
