"""Who gets which notice, with a function as the channel."""

import sqlite3
from contextlib import closing
from datetime import timedelta

import pytest

from stagework import (
    ALL_TENANTS,
    SYSTEM,
    Action,
    Activity,
    Actor,
    Engine,
    F,
    Field,
    InvalidInput,
    Notify,
    Stage,
    Timeout,
    Transition,
    Var,
    Worker,
    Workflow,
)
from stagework.engine.application.directory import ListedPeople
from stagework.testing import ManualClock
from tests.notices.kit import (
    LINK,
    PEOPLE,
    Contract,
    Purchase,
    ann,
    bob,
    contract,
    dan,
    dee,
    eve,
    max_,
    olga,
    payment,
    person,
    purchase,
)
from tests.support.fronts import eventually


class Told(list):
    def __call__(self, notice):
        self.append(notice)

    def after(self, engine):
        """The kind and reader of each notice that is now sent."""
        self.clear()
        engine.run_due()
        assert [one.failure for one in engine.status().subscriptions if one.failures] == []
        return sorted((notice.kind, notice.to.id) for notice in self)


@pytest.fixture
def told():
    return Told()


@pytest.fixture
def quick(told):
    """An engine in memory, for the rules that no database has a say in."""
    engines = []

    def make(*workflows, people=PEOPLE, to=told, **options):
        notify = Notify(to, link=LINK, **options)
        engines.append(Engine("sqlite://", workflows, people=people, clock=ManualClock(), notify=notify))
        return engines[-1]

    yield make
    for engine in engines:
        engine.close()


def test_each_person_hears_of_their_part_and_not_of_the_past(make_engine, told, clock):
    make_engine(payment).start(payment, Purchase("Old"))
    engine = make_engine(purchase, payment, contract, people=PEOPLE, notify=Notify(told, link=LINK))
    assert told.after(engine) == []
    id = engine.start(purchase, Purchase("Laptop"), actor=ann).id
    assert told.after(engine) == [("task", "max")]
    assert (told[0].instance.id, told[0].link) == (id, f"{LINK}/instances/{id}/task")
    assert "Laptop" in told[0].subject and told[0].link in told[0].text
    clock.jump("2d")
    assert told.after(engine) == [("due", "max")]
    clock.jump("1h")
    assert told.after(engine) == []
    clock.jump("1d")
    assert told.after(engine) == [("task", "dee")]  # by escalation
    engine.fire(id, "endorse", actor=dee)
    assert told.after(engine) == [("task", "dan"), ("task", "eve")]
    engine.comment(id, "Which account?", actor=dan)
    assert told.after(engine) == [("comment", "ann"), ("comment", "dee"), ("comment", "eve")]
    assert "Which account?" in told[0].text
    engine.fire(id, "pay", actor=eve)
    assert told.after(engine) == [("finished", "ann")]

    chain = engine.start(contract, Contract(["bob", "dee", "max"], 1), actor=ann).id
    assert told.after(engine) == [("task", "bob")]
    engine.fire(chain, "sign", actor=bob)
    assert told.after(engine) == [("task", "dee")]


def test_nothing_is_sent_for_a_task_that_is_gone(quick, told):
    engine = quick(payment, purchase)
    engine.fire(engine.start(payment, Purchase("Paid")), "pay", actor=dan)
    engine.abort(engine.start(payment, Purchase("Aborted")))
    erased = engine.abort(engine.start(payment, Purchase("Erased")))
    engine.erase(erased.id)
    assert told.after(engine) == []
    id = engine.start(purchase, Purchase("Undone"), actor=ann).id
    engine.fire(id, "endorse", actor=max_)
    engine.undo(id, actor=max_)
    assert told.after(engine) == []


def test_nothing_is_sent_for_a_start_that_was_rolled_back(tmp_path, told):
    with Engine(f"sqlite:///{tmp_path}/app.db", [payment], people=PEOPLE, notify=Notify(told)) as engine:
        engine.run_due()
        connection = sqlite3.connect(tmp_path / "app.db")
        connection.execute("begin immediate")
        engine.start(payment, Purchase("Laptop"), connection=connection)
        connection.rollback()
        connection.close()
        assert told.after(engine) == []


def test_hand_overs_and_stand_ins(quick, told):
    engine = quick(purchase, payment)
    engine.delegate(max_, to=bob)
    id = engine.start(purchase, Purchase("Laptop"), actor=ann).id
    assert told.after(engine) == [("task", "bob"), ("task", "max")]
    engine.assign(id, dee, actor=max_)
    assert told.after(engine) == [("task", "dee")]
    engine.release(id, actor=dee)
    assert told.after(engine) == [("task", "bob"), ("task", "max")]

    id = engine.start(payment, Purchase("Desk"), actor=dan).id
    assert told.after(engine) == [("task", "eve")]  # and not the one who caused it
    engine.edit(id, {"amount": 5}, actor=SYSTEM)
    engine.claim(id, actor=dan)
    assert told.after(engine) == []
    engine.release(id, actor=dan)
    assert told.after(engine) == [("task", "eve")]


def test_a_chain_that_starts_again_or_changes(quick, told):
    engine = quick(contract)
    id = engine.start(contract, Contract(["ann", "bob", "dee"], 1), actor=ann).id
    engine.fire(id, "sign", actor=ann)
    assert told.after(engine) == [("task", "bob")]
    engine.edit(id, {"signers": ["ann", "max", "dee"]}, actor=SYSTEM)
    assert told.after(engine) == [("task", "max")]
    engine.edit(id, {"amount": 2}, actor=SYSTEM)
    assert told.after(engine) == [("task", "ann")]


def test_a_reader_gets_only_their_own_tenant_and_fields(make_engine, told):
    people = [person("dan", "clerk", tenant="acme"), person("eve", "clerk", "hr", tenant="acme")]
    people += [person("rex", "clerk", tenant="other"), person("nil", "clerk")]
    engine = make_engine(payment, people=people, notify=Notify(told))
    engine.start(payment, Purchase("Laptop"), tenant="acme", context={"token": "secret"})
    assert told.after(engine) == [("task", "dan"), ("task", "eve")]
    for_dan, for_eve = told
    assert "123456" in for_eve.text and "123456" in for_eve.html
    assert "123456" not in for_dan.text + for_dan.html + for_dan.subject + str(for_dan.instance.to_dict())
    assert for_dan.instance.context == {}


def test_an_incident_goes_to_the_operators_who_reach_it(quick, told):
    def fail(data):
        raise ValueError("The ledger is closed.")

    posting = Workflow("posting", stages=[Stage("posting", run=fail, retry=2, on_success="done"), Stage("done")])
    people = [person("olga", "operator"), person("staff", "operator", tenant=ALL_TENANTS), ann]
    engine = quick(posting, people=[*people, person("rex", "operator", tenant="other")])
    engine.start(posting, actor=ann)
    assert told.after(engine) == []  # it will be retried
    engine.clock.jump("1h")
    assert told.after(engine) == [("incident", "olga"), ("incident", "staff")]
    assert "The ledger is closed." in told[0].text


def test_a_damaged_instance_keeps_back_no_other_notice(engine_of, sqlite_url, told):
    engine = engine_of(payment, url=sqlite_url, people=[dan], notify=Notify(told))
    damaged, sound = (one.id for one in engine.start_many(payment, [Purchase("Desk"), Purchase("Lamp")]))
    with closing(sqlite3.connect(sqlite_url.removeprefix("sqlite:///"))) as connection, connection:
        connection.execute("update stagework_instances set state = 'damaged' where id = ?", [damaged])
    assert told.after(engine) == [("task", "dan")] and told[0].instance.id == sound


class Mendable:
    """A directory that is wrong, or away, until it is mended."""

    def __init__(self):
        self.fault, self._listed = None, ListedPeople(PEOPLE)
        self.with_role, self.search = self._listed.with_role, self._listed.search

    def get(self, id):
        if self.fault == "records-unavailable":
            raise OSError("The directory is away.")
        return person(id) if self.fault == "nobody-can-act" and id == "ann" else self._listed.get(id)


@pytest.mark.parametrize(
    ("fault", "mend"),
    [
        ("nobody-can-act", lambda engine, id: engine.retry(id)),
        ("nobody-can-act", lambda engine, id: (engine.comment(id, "Mended", actor=olga), engine.retry(id))),
        ("records-unavailable", lambda engine, id: engine.retry(id)),
        ("records-unavailable", lambda engine, id: engine.clock.jump("1m")),
    ],
)
def test_a_task_is_told_once_the_incident_that_held_it_back_has_passed(quick, told, fault, mend):
    engine = quick(purchase, people=(directory := Mendable()), kinds=["task"])
    directory.fault = fault
    id = engine.start(purchase, Purchase("Desk"), actor=Actor("ann")).id
    assert engine.get(id).incident.code == fault
    directory.fault = None
    assert told.after(engine) == []

    mend(engine, id)
    assert told.after(engine) == [("task", "max")]
    assert engine.history(id)[-1].cause == "retry" and engine.get(id).incident is None


def test_an_incident_that_lasts_adds_nothing_to_the_history(quick, told):
    engine = quick(purchase, people=(directory := Mendable()), kinds=["task"])
    directory.fault = "records-unavailable"
    id = engine.start(purchase, Purchase("Desk"), actor=Actor("ann")).id
    for _ in range(3):
        engine.clock.jump("1m")
        assert told.after(engine) == []
    assert [event.cause for event in engine.history(id)] == ["start", "incident"]


def test_a_due_date_is_told_before_and_when_it_passes(quick, told):
    due = Field("due", type="dueDatetime", input=True)
    filing = Workflow(
        "filing", fields=[due], stages=[Stage("open", roles="hr", actions=[Action("file", to="done")]), Stage("done")]
    )
    engine = quick(filing, people=[person("eve", "hr", tenant="acme")], remind="2h")
    engine.start(filing, {"due": engine.clock.now() + timedelta(hours=5)}, tenant="acme")
    heard = []
    for _ in range(8):
        heard.append([kind for kind, _ in told.after(engine)])
        engine.clock.jump("1h")
    assert heard == [["task"], [], [], ["due"], [], ["due"], [], []]


def test_a_bulk_start_is_one_digest_for_each_member(quick, told):
    engine = quick(payment)
    engine.start_many(payment, [Purchase(f"Order {n}") for n in range(5000)])
    assert told.after(engine) == [("task", "dan"), ("task", "eve")]
    assert [(len(one.instances), one.link) for one in told] == [(5000, f"{LINK}/")] * 2
    assert "5,000" in told[0].subject and len(told[0].html) < 10_000


def test_a_stream_of_single_starts_gathers_into_a_digest(quick, told):
    engine = quick(payment, people=[dan])
    for n in range(50):
        engine.start(payment, Purchase(f"Order {n}"))
        engine.run_due()
    engine.clock.jump("1m")
    engine.run_due()
    assert [len(notice.instances) for notice in told] == [1] * 20 + [30]


def test_a_flood_that_fills_a_read_of_the_feed_is_not_held_back(quick, told):
    engine = quick(payment, people=[dan])
    for n in range(20):
        engine.start(payment, Purchase(f"Order {n}"))
        engine.run_due()
    engine.start_many(payment, [Purchase("Long " * 40_000)] * 42)
    told.after(engine)
    assert sum(len(notice.instances) for notice in told) == 42


def test_a_function_that_fails_for_one_person_repeats_nobody_else(quick, told):
    failing = {"dan"}

    async def send(notice):
        if notice.to.id in failing:
            raise ConnectionError
        told(notice)

    engine = quick(payment, to=send)
    engine.start(payment, Purchase("Laptop"))
    engine.run_due()
    assert [notice.to.id for notice in told] == ["eve"]
    assert engine.status().subscriptions[0].failures == 1
    failing.clear()
    engine.clock.jump("1m")
    assert told.after(engine) == [("task", "dan")]


def test_a_worker_sends_them(url, told):
    with Engine(url, [payment], people=PEOPLE, notify=Notify(told)) as engine, Worker(engine):
        engine.start(payment, Purchase("Laptop"), actor=eve)
        assert eventually(lambda: told)[0].to == dan


@pytest.mark.parametrize(
    "given",
    [
        {"to": "mail.example.com"},
        {"to": "smtp://user:hunter2@"},
        {"to": "smtp://user:hunter2@host:port"},
        {"link": "javascript:alert(1)"},
        {"kinds": ["tasks"]},
        {"zone": "Mars"},
        {"remind": "soon"},
        {"digest": 0},
        {"sender": "nobody"},
        {"templates": "no-such-directory"},
    ],
)
def test_bad_settings_are_refused_at_once(given):
    with pytest.raises(InvalidInput) as raised:
        Engine("sqlite://", notify=Notify(**{"to": "smtp://127.0.0.1", **given}))
    assert "hunter2" not in str(raised.value)


def test_whoever_causes_a_task_through_transitions_is_not_told(quick, told):
    check = Activity("check", actions=[Action("check", roles="clerk", status="done")])
    stages = [
        Stage("checking", activities=[check], transitions=[Transition("paying", when="$allActivitiesDone")]),
        Stage("paying", roles="clerk", actions=[Action("pay", to="paid")]),
        Stage("paid"),
    ]
    engine = quick(routed := Workflow("routed", stages=stages))
    id = engine.start(routed, actor=ann).id
    assert told.after(engine) == [("task", "dan"), ("task", "eve")]
    assert engine.fire(id, "check", actor=dan).stage == "paying"
    assert told.after(engine) == [("task", "eve")]


def test_a_vote_tells_no_other_voter_again(quick, told):
    approve = Action("approve", to="done", roles="clerk", quorum=2, exclude=Var.starter)
    voting = Workflow("voting", stages=[Stage("board", actions=[approve]), Stage("done")])
    engine = quick(voting, people=[*PEOPLE, person("cat", "clerk")])
    id = engine.start(voting, actor=dan).id
    assert told.after(engine) == [("task", "cat"), ("task", "eve")]
    engine.fire(id, "approve", actor=eve)
    assert told.after(engine) == []


def test_a_reminder_that_fails_is_tried_again(quick, told):
    failing = {"due"}

    def send(notice):
        if notice.kind in failing:
            raise ConnectionError
        told(notice)

    engine = quick(purchase, to=send)
    engine.start(purchase, Purchase("Laptop"), actor=ann)
    engine.run_due()
    for delay in "2d", "1m", "1m":
        engine.clock.jump(delay)
        engine.run_due()
    assert engine.status().subscriptions[0].failures == 3
    failing.clear()
    engine.clock.jump("1m")
    assert told.after(engine) == [("due", "max")]


def test_a_new_member_of_a_role_hears_once_of_its_open_tasks(make_engine, told, clock):
    def engine_with(*newcomers):
        """A list of people changes only with a restart."""
        return make_engine(payment, people=[dan, *newcomers], notify=Notify(told))

    engine = engine_with()
    first = engine.start(payment, Purchase("Desk")).id
    engine.start(payment, Purchase("Of another tenant"), tenant="acme")
    assert told.after(engine) == [("task", "dan")]

    engine = engine_with(eve)
    clock.jump("1m")
    assert told.after(engine) == [("task", "eve")] and told[0].instance.id == first

    engine = engine_with(eve, person("bob", "clerk"), person("dee", "clerk", tenant="acme"))
    engine.start(payment, Purchase("Lamp"))
    assert told.after(engine) == [("task", "bob"), ("task", "bob"), ("task", "dan"), ("task", "eve")]
    clock.jump("1m")
    assert told.after(engine) == [("task", "dee")]  # the first member that the role has there
    clock.jump("1m")
    assert told.after(engine_with(eve, person("bob", "clerk"))) == []


def test_a_stand_in_hears_once_of_the_tasks_that_were_open(make_engine, told, clock):
    make_engine(purchase, people=PEOPLE).delegate(max_, to=eve)
    make_engine(purchase, people=PEOPLE).start(purchase, Purchase("Before there were notices"), actor=ann)
    engine = make_engine(purchase, people=PEOPLE, notify=Notify(told, kinds="task"))
    engine.start(purchase, Purchase("Laptop"), actor=ann)
    assert told.after(engine) == [("task", "eve"), ("task", "max")]

    engine.delegate(max_, to=bob, since=clock.now() + timedelta(hours=1))
    clock.jump("59m")
    assert told.after(engine) == []
    clock.jump("1m")
    assert told.after(engine) == [("task", "bob")] * 2
    engine.delegate(max_, to=bob, until=clock.now() + timedelta(days=1))
    clock.jump("1m")
    assert told.after(make_engine(purchase, people=PEOPLE, notify=Notify(told))) == []

    engine.delegate(max_, to=dee)
    engine.start(purchase, Purchase("Lamp"), actor=ann)
    assert told.after(engine) == [("task", "dee")] * 3 + [("task", "max")]
    clock.jump("1m")
    assert told.after(engine) == []


def test_a_stand_in_who_begins_while_notices_are_found_is_told(engine_of, sqlite_url, told):
    class Meanwhile(ListedPeople):
        def get(self, id):
            if id == "dee":
                other.delegate(dee, to=eve)
            return super().get(id)

    other = engine_of(purchase, url=sqlite_url, people=PEOPLE)
    engine = engine_of(purchase, url=sqlite_url, people=Meanwhile(PEOPLE), notify=Notify(told, kinds="task"))
    engine.run_due()
    other.delegate(max_, to=bob)
    other.start(purchase, Purchase("Laptop"), actor=max_)
    assert told.after(engine) == [("task", "dee"), ("task", "eve")]


def test_a_newcomers_notices_of_two_tasks_are_not_taken_for_repeats(quick, told):
    steps = [Stage(name, by="'max'", actions=[Action("pass", to=to)]) for name, to in ("ab", "bc")]
    engine, ids = quick(Workflow("flow", stages=[*steps, Stage("c")])), set()
    id = engine.start("flow").id
    for _ in steps:
        engine.run_due()
        engine.delegate(max_, to=bob, until=engine.clock.now() + timedelta(hours=1))
        engine.clock.jump("1m")
        assert told.after(engine) == [("task", "bob")]
        ids.add(told[0].id)
        engine.clock.jump("1h")
        engine.fire(id, "pass", actor=max_)
    assert len(ids) == 2


def test_a_branch_whose_end_is_undone_at_once_is_announced_again(quick, told):
    def part(name, by):
        stages = [Stage("open", by=by, actions=[Action("end", to="done", undoable=True)]), Stage("done")]
        return Workflow(name, stages=stages)

    branches = [part("books", "'dan'"), part("staff", "'eve'")]
    engine = quick(Workflow("audit", stages=[Stage("parts", branches=branches, on_success="done"), Stage("done")]))
    engine.start("audit")
    engine.run_due()
    engine.undo(engine.fire(engine.list("books")[0], "end", actor=dan), actor=SYSTEM)
    assert told.after(engine) == [("task", "dan")]


def test_a_newcomer_whose_notice_fails_is_tried_again(quick, told):
    is_down = False

    def send(notice):
        if is_down:
            raise ConnectionError
        told(notice)

    engine = quick(purchase, to=send)
    engine.start(purchase, Purchase("Laptop"), actor=ann)
    engine.run_due()
    engine.delegate(max_, to=bob)
    is_down = True
    engine.clock.jump("1m")
    engine.run_due()
    is_down = False
    engine.clock.jump("1m")
    assert told.after(engine) == [("task", "bob")]


def test_the_deadline_of_a_parent_is_told_to_those_who_have_its_branches(quick, told):
    def branching(name, branches, **options):
        return Workflow(name, stages=[Stage("parts", branches=branches, on_success="done"), Stage("done")], **options)

    def part(name, role):
        return Workflow(name, stages=[Stage("open", roles=role, actions=[Action("end", to="done")]), Stage("done")])

    branches = [part("books", "operator"), branching("inner", [part("staff", "hr")])]
    audit = branching("audit", branches, timers=[Timeout("target", after="3d")])
    engine = quick(audit)
    engine.start(audit)
    assert told.after(engine) == [("task", "eve"), ("task", "olga")]
    assert all("Deadline" in notice.text for notice in told)
    engine.clock.jump("2d")
    assert told.after(engine) == [("due", "eve"), ("due", "olga")]
    engine.fire(next(notice.instance for notice in told if notice.to.id == "olga"), "end", actor=olga)
    engine.clock.jump("1d")
    assert told.after(engine) == [("due", "eve")] and told[0].subject.startswith("Overdue")


def test_a_chain_goes_on_after_a_history_too_large_to_read_at_once(quick, told, monkeypatch):
    monkeypatch.setattr("stagework.store.queries.events.BATCH_BYTES", 1)
    engine = quick(contract)
    id = engine.start(contract, Contract(["bob", "dee"], 1), actor=ann).id
    engine.run_due()
    engine.fire(id, "sign", actor=bob)
    assert told.after(engine) == [("task", "dee")]


def signing(name="signing", was=(), **sign):
    stage = Stage(name, was=was, actions=[Action("sign", to="signed", **sign)])
    return Workflow("contract", data=Contract, stages=[stage, Stage("signed")])


def test_whoever_gets_back_their_part_of_a_vote_is_told(quick, told):
    engine = quick(signing(by=F.signers, quorum="all"))
    id = engine.start("contract", Contract(["max", "dan"], 1), actor=ann).id
    engine.assign(id, "bob", actor=max_)
    assert told.after(engine) == [("task", "bob"), ("task", "dan")]
    engine.release(id, actor=bob)
    assert told.after(engine) == [("task", "max")]
    engine.assign(id, "bob", actor=max_)
    assert told.after(engine) == [("task", "bob")]
    engine.edit(id, {"signers": ["max", "dan", "bob"]}, actor=SYSTEM)
    assert told.after(engine) == [("task", "bob"), ("task", "max")]  # Bob's is now a part of his own


def test_a_stand_in_is_told_of_a_task_that_is_taken_back_and_not_of_a_claim(quick, told):
    engine = quick(signing(by=F.signers))
    engine.delegate(max_, to=dee)
    id = engine.start("contract", Contract(["max"], 1), actor=ann).id
    assert told.after(engine) == [("task", "dee"), ("task", "max")]
    engine.claim(id, actor=max_)
    assert told.after(engine) == []
    engine.assign(id, "bob", actor=max_)
    assert told.after(engine) == [("task", "bob")]
    engine.claim(id, actor=max_)
    assert told.after(engine) == [("task", "dee")]


def test_a_vote_that_is_cast_and_dropped_between_two_sendings_is_asked_for_again(quick, told):
    engine = quick(signing(by=F.signers, quorum="all", covers="amount"))
    id = engine.start("contract", Contract(["max", "dan"], 1), actor=ann).id
    assert told.after(engine) == [("task", "dan"), ("task", "max")]
    engine.fire(id, "sign", actor=max_)
    engine.edit(id, {"amount": 2}, actor=SYSTEM)
    assert told.after(engine) == [("task", "max")]


@pytest.mark.parametrize(
    ("before", "after", "newly_able"),
    [
        ({"by": F.signers}, {"roles": "clerk"}, ["eve"]),
        ({"by": F.signers, "in_order": True}, {"by": F.signers, "quorum": 2, "name": "new", "was": "signing"}, ["max"]),
        ({"by": F.signers, "run": lambda data: None}, {"by": F.signers, "run": lambda data: None, "quorum": 2}, []),
    ],
    ids=["other people", "a renamed stage", "the same people"],
)
def test_a_migration_tells_those_whom_it_lets_act(engine_of, sqlite_url, told, before, after, newly_able):
    old = engine_of(signing(**before), url=sqlite_url, people=PEOPLE, notify=Notify(told))
    old.start("contract", Contract(["dan", "max"], 1), actor=ann)
    assert ("task", "dan") in told.after(old)
    old.close()
    assert engine_of(signing(**after), url=sqlite_url, people=PEOPLE).migrate("contract").migrated == 1
    new = engine_of(signing(**after), url=sqlite_url, people=PEOPLE, notify=Notify(told))
    assert told.after(new) == [("task", id) for id in newly_able]


def test_an_activity_that_is_done_and_reset_between_two_sendings_is_told_again(quick, told):
    check = Activity("check", actions=[Action("tick", roles="clerk", status="done")])
    stage = Stage("open", activities=[check], timers=[Timeout("lapse", after="9d", to="closed")])
    engine = quick(Workflow("flow", stages=[stage, Stage("closed")]))
    id = engine.start("flow", actor=ann).id
    assert told.after(engine) == [("task", "dan"), ("task", "eve")]
    engine.fire(id, "tick", actor=dan)
    engine.reset_activity(id, "check", actor=olga)
    assert told.after(engine) == [("task", "dan"), ("task", "eve")]
