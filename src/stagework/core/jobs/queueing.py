"""Queueing a job, and slowing the loops that would otherwise queue them for ever."""

from typing import Literal

from msgspec import json

from stagework.core import reasons
from stagework.core.instance.actor import with_tenant
from stagework.core.instance.state import Job, State, Values
from stagework.core.instance.turn import Turn
from stagework.core.jobs.compensations import add_record
from stagework.values.durations import SECOND

FREE_ROUNDS = 100
# Pending effects are in their instance's row, which every call on it reads and writes.
MAX_EFFECTS, MAX_EFFECT_MEGABYTES = 250, 4


def queue(
    turn: Turn,
    kind: Literal["stage", "timeout", "every", "effect", "compensate"],
    name: str,
    place: str,
    input: Values | None = None,
    undoes: int = 0,
) -> None:
    state = turn.state
    if kind == "effect" and state.jobs:
        _require_room(state, name, input)
    state.jobs_queued += 1
    due_at = turn.now if turn.now < turn.until else turn.until
    if kind == "stage" and state.error_exits and (error_exits := state.error_exits.get(name)):
        due_at += min(SECOND << min(error_exits - 1, 9), 300 * SECOND)
    elif state.rounds:
        due_at += pause(turn)
    job = Job(
        state.jobs_queued,
        name,
        place,
        due_at,
        kind,
        input=input or {},
        visit=state.visit.number if kind == "effect" else 0,
        actor=with_tenant(turn.actor) if turn.actor else None,
        trace=turn.trace,
        undoes=undoes,
    )
    state.jobs = (*state.jobs, job)
    if place in turn.graph.compensated:
        add_record(turn, job)


def _require_room(state: State, effect: str, input: Values | None) -> None:
    inputs = [input, *(job.input for job in state.jobs if job.kind == "effect")]
    if len(inputs) > MAX_EFFECTS or len(json.encode(inputs)) > MAX_EFFECT_MEGABYTES << 20:
        raise reasons.TOO_MANY_EFFECTS(limit=MAX_EFFECTS, megabytes=MAX_EFFECT_MEGABYTES, effect=effect)


def pause(turn: Turn) -> int:
    """The wait for having just gone round a loop. Work that follows the loop is not slowed."""
    rounds, before = 0, turn.before.rounds
    for loop, count in turn.state.rounds.items():
        if count > rounds and count != before.get(loop):
            rounds = count
    if rounds < FREE_ROUNDS:
        return 0
    return min(SECOND << min(rounds // FREE_ROUNDS - 1, 6), 60 * SECOND)


def count_round(state: State, target: str) -> None:
    # Names cannot rise all the way round a loop. So counting the moves to a name that sorts no later counts the rounds
    # of every loop, with no analysis of the graph.
    if target <= state.stage:
        state.rounds = {**state.rounds, target: state.rounds.get(target, 0) + 1}


def count_rerun(state: State, place: str) -> None:
    """A handler that is due again the moment that it ends is a loop too."""
    state.rounds = {**state.rounds, place: state.rounds.get(place, 0) + 1}


def end_loop(state: State) -> None:
    """A caller acted or time passed, so whatever follows is not running away."""
    if state.rounds or state.error_exits:
        state.rounds, state.error_exits = {}, {}
