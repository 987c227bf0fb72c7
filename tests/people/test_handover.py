"""Hand-overs, stand-ins and escalation give the right to act, and never let anyone count twice."""

from datetime import timedelta

import pytest

from stagework import Action, Actor, Conflict, F, Field, Forbidden, InvalidInput, Stage, Timeout, Var, Workflow
from stagework.testing import advance
from tests.people.office import ANN, DEE, MAX, OPS, PEOPLE, SUE, TOM, asked
from tests.support.refusals import refused

FIELDS = [Field("approver", type=str, editable=True), Field("approvers", type=list[str], editable=True)]
ESCALATE = Timeout("escalate", after="2d", assign=Var.assignee.manager)
NAMINGS = pytest.mark.parametrize(
    "naming",
    [
        {"by": F.approver, "exclude": Var.starter},
        {"filter": (Var.actor.id == F.approver) & (Var.actor.id != Var.starter.id)},
    ],
    ids=["by", "filter"],
)


def single(*timers, **approve):
    stage = Stage("open", actions=[Action("approve", to="done", **approve)], timers=timers)
    return Workflow("flow", fields=FIELDS, stages=[stage, Stage("done")])


def started(make_engine, flow, people=PEOPLE, **data):
    engine = make_engine(flow, people=people)
    return engine, engine.start(flow, data or {"approver": "max"}, actor=ANN).id


@NAMINGS
def test_a_hand_over_gives_the_right_and_the_giver_can_take_it_back(make_engine, naming):
    engine, id = started(make_engine, single(**naming))
    engine.assign(id, "sue", actor=MAX)
    assert asked(engine) == ["sue"]
    with refused(Forbidden, "task-held", holder="sue"):
        engine.fire(id, "approve", actor=MAX)
    engine.assign(id, "tom", actor=SUE)
    with pytest.raises(Conflict):
        engine.claim(id, actor=DEE)
    engine.claim(id, actor=SUE)
    assert asked(engine) == ["sue"]
    engine.release(id, actor=MAX)
    assert asked(engine) == ["max"] and not engine.explain(id, SUE).actions[0].allowed
    engine.assign(id, "sue", actor=OPS)
    engine.fire(id, "approve", actor=SUE)
    assert (engine.history(id)[-1].actor.id, engine.history(id)[-1].handed_over_from) == ("sue", "max")


@NAMINGS
def test_nobody_takes_a_right_or_gives_it_to_someone_who_could_not_act(make_engine, naming):
    engine, id = started(make_engine, single(**naming))
    for to, giver in ("ann", MAX), ("ann", None), ("sue", ANN), ("sue", SUE):
        with pytest.raises(Forbidden):
            engine.assign(id, to, actor=giver)
    engine.delegate("max", to="ann")
    with pytest.raises(Forbidden):
        engine.fire(id, "approve", actor=ANN)
    assert asked(engine) == ["max"]


@NAMINGS
def test_a_stand_in_acts_on_behalf_for_their_period_and_cannot_pass_that_on(make_engine, clock, naming):
    engine, id = started(make_engine, single(**naming))
    day = timedelta(days=1)
    engine.delegate(MAX, to=SUE, since=clock.now() + day, until=clock.now() + 2 * day, actor=MAX)
    engine.delegate("sue", to="tom")
    assert asked(engine) == ["max"] and engine.stand_in("max").to == "sue"
    clock.jump(day)
    assert asked(engine) == ["max", "sue"]
    engine.claim(id, actor=SUE)
    clock.jump(day)
    assert asked(engine) == ["max"] and engine.stand_in("max") is None
    engine.delegate("max", to="tom")
    engine.fire(id, "approve", actor=TOM)
    assert (engine.history(id)[-1].actor.id, engine.history(id)[-1].on_behalf_of) == ("tom", "max")
    engine.delegate("max", to=None)
    assert engine.stand_in("max") is None


def test_only_the_user_or_an_operator_names_a_stand_in(make_engine, clock):
    engine, _ = started(make_engine, single(by=F.approver))
    with refused(Forbidden, "not-own-stand-in"):
        engine.delegate("max", to="sue", actor=SUE)
    for wrong in {"to": "max"}, {"to": "sue", "until": clock.now()}, {"to": "sue", "since": "tomorrow"}:
        with pytest.raises(InvalidInput):
            engine.delegate("max", **wrong)
    assert engine.delegate("max", to="sue", actor=OPS).to == "sue"


def test_nobody_counts_twice_in_a_quorum(make_engine):
    engine, id = started(make_engine, single(by=F.approvers, quorum="all"), approvers=["max", "sue", "dee"])
    with refused(Forbidden, "counts-twice", person="sue"):
        engine.assign(id, "sue", actor=MAX)
    for absent, stand_in in ("max", "tom"), ("sue", "tom"), ("dee", "max"):
        engine.delegate(absent, to=stand_in)
    for actor in TOM, TOM, MAX, MAX:
        engine.fire(id, "approve", actor=actor)
    assert engine.explain(id).actions[0].votes == ("max",)
    engine.assign(id, "tom", actor=DEE)
    engine.fire(id, "approve", actor=TOM)
    assert engine.explain(id).actions[0].votes == ("max", "tom") and asked(engine) == ["sue"]
    assert engine.fire(id, "approve", actor=SUE).stage == "done"


def test_exclude_binds_a_stand_in_and_the_person_they_stood_in_for(make_engine):
    second = Action(
        "approve", to="done", roles="board", exclude=Var.acted.endorse, set={"approvers": Var.acted.endorse}
    )
    stages = [
        Stage("first", actions=[Action("endorse", to="second", by=F.approver)]),
        Stage("second", actions=[second]),
    ]
    engine, id = started(make_engine, Workflow("flow", fields=FIELDS, stages=[*stages, Stage("done")]))
    engine.delegate("max", to="sue")
    engine.fire(id, "endorse", actor=SUE)
    assert asked(engine) == ["tom", "dee"]
    assert engine.fire(id, "approve", actor=TOM).fields["approvers"] == ["sue"]  # one decision is one person


@NAMINGS
def test_escalation_takes_a_claimed_task_at_its_deadline_with_no_worker_about(make_engine, clock, naming):
    engine, id = started(make_engine, single(ESCALATE, **naming))
    due = clock.now() + timedelta(days=2)
    claimed = engine.claim(id, actor=MAX)
    assert engine.inbox(MAX)[0].due_at == engine.explain(id).deadline == due
    clock.jump("3d")
    with refused(Forbidden, "task-held", holder="dee"):
        engine.fire(id, "approve", actor=MAX)
    event = engine.history(id)[-1]
    assert (event.cause, event.at, event.visit) == ("escalate", due, claimed.visit)
    assert asked(engine) == ["dee"] and advance(engine, "30d") == 0
    assert engine.fire(id, "approve", actor=DEE).stage == "done"


def test_escalation_moves_the_part_of_whoever_a_vote_is_waiting_for(make_engine):
    flow = single(ESCALATE, by=F.approvers, quorum="all")
    engine, id = started(make_engine, flow, approvers=["max", "sue", "tom"])
    engine.fire(id, "approve", actor=MAX)
    advance(engine, "2d")
    assert asked(engine) == ["tom", "dee"]  # both have the same manager, who cannot vote twice
    assert engine.history(id)[-1].why.code == "not-escalated"
    engine.fire(id, "approve", actor=DEE)
    assert engine.fire(id, "approve", actor=TOM).stage == "done"


def test_a_task_stays_where_it_is_if_there_is_nobody_to_escalate_to(make_engine):
    engine, id = started(make_engine, single(ESCALATE, by=F.approver), approver="dee")
    advance(engine, "2d")
    assert asked(engine) == ["dee"] and engine.history(id)[-1].why.code == "not-escalated"


def test_escalation_to_someone_whose_roles_are_not_known_locks_nobody_out(make_engine):
    flow = single(Timeout("escalate", after="1d", assign="'dee'"), by=F.approver, roles="board")
    engine, id = started(make_engine, flow, people=None)
    advance(engine, "1d")
    assert asked(engine) == ["max", "dee"] and not engine.explain(id, Actor("dee")).actions[0].allowed


def test_a_directory_that_is_away_delays_an_escalation_and_not_an_expiry(make_engine, clock):
    flow = single(ESCALATE, Timeout("lapse", after="3d", to="done"), by=F.approver)
    engine, id = started(make_engine, flow, people=None)
    clock.jump("2d")
    assert engine.refresh(id).incident.code == "records-unavailable"
    clock.jump("1d")
    assert engine.refresh(id).stage == "done"


@NAMINGS
def test_a_hold_ends_when_the_task_comes_to_name_someone_else(make_engine, naming):
    engine, id = started(make_engine, single(**naming))
    engine.assign(id, "sue", actor=MAX)
    engine.edit(id, {"approver": "tom"})
    assert asked(engine) == ["tom"] and engine.history(id)[-1].why.code == "hold-lapsed"


def test_a_claim_is_for_someone_who_could_do_the_first_action(make_engine):
    actions = [Action("approve", to="done", exclude=Var.starter), Action("reject", to="done")]
    engine = make_engine(flow := Workflow("flow", stages=[Stage("a", roles="board", actions=actions), Stage("done")]))
    id = engine.start(flow, actor=MAX).id
    with refused(Forbidden, "excluded"):
        engine.claim(id, actor=MAX)
    assert engine.explain(engine.claim(id, actor=SUE)).tasks[0].holder == "sue"


def test_an_operator_hands_over_the_parts_of_voters_who_have_left(make_engine):
    flow = single(by=F.approvers, quorum="all", exclude=Var.starter)
    engine, id = started(make_engine, flow, approvers=["max", "sue", "tom"])
    assert not engine.explain(id, OPS).tasks[0].assignable
    eve = Actor("eve")
    engine = make_engine(flow, people=[ANN, MAX, DEE, OPS, eve])
    assert engine.explain(id, OPS).tasks[0].assignable
    with refused(Forbidden, "excluded"):
        engine.assign(id, "ann", actor=OPS)
    with refused(Forbidden, "not-asked"):
        engine.assign(id, "dee", actor=DEE)
    engine.assign(id, "dee", actor=OPS)
    assert engine.fire(id, "approve", actor=MAX).incident.code == "nobody-can-act"
    for twice in "max", "dee":
        with refused(Forbidden, "counts-twice"):
            engine.assign(id, twice, actor=OPS)
    assert engine.assign(id, "eve", actor=OPS).incident is None
    parts = engine.explain(id).tasks[0].parts
    assert [(part.person, part.holder) for part in parts] == [("max", "max"), ("sue", "dee"), ("tom", "eve")]
    assert engine.fire(id, "approve", actor=DEE).stage == "open"
    assert engine.fire(id, "approve", actor=eve).stage == "done"


def hand_overs(engine, id):
    """What the history says of each: its cause, its actor, for whom they stood in, who had it, and who has it now."""
    events = [event for event in engine.history(id) if "holder" in event.input]
    return [(e.cause, e.actor and e.actor.id, e.on_behalf_of, e.handed_over_from, e.input["holder"]) for e in events]


@pytest.mark.parametrize("vote", [{"quorum": "all"}, {"in_order": True}], ids=["together", "in order"])
def test_a_part_goes_back_when_its_receiver_comes_to_have_their_own(make_engine, vote):
    engine, id = started(make_engine, single(by=F.approvers, **vote), approvers=["max", "tom"])
    engine.assign(id, "sue", actor=MAX)
    engine.edit(id, {"approvers": ["max", "sue"]}, actor=ANN)
    assert hand_overs(engine, id)[-1] == ("release", None, None, None, "max") and "max" in asked(engine)
    engine.fire(id, "approve", actor=MAX)
    assert engine.fire(id, "approve", actor=SUE).stage == "done"


def test_whoever_holds_a_later_part_does_not_use_up_their_vote_as_a_stand_in(make_engine):
    engine, id = started(make_engine, single(by=F.approvers, in_order=True), approvers=["max", "tom"])
    engine.assign(id, "sue", actor=TOM)
    engine.delegate("max", to="sue")
    assert asked(engine) == ["max"]
    with pytest.raises(Forbidden):
        engine.fire(id, "approve", actor=SUE)
    engine.fire(id, "approve", actor=MAX)
    assert engine.fire(id, "approve", actor=SUE).stage == "done"


def test_the_history_says_for_whom_and_from_whom_a_task_changed_hands(make_engine):
    engine, id = started(make_engine, single(by=F.approver))
    engine.delegate("max", to="sue")
    engine.claim(id, actor=SUE)
    engine.assign(id, "tom", actor=SUE)
    engine.assign(id, "dee", actor=OPS)
    engine.release(id, actor=DEE)
    engine.assign(id, "tom", actor=MAX)
    engine.claim(id, actor=MAX)
    assert hand_overs(engine, id) == [
        ("claim", "sue", "max", None, "max"),
        ("assign", "sue", "max", None, "tom"),
        ("assign", "ops", None, "tom", "dee"),
        ("release", "dee", None, None, None),
        ("assign", "max", None, None, "tom"),
        ("claim", "max", None, "tom", "max"),
    ]


def test_the_history_says_whose_part_of_a_vote_changed_hands(make_engine):
    engine, id = started(make_engine, single(ESCALATE, by=F.approvers, quorum="all"), approvers=["ann", "sue"])
    advance(engine, "2d")
    engine.release(id)
    assert hand_overs(engine, id) == [
        ("escalate", None, None, "ann", "max"),
        ("escalate", None, None, "sue", "dee"),
        ("release", None, None, None, "ann"),
        ("release", None, None, None, "sue"),
    ]


def test_a_stand_in_releases_what_they_claimed_or_assigned(make_engine):
    engine, id = started(make_engine, single(by=F.approvers), approvers=["max", "dee"])
    engine.delegate("max", to="sue")
    for _ in range(2):
        engine.claim(id, actor=SUE)
    with refused(Forbidden, "not-holder"):
        engine.release(id, actor=TOM)
    engine.release(id, actor=SUE)
    engine.assign(id, "tom", actor=SUE)
    engine.release(id, actor=SUE)
    assert asked(engine) == ["max", "sue", "dee"]
    assert hand_overs(engine, id) == [
        ("claim", "sue", "max", None, "max"),
        ("release", "sue", "max", None, None),
        ("assign", "sue", "max", None, "tom"),
        ("release", "sue", "max", None, None),
    ]


BOARD, FOR_MAX = [{"type": "role", "role": "board"}], [{"type": "user", "id": "max"}]
BY_OWNERS = Action("approve", to="done", by=F.owners)
IF_ASSIGNED = Action("approve", to="done", filter=Var.assigned)


def owned(engine_of, owners, *actions, roles=None):
    fields = [Field("owners", type="assignees", initial_value=owners, editable=True, roles=roles)]
    flow = Workflow("flow", stages=[Stage("open", fields=fields, actions=actions), Stage("done")])
    engine = engine_of(flow, people=PEOPLE)
    return engine, engine.start(flow, actor=ANN).id


@pytest.mark.parametrize(
    ("owners", "actions"),
    [
        (BOARD, [BY_OWNERS]),
        (BOARD, [IF_ASSIGNED]),
        (FOR_MAX, [IF_ASSIGNED]),
        (FOR_MAX, [Action("note"), IF_ASSIGNED]),
        (FOR_MAX, [Action("approve", to="done", filter=Var.actor.id == Var.assignee.id)]),
    ],
)
def test_nobody_makes_a_task_theirs_that_is_assigned_to_others(engine_of, owners, actions):
    engine, id = owned(engine_of, owners, *actions)
    with pytest.raises(Forbidden):
        engine.claim(id, actor=ANN)
    with refused(Forbidden, "not-asked"):
        engine.assign(id, "ann", actor=ANN)
    engine.assign(id, "sue", actor=MAX)
    with refused(Forbidden, "not-asked"):
        engine.assign(id, "ann", actor=ANN)
    engine.assign(id, "tom", actor=MAX)
    assert engine.fire(id, "approve", actor=TOM).stage == "done"


def test_an_unassigned_task_is_taken_only_by_someone_who_could_be_named(engine_of):
    engine, id = owned(engine_of, [], IF_ASSIGNED, roles=["board"])
    with refused(Forbidden, "not-asked"):
        engine.claim(id, actor=ANN)
    engine.claim(id, actor=SUE)
    assert engine.fire(id, "approve", actor=SUE).stage == "done"


def test_a_claim_neither_gives_nor_holds_an_action_that_is_for_a_role_in_a_field(engine_of):
    engine, id = owned(engine_of, BOARD, Action("note", by=Var.starter), BY_OWNERS)
    engine.claim(id, actor=ANN)
    with refused(Forbidden, "not-asked"):
        engine.fire(id, "approve", actor=ANN)
    assert engine.fire(id, "approve", actor=SUE).stage == "done"


@pytest.mark.parametrize("approve", [BY_OWNERS, IF_ASSIGNED], ids=["by", "filter"])
@pytest.mark.parametrize("owners", [BOARD, FOR_MAX], ids=["role", "user"])
def test_a_hold_ends_when_the_task_is_put_to_another_role(engine_of, approve, owners):
    engine, id = owned(engine_of, owners, approve)
    engine.assign(id, "sue", actor=MAX)
    engine.edit(id, {"owners": [*owners, {"type": "role", "role": "legal"}]})
    assert asked(engine) == ["sue"]
    engine.edit(id, {"owners": [{"type": "role", "role": "operator"}]})
    assert asked(engine) == ["ops"] and engine.history(id)[-1].why.code == "hold-lapsed"
    with pytest.raises(Forbidden):
        engine.fire(id, "approve", actor=SUE)
