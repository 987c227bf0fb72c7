"""An approval is for the values that were approved."""

from decimal import Decimal

import pytest

from stagework import (
    SYSTEM,
    Action,
    Activity,
    F,
    Field,
    Forbidden,
    Op,
    Param,
    Refused,
    Requirement,
    Rule,
    Stage,
    Timeout,
    Transition,
    Var,
    Workflow,
)
from stagework.testing import advance
from stagework.verify import verify
from tests.people.office import ANN, DEE, MAX, SUE
from tests.support.refusals import refused

FIELDS = [
    Field("amount", type=Decimal, editable=True),
    Field("iban", type=str, editable=True),
    Field("remark", type=str),
    Field("extra", type=int, input=False),
    Field("checked", type=bool, input=False),
    Field("seen", type="json", input=False),
]
LOOK = Action("look", set={"seen": {"acted": Var.acted, "approvals": Var.approvals}})


def purchase(*timers, paying=None, **approve):
    return Workflow(
        "purchase",
        fields=FIELDS,
        actions=[LOOK],
        stages=[
            Stage("draft", actions=[Action("submit", to="manager")]),
            Stage("manager", actions=[Action("endorse", to="board", exclude=Var.starter)]),
            Stage(
                "board",
                actions=[
                    Action("approve", to="paying", quorum=2, undoable=True, **approve),
                    Action("return", to="draft", undoable=True),
                    Action("again", to="board"),
                ],
                timers=timers,
            ),
            Stage("paying", actions=[Action("pay", to="paid"), Action("return", to="board")], editable=paying),
            Stage("paid"),
        ],
    )


def at_board(make_engine, flow):
    engine = make_engine(flow)
    id = engine.fire(engine.start(flow, {"amount": "10.5"}, actor=ANN), "submit", actor=ANN).id
    engine.fire(id, "endorse", actor=DEE)
    return engine, id


def approved(make_engine, flow):
    engine, id = at_board(make_engine, flow)
    engine.fire(id, "approve", actor=MAX)
    assert engine.fire(id, "approve", actor=SUE).stage == "paying"
    return engine, id


def lists(engine, id, name):
    seen = engine.fire(id, "look").fields["seen"]
    return seen["acted"][name], seen["approvals"][name]


@pytest.mark.parametrize(
    ("changes", "votes"),
    [({"amount": Decimal(900)}, ()), ({"amount": Decimal("10.50")}, ("max",)), ({"checked": True}, ("max",))],
    ids=["covered", "same by its type", "not covered"],
)
def test_a_handlers_change_drops_the_votes_only_if_it_is_to_a_covered_value(make_engine, changes, votes):
    engine, id = at_board(make_engine, purchase(Timeout("reprice", after="1d", run=lambda data: changes)))
    engine.fire(id, "approve", actor=MAX)
    advance(engine, "1d")
    assert engine.explain(id).actions[0].votes == votes
    assert (engine.history(id)[-1].why is None) == bool(votes)
    assert lists(engine, id, "approve") == (["max"], list(votes))


def test_approved_fields_that_hold_a_value_are_closed_until_the_instance_goes_back(make_engine):
    engine, id = approved(make_engine, purchase())
    with refused(Forbidden, "field-approved", field="amount"):
        engine.edit(id, {"amount": 900_000}, actor=ANN)
    assert [one.field.name for one in engine.explain(id, ANN).editable] == ["iban"]
    engine.edit(id, {"iban": "DE1"}, actor=ANN)
    assert lists(engine, id, "approve") == (["max", "sue"], ["max", "sue"])
    engine.edit(id, {"amount": 11}, actor=SYSTEM)
    assert lists(engine, id, "approve") == (["max", "sue"], [])
    engine.fire(id, "return")
    assert (lists(engine, id, "approve"), lists(engine, id, "endorse")) == (([], []), (["dee"], []))
    engine.fire(id, "return")
    assert lists(engine, id, "endorse") == ([], []) and engine.edit(id, {"amount": 12}, actor=ANN)


def test_covers_closes_its_fields_even_if_empty_and_a_stage_can_open_one(make_engine):
    engine, id = approved(make_engine, purchase(covers="iban", paying={"amount": True}))
    with refused(Forbidden, "field-approved", field="iban", action="approve"):
        engine.edit(id, {"iban": "DE1"}, actor=ANN)
    engine.edit(id, {"amount": 11}, actor=ANN)
    assert (lists(engine, id, "approve")[1], lists(engine, id, "endorse")[1]) == (["max", "sue"], [])


@pytest.mark.parametrize(
    "takes",
    [{"accept": "amount"}, {"params": [Param("amount", type=Decimal)], "set": {"amount": Var.params.amount}}],
    ids=["accepted", "set"],
)
def test_the_deciding_voter_cannot_change_what_the_others_voted_for(make_engine, takes):
    engine, id = at_board(make_engine, purchase(**takes))
    engine.fire(id, "approve", {"amount": 10}, actor=MAX)
    raised = engine.fire(id, "approve", {"amount": 900_000}, actor=SUE)
    assert (raised.stage, engine.explain(id).actions[0].votes) == ("board", ("sue",))
    assert engine.fire(raised, "approve", {"amount": 900_000}, actor=MAX).stage == "paying"


def test_a_vote_that_lowers_the_quorum_with_the_amount_approves_alone(engine_of):
    approve = Action("approve", to="paying", accept="amount", quorum="select($fields.amount > 100 => 2, 1)")
    stages = [Stage("board", actions=[approve]), Stage("paying", actions=[LOOK, Action("pay", to="end")]), Stage("end")]
    engine = engine_of(Workflow("flow", fields=FIELDS, stages=stages))
    id = engine.start("flow", {"amount": 500}).id
    engine.fire(id, "approve", actor=MAX)
    assert engine.fire(id, "approve", {"amount": 50}, actor=SUE).stage == "paying"
    assert lists(engine, id, "approve")[1] == ["sue"]


def test_a_dropped_vote_does_not_bar_its_voter_from_casting_it_again(engine_of):
    approve = Action("approve", to="done", by="['max', 'sue']", quorum="all", exclude=Var.acted.approve)
    engine = engine_of(Workflow("flow", fields=FIELDS, stages=[Stage("board", actions=[approve]), Stage("done")]))
    id = engine.start("flow", {"amount": 1}).id
    engine.fire(id, "approve", actor=MAX)
    engine.edit(id, {"amount": 900})
    assert engine.fire(id, "approve", actor=SUE).stage == "board"
    assert engine.fire(id, "approve", actor=MAX).stage == "done"


def add_extra(data, ctx):
    data["amount"] += ctx.params["extra"]


@pytest.mark.parametrize(
    "adds",
    [
        {"ops": [Op.inc("amount", Var.params.extra)]},
        {"run": add_extra},
        {"ops": [Op.set("extra", Var.params.extra), Op.inc("amount", F.extra)], "covers": "amount"},
    ],
    ids=["inc", "handler", "by way of a field that is not covered"],
)
def test_a_deciding_vote_that_adds_to_the_amount_starts_the_count_again(engine_of, adds):
    engine, id = at_board(engine_of, purchase(params=[Param("extra", type=int)], **adds))
    engine.fire(id, "approve", {"extra": 0}, actor=MAX)
    raised = engine.fire(id, "approve", {"extra": 1000}, actor=SUE)
    assert (raised.stage, raised.fields["amount"]) == ("board", "1010.5")
    assert engine.explain(id).actions[0].votes == ("sue",)
    paying = engine.fire(id, "approve", {"extra": 0}, actor=MAX)
    assert (paying.stage, paying.fields["amount"]) == ("paying", "1010.5")
    assert lists(engine, id, "approve")[1] == ["sue", "max"]


def test_a_handler_that_changes_the_amount_commits_its_other_work_only_with_the_approval(make_engine):
    def reprice(data, ctx):
        data["amount"], data["checked"] = Decimal(900), True

    engine, id = at_board(make_engine, purchase(run=reprice))
    engine.fire(id, "approve", actor=MAX)
    assert engine.fire(id, "approve", actor=SUE).fields["checked"] is None
    vote = engine.history(id)[-1]
    assert (vote.cause, vote.changes, vote.why.code) == ("vote", {"amount": "900"}, "vote-amended")
    assert engine.fire(id, "approve", actor=MAX).fields["checked"] is True


def test_a_handler_that_would_change_the_amount_at_every_count_is_refused(engine_of):
    engine, id = at_board(engine_of, purchase(run=lambda data: {"amount": data["amount"] * 2}))
    engine.fire(id, "approve", actor=MAX)
    engine.fire(id, "approve", actor=SUE)
    with refused(Refused, "amended-again", names=["amount"]):
        engine.fire(id, "approve", actor=MAX)
    assert engine.get(id).fields["amount"] == "21.0"


def test_a_change_that_the_action_spells_out_is_what_everyone_voted_for(engine_of):
    engine, id = approved(engine_of, purchase(ops=[Op.inc("amount", 100)]))
    assert (engine.get(id).fields["amount"], lists(engine, id, "approve")[1]) == ("110.5", ["max", "sue"])


def test_votes_that_become_enough_by_a_shorter_list_are_counted_again_too(engine_of):
    approve = Action("approve", to="done", by=F.signers, quorum="all", run=lambda data: {"amount": Decimal(900)})
    fields = [*FIELDS, Field("signers", type=list[str], editable=True)]
    engine = engine_of(Workflow("flow", fields=fields, stages=[Stage("board", actions=[approve]), Stage("done")]))
    id = engine.start("flow", {"amount": 1, "signers": ["max", "sue", "dee"]}).id
    for voter in MAX, SUE:
        engine.fire(id, "approve", actor=voter)
    assert engine.edit(id, {"signers": ["max", "sue"]}).stage == "board"
    assert engine.fire(id, "approve", actor=MAX).stage == "done"


def test_a_vote_that_becomes_enough_does_not_add_its_input_a_second_time(engine_of):
    adding = {"params": [Param("extra", type=int)], "ops": [Op.inc("amount", Var.params.extra)]}
    approve = Action("approve", to="done", by=F.signers, quorum="all", **adding)
    fields = [*FIELDS, Field("signers", type=list[str], editable=True)]
    engine = engine_of(Workflow("flow", fields=fields, stages=[Stage("board", actions=[approve]), Stage("done")]))
    id = engine.start("flow", {"amount": 900, "signers": ["max", "sue"]}).id
    engine.fire(id, "approve", {"extra": 100}, actor=MAX)
    approved = engine.edit(id, {"signers": ["max"]})
    assert (approved.stage, approved.fields["amount"]) == ("done", "1000")


@pytest.mark.parametrize("is_filter", [False, True], ids=["requirement", "filter"])
def test_votes_that_become_enough_wait_while_nobody_could_vote(engine_of, is_filter):
    approve = Action("approve", status="done", quorum="all", filter=F.checked if is_filter else None)
    requirements = [] if is_filter else [Requirement("checked", query=F.checked)]
    work = Activity("vote", by=F.signers, requirements=requirements, actions=[approve])
    stages = [Stage("board", activities=[work], transitions=[Transition("done")]), Stage("done")]
    fields = [Field("checked", type=bool, initial_value=True), Field("signers", type=list[str], editable=True)]
    engine = engine_of(Workflow("flow", fields=fields, stages=stages))
    id = engine.start("flow", {"signers": ["max", "sue"]}).id
    engine.fire(id, "approve", actor=MAX)
    engine.edit(id, {"checked": False}, actor=SYSTEM)
    assert engine.edit(id, {"signers": ["max"]}).stage == "board"
    assert engine.edit(id, {"checked": True}, actor=SYSTEM).stage == "done"


@pytest.mark.parametrize(
    "changing",
    [{"ops": [Op.inc("amount", Var.params.extra)]}, {"run": add_extra, "writes": ["amount"]}],
    ids=["inc", "handler"],
)
def test_a_proof_follows_the_second_count(changing):
    approve = Action("approve", to="paying", quorum=2, params=[Param("extra", type=int, required=True)], **changing)
    rules = [Rule("two", holds="count($approvals.approve) >= 2"), Rule("small", holds=F.amount < 10)]
    stages = [Stage("board", actions=[approve, Action("drop", to="end")]), Stage("paying", rules=rules), Stage("end")]
    result = verify(Workflow("flow", fields=[Field("amount", type=int, required=True)], stages=stages))
    assert (list(result.broken), result.unknown) == (["small"], {})


def test_voters_remarks_drop_no_vote(make_engine):
    engine, id = at_board(make_engine, purchase(accept="remark"))
    engine.fire(id, "approve", {"remark": "Fine"}, actor=MAX)
    assert engine.fire(id, "approve", {"remark": "Good"}, actor=SUE).stage == "paying"
    assert lists(engine, id, "approve")[1] == ["max", "sue"]


def test_entering_the_same_stage_again_is_not_going_back(make_engine):
    engine, id = at_board(make_engine, purchase())
    engine.fire(id, "approve", actor=MAX)
    engine.fire(id, "again")
    assert engine.explain(id).actions[0].votes == () and lists(engine, id, "approve")[0] == ["max"]


def test_an_undo_takes_back_its_stages_decisions_and_brings_back_those_that_a_return_dropped(make_engine):
    engine, id = approved(make_engine, purchase())
    engine.undo(id, actor=SUE)
    assert lists(engine, id, "approve") == ([], [])
    engine.fire(id, "return")
    engine.undo(id)
    assert lists(engine, id, "endorse") == (["dee"], ["dee"])


def test_resetting_an_activity_opens_the_fields_that_it_closed(make_engine):
    check = Activity("check", actions=[Action("sign", status="done", exclude=Var.starter)])
    stage = Stage("open", activities=[check], transitions=[Transition("done", when=F.checked)])
    engine = make_engine(flow := Workflow("flow", fields=FIELDS, stages=[stage, Stage("done")]))
    id = engine.fire(engine.start(flow, {"amount": 1}, actor=ANN), "sign", actor=MAX).id
    with refused(Forbidden, "field-approved"):
        engine.edit(id, {"amount": 2})
    engine.reset_activity(id, "check")
    assert engine.edit(id, {"amount": 2}).fields["amount"] == "2"


def test_a_version_that_begins_to_use_decisions_finds_them_in_the_history(make_engine):
    def version(first, **approve):
        stages = [first, Stage("board", actions=[Action("approve", to="done", **approve)]), Stage("done")]
        return Workflow("flow", fields=FIELDS, stages=stages)

    old = version(Stage("manager", actions=[Action("endorse", to="board")]))
    new = version(
        Stage("first", was="manager", actions=[Action("endorse", to="board", covers="amount")]),
        exclude=[Var.starter, Var.acted.endorse],
    )
    engine = make_engine(old)
    id = engine.fire(engine.start(old, {"amount": 1}, actor=ANN), "endorse", actor=MAX).id
    engine = make_engine(new)
    assert engine.migrate(new).migrated == 1
    assert [engine.explain(id, one).actions[0].allowed for one in (ANN, MAX, SUE)] == [False, False, True]
    assert [one.field.name for one in engine.explain(id).editable] == ["iban"]
    engine.move(id, "first")
    assert engine.edit(id, {"amount": 2})


def board_after_draft(*fields, **approve):
    stages = [
        Stage("draft", actions=[Action("submit", to="board")]),
        Stage("board", actions=[Action("approve", to="paying", quorum=2, exclude=Var.starter, **approve)]),
        Stage("paying", actions=[Action("pay", to="paid")]),
        Stage("paid"),
    ]
    return Workflow("flow", fields=[*FIELDS, *fields], stages=stages)


def test_a_vote_that_was_sent_early_is_for_the_values_of_that_time(make_engine):
    flow = board_after_draft()
    engine = make_engine(flow)
    id = engine.start(flow, {"amount": 900}, actor=ANN).id
    engine.send(id, "approve", actor=MAX)
    engine.edit(id, {"amount": 900_000}, actor=ANN)
    engine.send(id, "approve", actor=SUE)
    assert engine.fire(id, "submit", actor=ANN).stage == "board"
    dropped, vote = engine.history(id)[-2:]
    assert (dropped.cause, dropped.actor.id, dropped.error.why.code) == ("drop", "max", "changed-since-sent")
    assert (vote.cause, vote.actor.id) == ("vote", "sue")


def test_an_early_vote_that_gives_the_value_itself_still_counts(make_engine):
    flow = board_after_draft(accept="amount")
    engine = make_engine(flow)
    id = engine.start(flow, {"amount": 900}, actor=ANN).id
    for voter in MAX, SUE:
        engine.send(id, "approve", {"amount": 500}, actor=voter)
    assert engine.fire(id, "submit", actor=ANN).stage == "paying"


def test_after_a_migration_decisions_cover_what_the_new_version_covers(make_engine):
    old, new = board_after_draft(), board_after_draft(Field("total", type=Decimal, editable=True))
    engine = make_engine(old)
    voting, approved = (engine.start(old, {"amount": 900}, actor=ANN).id for _ in range(2))
    for id, voters in (voting, [MAX]), (approved, [MAX, SUE]):
        engine.fire(id, "submit", actor=ANN)
        for voter in voters:
            engine.fire(id, "approve", actor=voter)
    engine = make_engine(new)
    assert engine.migrate(new, data=lambda fields: {**fields, "total": fields["amount"]}).migrated == 2
    with refused(Forbidden, "field-approved"):
        engine.edit(approved, {"total": 900_000}, actor=ANN)
    assert engine.explain(voting, SUE).actions[0].votes == ("max",)
    engine.edit(voting, {"total": 900_000}, actor=ANN)
    assert engine.fire(voting, "approve", actor=SUE).stage == "board"
