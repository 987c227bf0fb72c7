from datetime import timedelta

import pytest

from stagework import (
    ALL_TENANTS,
    SYSTEM,
    Action,
    Activity,
    Actor,
    F,
    Field,
    InvalidInput,
    NotFound,
    Route,
    Spawn,
    Stage,
    StageworkError,
    Timeout,
    Transition,
    Var,
    Workflow,
)

contract = Workflow(
    "contract",
    fields=[Field("due", type="datetime"), Field("author", type=str, initial_value="nobody")],
    role_aliases={"legal": ["counsel"]},
    stages=[
        Stage(
            "review",
            actions=[Action("sign", to="done", roles="legal", exclude=F.author)],
            timers=[Timeout("late", field="due", to="done")],
        ),
        Stage("done"),
    ],
    actions=[Action("cancel", to="done")],
)
survey = Workflow(
    "survey",
    stages=[
        Stage("open", actions=[Action("answer", to="done")], timers=[Timeout("close", after="2d", to="done")]),
        Stage("done"),
    ],
)
ann = Actor("ann", ["legal"])


def ids(tasks):
    return [task.instance.id for task in tasks]


def test_a_misspelt_workflow_does_not_pass_for_an_empty_inbox(make_engine):
    engine = make_engine(contract, survey)
    engine.start(contract)
    assert engine.inbox(ann, workflow="survey") == []
    with pytest.raises(NotFound, match="Did you mean 'contract'"):
        engine.inbox(ann, workflow="contracts")


def test_tasks_of_all_workflows_come_soonest_deadline_first(make_engine, clock):
    engine = make_engine(contract, survey)
    undated = engine.start(contract)
    third, first = (engine.start(contract, {"due": clock.now() + timedelta(days=days)}) for days in (3, 1))
    second = engine.start(survey)
    for member in ann, Actor("bob", ["counsel"]):
        assert ids(engine.inbox(member)) == [first.id, second.id, third.id, undated.id]
    task = engine.inbox(ann)[0]
    assert (task.title, task.actions, task.due_at) == ("Review", ("sign",), clock.now() + timedelta(days=1))
    assert engine.inbox(ann)[-1].due_at is None
    assert ids(engine.inbox(Actor("cat"))) == ids(engine.inbox(ann, workflow=survey)) == [second.id]

    engine.edit(third.id, {"due": clock.now() + timedelta(hours=1)}, actor=SYSTEM)
    engine.fire(first.id, "sign", actor=ann)
    engine.abort(undated.id)
    assert ids(engine.inbox(ann)) == [third.id, second.id]
    clock.jump("1h")  # expired, though no worker has run
    assert ids(engine.inbox(ann)) == [second.id]


def test_pages_join_up_past_tasks_that_are_not_for_the_actor(make_engine, clock):
    engine = make_engine(contract, survey)
    rows = [{"author": "ann" if n % 3 else "bob", "due": clock.now() + timedelta(days=1 + n % 4)} for n in range(60)]
    engine.start_many(contract, rows)
    engine.start_many(survey, [{}] * 9)
    whole = engine.inbox(ann, limit=None)
    assert (len(whole), whole.next) == (29, None)
    pages = [engine.inbox(ann, limit=4)]
    while pages[-1].next:
        pages.append(engine.inbox(ann, limit=4, after=pages[-1].next))
    assert [len(page) for page in pages] == [4] * 7 + [1]
    assert [id for page in pages for id in ids(page)] == ids(whole)
    with pytest.raises(InvalidInput):
        engine.inbox(ann, after="page two")


def test_an_assignee_field_routes_a_task_without_gating_it(make_engine):
    work = Activity(
        "fix", fields=[Field("owner", type="assignee", editable=True)], actions=[Action("close", status="done")]
    )
    ticket = Workflow(
        "ticket", stages=[Stage("open", activities=[work], transitions=[Transition("end")]), Stage("end")]
    )
    engine, bob = make_engine(ticket), Actor("bob")
    id = engine.start(ticket).id
    assert ids(engine.inbox(bob)) == [id]
    engine.edit(id, {"owner": {"type": "role", "role": "legal"}}, activity="fix")
    assert (ids(engine.inbox(ann)), engine.inbox(bob)) == ([id], [])
    engine.edit(id, {"owner": {"type": "user", "id": "bob"}}, activity="fix")
    assert (engine.inbox(ann), ids(engine.inbox(bob))) == ([], [id])
    assert engine.fire(id, "close", actor=ann).stage == "end"


def test_a_filter_that_names_the_actor_routes_the_task_to_them(make_engine):
    approve = Action("approve", to="end", filter=(Var.actor.id == F.manager) & (F.days > 0))
    fields = [Field("manager", type=int), Field("days", type=int, initial_value=1)]
    leave = Workflow("leave", fields=fields, stages=[Stage("open", actions=[approve]), Stage("end")])
    engine = make_engine(leave)
    mine, _, nobodys = engine.start_many(leave, [{"manager": 7}, {"manager": 8}, {}])
    assert ids(engine.inbox(Actor(7))) == [mine.id]
    assert engine.explain(mine).waiting_for == ("7 to act on 'Open'.",)
    engine.edit(nobodys.id, {"manager": 7}, actor=SYSTEM)
    assert ids(engine.inbox(Actor(7))) == [mine.id, nobodys.id]


def test_involved_keeps_actions_that_name_nobody_to_those_who_took_part(make_engine):
    def workflow(name, *actions):
        return Workflow(name, fields=[Field("by", type=str)], stages=[Stage("open", actions=actions), Stage("done")])

    workflows = [
        workflow("draft", Action("submit", to="done")),
        workflow("mixed", Action("withdraw", to="done"), Action("approve", to="done", roles=["manager"])),
        workflow("second", Action("confirm", to="done", exclude=F.by)),
    ]
    engine = make_engine(*workflows)
    ann, bob, mia = Actor("ann"), Actor("bob"), Actor("mia", ["manager"])
    engine.start_many("draft", [{}] * 30, actor=Actor("zed"))
    for one in workflows:
        engine.start(one, {"by": "ann"}, actor=ann)

    def seen(actor):
        page = engine.inbox(actor, involved=True, limit=1)
        return [
            task.workflow for task in page + (engine.inbox(actor, involved=True, after=page.next) if page.next else [])
        ]

    assert (seen(ann), seen(bob), seen(mia)) == (["draft", "mixed"], ["second"], ["mixed", "second"])
    assert len(engine.inbox(bob)) == 33


def test_ones_own_drafts_are_found_behind_many_of_other_peoples(make_engine, clock):
    engine, bob = make_engine(contract, survey), Actor("bob")
    first = engine.start(survey, actor=ann)
    clock.jump("1m")
    engine.start_many(survey, [{}] * 900, actor=bob)
    clock.jump("1m")
    later = engine.start_many(survey, [{}] * 3, actor=ann)
    engine.fire(later.pop(), "answer", actor=ann)
    by_role = engine.start(contract)
    expected = [one.id for one in (first, *later, by_role)]
    assert ids(engine.inbox(ann, involved=True)) == ids(engine.inbox(ann, involved=True, limit=None)) == expected
    page = engine.inbox(ann, involved=True, limit=2)
    assert ids(page + engine.inbox(ann, involved=True, after=page.next)) == expected


def test_an_action_that_passes_its_checks_and_would_then_be_refused_is_left_out(make_engine):
    def workflow(name, action, *stages):
        fields = [Field("n", type=int, initial_value=-1), Field("size", type=int, validation={"min": 0})]
        first = Stage("open", actions=[action, Action("close", to="done")])
        return Workflow(name, fields=fields, stages=[first, *stages, Stage("done")])

    onward, copy = [Transition("done")], Field("copy", type=int, validation={"min": 0}, initial_value=F.size)
    child = Workflow(
        "child", fields=[Field("size", type=int), copy], stages=[Stage("new", transitions=onward), Stage("done")]
    )
    workflows = [
        workflow("route", Action("go", to=[Route("done", when=F.n > 0)])),
        workflow("write", Action("go", to="done", set={"size": F.n})),
        workflow(
            "seed",
            Action("go", to="next"),
            Stage(
                "next", fields=[Field("copy", type=int, validation={"min": 0}, initial_value=F.n)], transitions=onward
            ),
        ),
        workflow("spawn", Action("go", spawn=Spawn(child, for_each=["x"], with_={"size": F.n}))),
    ]
    engine = make_engine(*workflows)
    for one in workflows:
        refused, allowed = engine.start_many(one, [{}, {"n": 1}])
        with pytest.raises(StageworkError):
            engine.fire(refused, "go", actor=ann)
        assert [task.actions for task in engine.inbox(ann, workflow=one)] == [("close",), ("go", "close")]
        engine.fire(allowed, "go", actor=ann)


def test_a_stand_in_of_all_tenants_has_a_persons_tasks_only_in_the_tenant_that_named_them(make_engine):
    stages = [Stage("open", by=F.owner, actions=[Action("sign", to="done")]), Stage("done")]
    engine = make_engine(Workflow("deed", fields=[Field("owner", type=str)], stages=stages))
    acme, globex = (Actor("admin", ["operator"], tenant=name) for name in ("acme", "globex"))
    ours, _ = (engine.start("deed", {"owner": "ann"}, actor=admin) for admin in (acme, globex))
    _, theirs = (engine.start("deed", {"owner": "bob"}, actor=admin) for admin in (acme, globex))
    engine.delegate("ann", "sam", actor=acme)
    engine.delegate("bob", "sam", actor=globex)
    assert set(ids(engine.inbox(actor=Actor("sam", tenant=ALL_TENANTS)))) == {ours.id, theirs.id}
