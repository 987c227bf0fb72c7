"""Whose task it is: `by`, the starter, chains, quorums from data, and the tasks that nobody can do."""

import pytest

from stagework import (
    SYSTEM,
    Action,
    Activity,
    Actor,
    DefinitionError,
    Engine,
    F,
    Field,
    Forbidden,
    InvalidInput,
    Param,
    Route,
    Spawn,
    Stage,
    Timeout,
    Transition,
    Var,
    Workflow,
)
from tests.people.office import ANN, DEE, MAX, OPS, PEOPLE, SUE, TOM, asked
from tests.support.refusals import refused

FIELDS = [Field("amount", type=int, editable=True), Field("approvers", type=list[str], editable=True)]


def single(*actions, **stage):
    return Workflow("flow", fields=FIELDS, stages=[Stage("open", actions=actions, **stage), Stage("done")])


def chain(**options):
    approve = Action("approve", to="done", exclude=Var.starter, **options)
    return single(approve, Action("reject", to="done"), by=F.approvers)


def test_by_gates_and_fills_inboxes_and_an_actions_own_wins(make_engine):
    flow = single(Action("approve", to="done"), Action("withdraw", to="done", by=Var.starter), by=Var.starter.manager)
    engine = make_engine(flow, people=PEOPLE)
    id = engine.start(flow, actor=ANN).id
    assert [engine.inbox(one)[0].actions for one in (ANN, MAX)] == [("withdraw",), ("approve",)]
    assert asked(engine) == ["ann", "max"] and engine.explain(id).tasks[0].users == ("max", "ann")
    with refused(Forbidden, "not-asked", people=["max"]):
        engine.fire(id, "approve", actor=ANN)
    with refused(Forbidden, "actor-needed"):
        engine.fire(id, "approve")
    engine.claim(id, actor=MAX)
    assert engine.explain(id, ANN).actions[1].allowed  # a claim keeps nobody from what is theirs alone
    assert engine.fire(id, "approve", actor=MAX).stage == "done"


@pytest.mark.all_variants
def test_the_directory_may_block_or_be_awaited_and_a_manager_is_read_when_the_task_opens(make_engine):
    people = {one.id: one for one in PEOPLE}

    class Staff:
        async def get(self, id):
            return people.get(id)

        def with_role(self, role, tenant):
            return [one for one in people.values() if role in one.roles]

        def search(self, text, tenant):
            return []

    flow = single(Action("approve", to="done"), by=Var.starter.manager.manager)
    engine = make_engine(flow, people=Staff())
    first = engine.start(flow, actor=Actor("ann"))
    people["max"] = Actor("max", manager="sue")
    second = engine.start(flow, actor=Actor("ann"))
    assert [engine.explain(one).tasks[0].users for one in (first, second)] == [("dee",), ("sue",)]
    engine.fire(first, "approve", actor=DEE)
    assert engine.history(first)[-1].actor.name is None


def test_a_child_has_its_roots_starter(make_engine):
    child = Workflow("child", stages=[Stage("open", actions=[Action("ok", to="done", by=Var.starter)]), Stage("done")])
    fan = Activity("fan", actions=[Action("fan", status="done", spawn=Spawn(child, for_each=["x"]))])
    parent = Workflow("parent", stages=[Stage("a", activities=[fan], transitions=[Transition("b")]), Stage("b")])
    engine = make_engine(parent)
    engine.fire(engine.start(parent, actor=ANN), "fan", actor=MAX)
    assert asked(engine) == ["ann"]


def test_a_filter_with_alternatives_names_them_all(make_engine):
    either = (Var.actor.id == F.approvers[0]) | (Var.actor.id == Var.starter.id)
    engine = make_engine(flow := single(Action("approve", to="done", filter=either)))
    [task] = engine.explain(engine.start(flow, {"approvers": ["sue"]}, actor=ANN)).tasks
    assert (task.users, task.anyone) == (("sue", "ann"), False)


def test_a_chain_asks_one_after_another_and_passes_over_the_excluded(make_engine):
    engine = make_engine(flow := chain(in_order=True), people=PEOPLE)
    id = engine.start(flow, {"approvers": ["sue", "max", "tom"]}, actor=MAX).id
    assert asked(engine) == ["sue"] and engine.explain(id, SUE).actions[0].quorum == 2
    for action in "approve", "reject":
        with refused(Forbidden, "out-of-turn", people=["sue"]):
            engine.fire(id, action, actor=TOM)
    assert engine.fire(id, "approve", actor=SUE).stage == "open" and asked(engine) == ["tom"]
    assert engine.fire(id, "approve", actor=TOM).stage == "done"


def test_changing_a_chain_keeps_the_votes_of_those_still_in_it(make_engine):
    engine = make_engine(flow := chain(in_order=True))
    id = engine.start(flow, {"approvers": ["sue", "max", "tom"]}, actor=ANN).id
    engine.fire(id, "approve", actor=SUE)
    engine.fire(id, "approve", actor=MAX)
    engine.edit(id, {"approvers": ["dee", "max", "tom"]})
    engine.edit(id, {"approvers": ["dee", "max", "tom", "sue"]})
    assert engine.explain(id).actions[0].votes == ("max",) and asked(engine) == ["dee"]
    engine.fire(id, "approve", actor=DEE)
    assert engine.edit(id, {"approvers": ["dee", "max"]}).stage == "done"  # all who are left have voted
    assert [(event.cause, event.actor) for event in engine.history(id)[-2:]] == [
        ("edit", None),
        ("action", Actor("dee")),
    ]


def test_a_quorum_may_come_from_the_data_and_a_later_vote_replaces_an_earlier(make_engine):
    needed = "select($fields.amount > 100 => 3, 2)"
    flow = single(Action("approve", to="done", quorum=needed), Action("reject", to="done", quorum=2), roles="board")
    engine = make_engine(flow)
    id = engine.start(flow, {"amount": 500}).id
    for action, actor in ("approve", MAX), ("approve", SUE), ("reject", MAX), ("approve", TOM):
        assert engine.fire(id, action, actor=actor).stage == "open"
    assert [(one.votes, one.quorum) for one in engine.explain(id).actions] == [(("sue", "tom"), 3), (("max",), 2)]
    assert engine.fire(id, "approve", actor=MAX).stage == "done"


@pytest.mark.parametrize(
    ("flow", "data", "starter"),
    [
        (single(Action("approve", to="done"), by=Var.starter.manager), {}, DEE),
        (chain(quorum="all"), {"approvers": []}, ANN),
        (chain(quorum="all"), {"approvers": ["ann"]}, ANN),
        (chain(quorum=2), {"approvers": ["ann", "max"]}, ANN),
        (chain(), {"approvers": ["max"]}, None),
        (single(Action("approve", to="done", quorum=F.amount), roles="board"), {}, ANN),
        (single(Action("approve", to="done", quorum=4, exclude=Var.starter), roles="board"), {}, MAX),
        (single(Action("approve", to="done"), by=F.approvers, roles="board"), {"approvers": ["ann"]}, MAX),
    ],
    ids=["no manager", "empty", "only barred", "too few", "no starter", "no quorum", "small role", "lacks role"],
)
def test_a_task_that_nobody_can_do_is_an_incident(sqlite_url, flow, data, starter):
    with Engine(sqlite_url, [flow], people=PEOPLE) as engine:
        instance = engine.start(flow, data, actor=starter)
        assert (instance.stage, instance.incident.code) == ("open", "nobody-can-act")
        assert [group.code for group in engine.incidents()] == ["nobody-can-act"]


def test_that_incident_ends_with_a_hand_over_an_edit_or_a_mended_directory(make_engine):
    flow = single(Action("approve", to="done"), by="coalesce($fields.approvers[0], $starter.manager.id)")
    engine = make_engine(flow, people=PEOPLE)
    assigned, edited, mended = (engine.start(flow, actor=DEE).id for _ in range(3))
    assert engine.assign(assigned, "sue", actor=OPS).incident is None
    assert engine.edit(edited, {"approvers": ["sue"]}).incident is None
    later = make_engine(flow, people=[Actor("dee", manager="sue"), SUE])
    assert later.retry(mended).incident is None
    assert all(outcome.ok for outcome in later.fire_many([assigned, edited, mended], "approve", actor=SUE))


def test_an_id_that_the_directory_does_not_know_is_refused_wherever_it_is_given(make_engine):
    engine = make_engine(flow := chain(), people=PEOPLE)
    id = engine.start(flow, {"approvers": ["max"]}, actor=ANN).id
    for call in (
        lambda: engine.start(flow, {"approvers": ["max", "nobody"]}, actor=ANN),
        lambda: engine.edit(id, {"approvers": ["nobody"]}, actor=SYSTEM),
        lambda: engine.assign(id, "nobody", actor=MAX),
        lambda: engine.delegate("max", to="nobody"),
        lambda: engine.delegate("nobody", to="max"),
    ):
        with refused(InvalidInput, "person-unknown", person="nobody"):
            call()


def test_require_refuses_a_missing_or_blank_field(make_engine):
    stages = [Stage("open", actions=[Action("reject", to="done", accept="why", require="why")]), Stage("done")]
    engine = make_engine(flow := Workflow("flow", fields=[Field("why", type=str)], stages=stages))
    id = engine.start(flow, {"why": "an earlier one"}).id
    for given in None, {"why": None}, {"why": " \n"}:
        with pytest.raises(InvalidInput) as refusal:
            engine.fire(id, "reject", given)
        assert list(refusal.value.fields) == ["why"]
    assert engine.fire(id, "reject", {"why": "Too dear"}).stage == "done"


@pytest.mark.parametrize(("key", "stage", "findings"), [("on_success", "large", 0), ("to", "small", 1)])
def test_on_success_sees_what_the_action_wrote_and_check_says_when_to_does_not(make_engine, key, stage, findings):
    routes = {key: [Route("large", when=F.amount > 100), Route("small")]}
    price = Action("price", params=[Param("n", type=int)], set={"amount": Var.params.n * 100}, **routes)
    fields = [Field("amount", type=int, initial_value=0)]
    flow = Workflow("flow", fields=fields, stages=[Stage("open", actions=[price]), Stage("large"), Stage("small")])
    engine = make_engine(flow)
    assert engine.fire(engine.start(flow), "price", {"n": 5}).stage == stage
    assert [one.path for one in flow.findings()] == ["stages[open].actions[price].to"] * findings
    assert Workflow.from_dict(flow.to_dict()).version == flow.version


def test_an_assignee_field_gates_only_through_by_and_check_says_so(make_engine):
    def flow(**gate):
        return single(Action("approve", to="done"), fields=[Field("owner", type="assignee", editable=True)], **gate)

    assert [one.path for one in flow().findings()] == ["stages[open].fields[owner]"]
    gated = flow(by=F.owner)
    assert gated.findings() == []
    engine = make_engine(gated)
    id = engine.start(gated).id
    engine.edit(id, {"owner": [{"type": "role", "role": "board"}]})
    assert asked(engine) == ["max", "sue", "tom", "dee"] and not engine.explain(id, ANN).actions[0].allowed
    engine.edit(id, {"owner": [{"type": "user", "id": "ann"}]})
    assert asked(engine) == ["ann"] and not engine.explain(id, MAX).actions[0].allowed


@pytest.mark.parametrize(
    ("options", "path"),
    [
        ({"quorum": "all"}, "quorum"),
        ({"quorum": "most"}, "quorum"),
        ({"quorum": F.approvers}, "quorum"),
        ({"in_order": True}, "inOrder"),
        ({"by": F.amount > 1}, "by"),
        ({"by": Var.assignee}, "by"),
        ({"by": "max"}, "by"),
        ({"exclude": Var.acted.aprove}, "exclude"),
        ({"covers": "price"}, "covers"),
        ({"require": "amount"}, "require"),
        ({"on_success": "done"}, "onSuccess"),
    ],
)
def test_a_declaration_that_cannot_work_is_refused_with_its_path(options, path):
    with pytest.raises(DefinitionError) as refusal:
        single(Action("approve", to="done", **options))
    assert [problem.path for problem in refusal.value.problems] == [f"stages[open].actions[approve].{path}"]


def test_a_timeout_can_escalate_only_where_there_is_a_task():
    timers = [Timeout("escalate", after="1d", assign=Var.starter), Timeout("lapse", after="2d", to="done")]
    with pytest.raises(DefinitionError) as refusal:
        single(timers=timers)
    assert [problem.path for problem in refusal.value.problems] == ["stages[open].timers[escalate].assign"]
