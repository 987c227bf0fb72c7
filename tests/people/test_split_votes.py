"""A vote in which all have voted and no action has its quorum is in no inbox, so it must be an incident."""

import pytest

from stagework import SYSTEM, Action, F, Field, Stage, Timeout, Var, Workflow
from tests.people.office import ANN, DEE, MAX, PEOPLE, SUE, TOM, asked


def split(engine_of, *more, votes=((MAX, "approve"), (SUE, "reject")), **vote):
    actions = [Action("approve", to="approved", **vote), Action("reject", to="rejected", **vote), *more]
    stage = Stage("open", actions=actions, timers=[Timeout("lapse", after="2d", to="rejected")])
    flow = Workflow(
        "flow", fields=[Field("voters", type=list[str])], stages=[stage, Stage("approved"), Stage("rejected")]
    )
    engine = engine_of(flow, people=PEOPLE)
    id = engine.start(flow, {"voters": ["max", "sue"]}, actor=ANN).id
    for voter, action in votes:
        assert engine.get(id).incident is None
        engine.fire(id, action, actor=voter)
    return engine, id


@pytest.mark.parametrize(
    "vote",
    [
        {"by": F.voters, "quorum": "all"},
        {"by": F.voters, "in_order": True},
        {
            "roles": "board",
            "quorum": 3,
            "votes": [(MAX, "approve"), (SUE, "reject"), (TOM, "approve"), (DEE, "reject")],
        },
    ],
    ids=["together", "in order", "a role"],
)
def test_a_split_vote_is_an_incident_and_its_deadline_still_holds(engine_of, clock, vote):
    engine, id = split(engine_of, **vote)
    assert asked(engine) == [] and engine.get(id).incident.code == "nobody-can-act"
    clock.jump("2d")
    engine.run_due()
    assert (engine.get(id).stage, engine.get(id).incident) == ("rejected", None)


def test_a_voter_ends_it_by_changing_their_vote(engine_of):
    engine, id = split(engine_of, by=F.voters, quorum="all")
    assert engine.fire(id, "approve", actor=SUE).stage == "approved"


def test_another_voter_in_a_chain_ends_it(engine_of):
    engine, id = split(engine_of, by=F.voters, in_order=True, quorum=2)
    assert engine.edit(id, {"voters": ["max", "sue", "tom"]}, actor=SYSTEM).incident is None
    assert engine.fire(id, "reject", actor=TOM).stage == "rejected"


def test_it_is_no_incident_while_someone_else_can_decide(engine_of):
    engine, id = split(engine_of, Action("withdraw", to="rejected", by=Var.starter), by=F.voters, quorum="all")
    assert asked(engine) == ["ann"] and engine.get(id).incident is None
