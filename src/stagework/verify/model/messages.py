"""Actions that are sent before their stage offers them.

Such a message is delivered as the stage is entered, before anything can take the instance on. Otherwise it does what
the same action would do a moment later. So one is tried only for a stage that a step passes through, and is sent just
before that step.
"""

from typing import NamedTuple

from stagework.core import commands
from stagework.core.instance.actor import with_attributes
from stagework.core.instance.history import Cause
from stagework.core.instance.state import Message, State, UniqueValue, UnmatchedMessage
from stagework.definition.graph import ActionNode, StageNode, TimeoutNode
from stagework.verify.conditions.paths import Abandoned
from stagework.verify.model.model import Model
from stagework.verify.model.offers import KEY, Offer, Offers
from stagework.verify.model.renaming import ROOT
from stagework.verify.model.run import Run
from stagework.verify.model.situations import Situation
from stagework.verify.model.symbolic_graphs import NEVER

MOST_MESSAGES, MOST_EARLY_VOTES = 2, 4
EARLY = "a message that was sent early may have been dropped"


class Early(NamedTuple):
    member: str
    stage: str
    activity: str | None
    action: str


def passed_by(run: Run, offers: Offers) -> list[Early]:
    """The actions that this step gave nobody the time for."""
    found = []
    for id, state in run.family.members.items():
        if id != ROOT and id not in run.source.family.members:
            continue  # nothing can be sent to a child before it exists
        events = [event for member, event in run.events if member == id]
        entered = {event.to_stage for event in events if event.to_stage}
        left = {event.from_stage for event in events if event.from_stage and event.cause != Cause.ACTION}
        if (before := run.source.family.members.get(id)) and before.rollback:  # which kept its messages waiting
            entered.add(before.stage)
        if _may_be_too_late(run, state, offers.clock.timeouts(state)):
            left.add(state.stage)
        for name in sorted(left):
            actions = (one for one in run.graph(id).stages[name].all_actions() if not one.when)
            waiting = (one for one in actions if name in entered or _may_wait(run, id, name, one))
            found += [Early(id, name, one.activity, one.name) for one in waiting]
    return found


def _may_be_too_late(run: Run, state: State, timeouts: list[TimeoutNode]) -> bool:
    """Whether to act a moment after this step may differ from having sent the action before it."""
    if state.link:  # its parent has seen the stage by then, and may have ended it
        return True
    if any(_may_be_overdue(timer) or (timer.of_workflow and run.has_waited) for timer in timeouts):
        return True
    # Once this stage is reached, it takes at once what is meant for an action of the same name in a later one.
    graph = run.graph(state.id)
    names = {action.name for action in graph.stages[state.stage].all_actions()}
    later = (graph.stages[name] for name in run.model.usage.ahead(graph.name, state.stage) - {state.stage})
    return any(_may_be_passed(one) and any(action.name in names for action in one.all_actions()) for one in later)


def _may_be_overdue(timer: TimeoutNode) -> bool:
    return bool(timer.field or timer.count or not timer.after or timer.after.amount <= 0)


def _may_be_passed(stage: StageNode) -> bool:
    timeouts = (timer for timer in stage.timers if isinstance(timer, TimeoutNode) and timer.edge)
    return bool(stage.transitions or stage.branches) or any(map(_may_be_overdue, timeouts))


def _may_wait(run: Run, id: str, stage: str, action: ActionNode) -> bool:
    """Whether its stage can keep it waiting, until the very change that lets a transition go."""
    return bool(
        action.filter or (action.activity and run.graph(id).stages[stage].activities[action.activity].requirements)
    )


def lack_votes(messages: tuple[Early, ...], source: Situation, model: Model) -> bool:
    """Whether these are all votes for one action, and its quorum makes it worth trying one more."""
    first, state = messages[0], source.family.members.get(messages[0].member)
    graph = model.graphs[state.version] if state else model.root
    quorum = graph.action(first.stage, first.activity, first.action).quorum
    needed = quorum.needed if quorum and isinstance(quorum.needed, int) else 0
    return len(set(messages)) == 1 and len(messages) < needed <= MOST_EARLY_VOTES


def after_messages(messages: tuple[Early, ...], offers: Offers, offer: Offer, run: Run) -> None:
    """Send the messages and take the step. Only the ways in which it delivers them all are kept."""
    run.path.closes_eagerly = True
    for message in messages:
        _send(message, offers, run)
    offer(run)
    members = run.family.members
    if any(event.cause == Cause.DROP for _, event in run.events) or any(state.messages for state in members.values()):
        if not run.path.broken:
            raise Abandoned
        run.is_pointless = True
    run.path.explorer.assume_that(
        f"At most {MOST_MESSAGES} messages that were sent early are delivered in one step, "
        f"or the votes of one quorum of up to {MOST_EARLY_VOTES}."
    )


def _send(message: Early, offers: Offers, run: Run) -> None:
    id, state = message.member, run.family.members.get(message.member)
    graph = run.graph(id) if state else run.model.root
    action = graph.action(message.stage, message.activity, message.action)
    actor = offers.callers.performer(run.path, graph, None, message.stage, action)
    run.allows_stand_ins |= offers.callers.is_noted(graph, message.stage, action)
    params = offers.params(run, graph, action)
    if action.covers:
        run.path.doubts.append(EARLY)
    call = run.record("send", id, action.name, *filter(None, [params]), activity=action.activity, actor=actor)
    if state is None:
        key = UniqueValue(graph.name, None, "", KEY)
        kept = UnmatchedMessage(Message(action.name, action.activity, params, with_attributes(actor)), NEVER)
        run.family.unmatched[key] = (*run.family.unmatched.get(key, ()), kept)
        run.calls.append(call)
        return
    run.apply_for(commands.Send(action.name, action.activity, params, instance=id, actor=actor), call)
    if len(run.family[id].messages) != len(state.messages) + 1:
        raise Abandoned
