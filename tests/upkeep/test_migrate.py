import threading
from dataclasses import dataclass
from datetime import timedelta

import pytest

from stagework import (
    Action,
    Activity,
    Actor,
    Conflict,
    Effect,
    Engine,
    Every,
    F,
    Field,
    Forbidden,
    InvalidInput,
    Retry,
    Spawn,
    Stage,
    Timeout,
    Transition,
    Var,
    Worker,
    Workflow,
)
from tests.support.fronts import advance, eventually
from tests.support.refusals import refused
from tests.upkeep.tables import connect, dump

ann, bob, cy = Actor("ann"), Actor("bob"), Actor("cy")


def contract(stage="review", *, was=None, expire="5d", remind="2d", reminded=None, fields=(), **options):
    timers = [
        Timeout("remind", after=remind, run=lambda data: reminded.append(1)),
        Timeout("expire", after=expire, to="expired"),
    ]
    review = Stage(stage, was=was, actions=[Action("sign", to="signed")], timers=timers)
    declared = [Field("n", type=int), *fields]
    return Workflow("contract", fields=declared, stages=[review, Stage("signed"), Stage("expired")], **options)


def routes(report):
    return [(one.stage, one.to, one.count) for one in report.moved]


def test_a_renamed_stage_fails_the_check_until_a_mapped_migration_has_kept_every_deadline(make_engine, url, clock):
    reminded = []
    v1, v2 = contract(reminded=reminded), contract("legal", reminded=reminded)
    old, new = make_engine(v1), make_engine(v2)
    first = old.start_many(v1, [{"n": n} for n in range(100)])[0]
    advance(old, "3d")
    stored = dump(url)

    stranded = next(one for one in new.check().findings if one.kind == "stranded")
    assert str(stranded).startswith("100 instances of 'contract' in 'review'")
    unmapped = new.migrate(v2, dry_run=True)
    assert (unmapped.migrated, len(unmapped.failures), unmapped.failures[0].code) == (0, 100, "stranded")
    assert routes(new.migrate(v2, stages={"review": "legal"}, dry_run=True)) == [("review", "legal", 100)]
    assert dump(url) == stored

    steps = []
    report = new.migrate(
        v2, stages={"review": "legal"}, actor=ann, reason="Renamed", progress=lambda *at: steps.append(at)
    )
    assert report.ok
    assert report.to_dict()["moved"] == [{"version": v1.version, "stage": "review", "to": "legal", "count": 100}]
    assert steps[-1] == (100, 100)
    assert new.check().ok
    assert new.counts(v2) == {"legal": 100}
    assert len(new.inbox(ann, limit=500)) == 100
    now, event = new.get(first.id), new.history(first.id)[-1]
    assert (now.version, now.visit, now.entered_at) == (v2.version, first.visit, first.entered_at)
    assert (event.cause, event.from_stage, event.to_stage) == ("migrate", "review", "legal")
    assert (event.actor, event.reason) == (ann, "Renamed")
    then = new.state_at(first.id, clock.now() - timedelta(hours=1))
    assert (then.version, then.stage) == (v1.version, "review")
    assert new.state_at(first.id, clock.now()).etag == now.etag
    assert new.migrate(v2, stages={"review": "legal"}).migrated == 0

    advance(new, timedelta(days=2, seconds=-1))
    assert new.counts(v2) == {"legal": 100}
    advance(new, "1s")
    assert new.counts(v2) == {"expired": 100}
    assert len(reminded) == 100


def test_changed_timeouts_count_from_the_entry_and_an_overdue_deadline_comes_first(make_engine, clock):
    reminded = []
    v1 = contract(reminded=reminded)
    old = make_engine(v1)
    late = old.start(v1)
    clock.jump("2d")
    told = old.start(v1)
    clock.jump("2d")
    old.run_due()
    fresh = old.start(v1)
    clock.jump("1d")  # `late` has expired, though no worker has seen to it
    assert len(reminded) == 2

    shorter = contract(expire="3d", reminded=reminded)
    preview = make_engine(shorter).migrate(shorter, dry_run=True)
    assert routes(preview) == [("review", "expired", 1), ("review", "review", 1)]

    longer = contract(expire="30d", remind="10d", reminded=reminded)
    new = make_engine(longer)
    assert routes(new.migrate(longer)) == [("review", "review", 2)]
    assert (new.get(late.id).stage, new.get(late.id).version) == ("expired", v1.version)
    assert new.explain(told.id).deadline == told.entered_at + timedelta(days=30)
    advance(new, "20d")
    assert len(reminded) == 3  # that of `fresh`; `told` has had its own
    assert new.get(fresh.id).stage == "review"


def board(*stages, extra=()):
    def stage(name, to):
        activities = [
            Activity("vote", actions=[Action("agree", status="done", quorum=2)]),
            Activity("note", fields=[Field("text", type=str, editable=True)], actions=[Action("file", status="done")]),
            Activity("read", actions=[Action("seen", status="done")]),
            *(Activity(one, actions=[Action(one, status="done")]) for one in extra),
        ]
        fields = [Field("mood", type=str, editable=True)]
        return Stage(name, fields=fields, activities=activities, transitions=[Transition(to)])

    return Workflow("board", stages=[*map(stage, stages, [*stages[1:], "done"]), Stage("done")])


def under_way(engine):
    one = engine.start("board")
    engine.edit(one.id, {"mood": "calm", "text": "draft"})
    engine.fire(one.id, "seen")
    engine.claim(one.id, activity="note", actor=cy)
    engine.fire(one.id, "agree", actor=ann)
    return one.id


def test_votes_claims_and_activities_survive_a_renaming(make_engine, clock):
    id, v2 = under_way(make_engine(board("first"))), board("opening", extra=["audit"])
    new = make_engine(v2)
    new.migrate(v2, stages={"first": "opening"})
    for one in new.get(id), new.state_at(id, clock.now()):
        assert one.activities == {"vote": "active", "note": "active", "read": "done", "audit": "active"}
        assert (one.fields, one.activity_fields) == ({"mood": "calm"}, {"note": {"text": "draft"}})
    with refused(Forbidden, "task-held", holder="cy"):
        new.fire(id, "file", actor=ann)
    assert new.fire(id, "agree", actor=bob).activities["vote"] == "done"


def test_work_done_in_a_removed_stage_does_not_count_in_another(make_engine):
    id, v2 = under_way(make_engine(board("first", "second"))), board("second")
    new = make_engine(v2)
    new.migrate(v2, stages={"first": "second"})
    assert new.fire(id, "agree", actor=bob).activities == {"vote": "active", "note": "active", "read": "active"}
    assert new.fire(id, "file", actor=ann).activities["note"] == "done"


def test_a_job_ends_with_its_removed_stage_and_keeps_its_attempts_in_a_renamed_one(make_engine):
    calls = []

    def step(name, to, **options):
        def run(data, ctx):
            calls.append((name, ctx.attempt, ctx.idempotency_key))
            if len(calls) <= 2:
                raise OSError

        return Stage(name, run=run, on_success=to, retry=Retry(3, delay="1h"), **options)

    v1 = Workflow("line", stages=[step("a", "b"), step("b", "c"), step("c", "end"), Stage("end")])
    v2 = Workflow("line", stages=[step("z", "c", was="a"), step("c", "end"), Stage("end")])
    old, new = make_engine(v1), make_engine(v2)
    renamed, removed = old.start(v1), old.move(old.start(v1), "b")
    old.run_due()
    first_key = next(key for name, _, key in calls if name == "a")
    assert routes(new.migrate(v2, stages={"b": "c"})) == [("a", "z", 1), ("b", "c", 1)]
    new.run_due()
    assert new.get(removed.id).stage == "end"
    assert [call[:2] for call in calls[2:]] == [("c", 1)]
    advance(new, "1d")
    assert calls[3] == ("z", 2, first_key)
    assert new.get(renamed.id).stage == "end"


def test_a_stage_mapped_to_an_end_finishes_its_instances(make_engine):
    v1, v2 = contract(reminded=[]), contract("legal")
    id, new = make_engine(v1).start(v1).id, make_engine(v2)
    assert routes(new.migrate(v2, stages={"review": "signed"})) == [("review", "signed", 1)]
    assert (new.get(id).status, new.inbox(ann), new.next_due()) == ("completed", [], None)
    assert new.counts(v2, status="completed") == {"signed": 1}


@dataclass
class Before:
    name: str
    euros: float | None = None


@dataclass
class After:
    customer: str
    cents: int
    urgent: bool = False


def bill(data, run=lambda data: None, stage="price", **options):
    pay = Stage("pay", actions=[Action("paid", to="end")])
    return Workflow("bill", data=data, stages=[Stage(stage, run=run, on_success="pay", **options), pay, Stage("end")])


def reshape(fields):
    fields["customer"], fields["cents"] = fields.pop("name"), round(fields.pop("euros") * 100)


@pytest.mark.all_variants
def test_a_function_reshapes_the_data_and_an_instance_that_it_fails_stays_untouched(make_engine, clock):
    v1, v2 = bill(Before), bill(After)
    old, new = make_engine(v1), make_engine(v2)
    good, bad = old.start(v1, Before("Ada", 1.5)), old.start(v1, Before("Bo"))
    new.run_due()
    assert new.get(good.id).incident.code == "data-mismatch"
    untouched = new.get(bad.id)

    assert "customer: it is required" in new.migrate(v2).failures[0].message
    assert "Did you mean 'urgent'" in new.migrate(v2, data=lambda fields: {"urgnt": True}).failures[0].message
    assert "must be a dict" in new.migrate(v2, data=lambda fields: 1).failures[0].message
    report = new.migrate(v2, data=reshape)
    [failure] = report.failures
    assert (report.migrated, failure.id, failure.stage, failure.code) == (1, bad.id, "price", "data-failed")
    assert "TypeError" in failure.message
    assert new.get(bad.id) == untouched
    assert new.get(good.id).fields == {"customer": "Ada", "cents": 150, "urgent": False}
    assert new.state_at(good.id, clock.now()).fields == new.get(good.id).fields

    async def fallback(fields):
        return {"customer": fields["name"], "cents": 0}

    assert new.migrate(v2, data=fallback).migrated == 1
    new.run_due()
    assert [(one.stage, one.data) for one in new.list(v2)] == [("pay", After("Ada", 150)), ("pay", After("Bo", 0))]


def test_no_value_is_lost_unless_the_function_drops_it(make_engine):
    v1 = contract(fields=[Field("gone", type=str)])
    v2 = contract(fields=[Field("twice", type=int, initial_value=F.n * 2)])
    v3 = contract(fields=[Field("twice", type=int), Field("region", type=str, required=True)])
    id = make_engine(v1).start(v1, {"n": 2, "gone": "x"}).id
    engine = make_engine(v2)
    engine.migrate(v2)
    assert engine.get(id).fields == {"n": 2, "gone": "x", "twice": 4}
    make_engine(v3).migrate(v3, data=lambda fields: {"region": "eu"})
    assert engine.get(id).fields == {"n": 2, "twice": 4, "region": "eu"}


class Held:
    """A handler that waits to be let go."""

    def __init__(self):
        self.calls, self.go = 0, threading.Event()

    def __call__(self, data):
        self.calls += 1
        assert self.go.wait(60)
        data.euros = 12.5


def test_a_running_job_crosses_a_renaming_and_runs_once(url):
    held = Held()
    v1, v2 = bill(Before, held), bill(Before, held, "quote", was="price")
    with Engine(url, [v1]) as old, Engine(url, [v2]) as new, Worker(old):
        id = old.start(v1, Before("Ada")).id
        eventually(lambda: held.calls)
        assert routes(new.migrate(v2)) == [("price", "quote", 1)]
        assert new.run_due() == 0
        held.go.set()
        eventually(lambda: new.get(id).stage == "pay")
        assert (held.calls, new.get(id).data.euros) == (1, 12.5)


def test_reshaping_waits_for_a_running_job_so_that_its_result_is_reshaped_too(url):
    held = Held()
    v1, v2 = bill(Before, held), bill(After)
    with Engine(url, [v1]) as old, Engine(url, [v2]) as new, Worker(old):
        id = old.start(v1, Before("Ada", 0)).id
        eventually(lambda: held.calls)
        assert [one.code for one in new.migrate(v2, data=reshape, wait="0s").failures] == ["job-running"]
        assert new.get(id).version == v1.version
        report = new.migrate(v2, data=reshape, wait="60s", progress=lambda *_: held.go.set())
        assert (routes(report), report.ok) == ([("pay", "pay", 1)], True)
        assert (held.calls, new.get(id).data) == (1, After("Ada", 1250))


def test_a_result_whose_lease_had_lapsed_cannot_land_on_reshaped_data(url, clock):
    held = Held()
    v1, v2 = bill(Before, held), bill(After)
    later = type(clock)(clock.now() + timedelta(hours=1))
    with Engine(url, [v1], clock=clock) as old, Engine(url, [v2], clock=later) as new:
        id = old.start(v1, Before("Ada", 1)).id
        frozen = threading.Thread(target=old.run_due)
        frozen.start()
        eventually(lambda: held.calls)
        assert new.migrate(v2, data=reshape).migrated == 1
        held.go.set()
        frozen.join()
        assert "discard" in [event.cause for event in new.history(id)]
        assert "euros" not in new.get(id).fields


def test_an_interrupted_migration_resumes_and_changes_each_instance_once(make_engine):
    v1, v2 = contract(), contract(expire="6d")
    make_engine(v1).start_many(v1, [{"n": 1}] * 300)
    new = make_engine(v2)

    def interrupt(done, total):
        raise InterruptedError

    def double(fields):
        fields["n"] *= 2

    with pytest.raises(InterruptedError):
        new.migrate(v2, data=double, progress=interrupt)
    assert 0 < new.migrate(v2, data=double).migrated < 300
    assert {(one.version, one.fields["n"]) for one in new.list(v2)} == {(v2.version, 2)}


def test_a_stale_process_cannot_downgrade_by_accident(make_engine, url):
    v1, v2 = contract(), contract(expire="6d")
    old, new = make_engine(v1), make_engine(v2)
    id = old.start(v1).id
    new.migrate(v2)
    stored = dump(url)
    for engine in old, make_engine(v1):
        with pytest.raises(Conflict, match="downgrade=True") as refusal:
            engine.migrate(v1)
        assert refusal.value.code == "downgrade"
    assert dump(url) == stored
    assert old.migrate(v1, downgrade=True).migrated == 1
    assert old.get(id).version == v1.version


def test_mistaken_arguments_are_refused_before_anything_moves(make_engine):
    v1, v2 = contract(), contract("legal")
    one, new = make_engine(v1).start(v1), make_engine(v2)
    for arguments, hint in [
        ({"stages": {"reveiw": "legal"}}, "Did you mean 'review'"),
        ({"stages": {"review": "lgal"}}, "Did you mean 'legal'"),
        ({"stages": ["review"]}, "must be a dict"),
        ({"data": {"n": 1}}, "takes a function"),
        ({"progress": True}, "takes a function"),
    ]:
        with pytest.raises(InvalidInput, match=hint):
            new.migrate(v2, **arguments)
    assert new.get(one.id) == one


@pytest.mark.all_variants
def test_it_joins_the_callers_transaction_and_honours_idempotency_keys(make_engine, url):
    v1, v2 = contract(), contract(expire="6d")
    old = make_engine(v1)
    plain, keyed = old.start(v1), old.start(v1)
    old.claim(keyed.id, actor=ann, idempotency_key="deploy")
    with Engine(url, [v2], clock=old.clock) as new, connect(url) as connection:
        assert new.migrate(v2, connection=connection).migrated == 2
        connection.rollback()
        assert new.get(plain.id) == plain
        report = new.migrate(v2, idempotency_key="deploy")
        assert (report.migrated, [(one.id, one.code) for one in report.failures]) == (1, [(keyed.id, "key-conflict")])
        with pytest.raises(Conflict):
            new.abort(plain.id, idempotency_key="deploy")


def test_a_pending_effect_crosses_only_to_a_version_that_has_it(make_engine):
    def post(effects, beat):
        send = Action("send", to="sent", effects=[Effect(name) for name in effects])
        sent = Stage("sent", actions=[Action("close", to="end")], timers=[Every("beat", interval=beat, run=print)])
        return Workflow("post", stages=[Stage("draft", actions=[send]), sent, Stage("end")])

    v1, v2, v3 = post(["mail"], "1d"), post([], "1d"), post(["mail"], "2d")
    old = make_engine(v1)
    one = old.fire(old.start(v1), "send")
    assert "Effect 'mail' is pending" in make_engine(v2).migrate(v2).failures[0].message
    new = make_engine(v3)
    assert new.migrate(v3).ok
    assert new.get(one.id).effects == one.effects


def family(child_stage="open", **options):
    part = Workflow("part", stages=[Stage(child_stage, actions=[Action("close", to="closed")]), Stage("closed")])
    spawn = Action("split", when=True, spawn=Spawn(part, for_each="[1, 2]"))
    gather = Action("gather", when="count($subworkflows[status == 'active']) == 0", status="done")
    waiting = Stage(
        options.pop("stage", "waiting"),
        activities=[Activity("parts", actions=[spawn, gather])],
        transitions=[
            Transition("legal", when="count($subworkflows[stage == 'legal']) == 2 && $fields.eager"),
            Transition("done"),
        ],
        **options,
    )
    return Workflow("whole", fields=[Field("eager", type=bool)], stages=[waiting, Stage("legal"), Stage("done")])


def test_parents_and_children_migrate_apart_and_nothing_is_spawned_again(make_engine):
    v1, v2 = family(), family("legal", stage="gathering", was="waiting")
    old, new = make_engine(v1), make_engine(v2)
    parent, eager = old.start(v1, {"eager": False}), old.start(v1, {"eager": True})
    assert new.migrate(v2).migrated == 2
    assert new.counts("part") == {"open": 4}
    assert new.migrate("part", stages={"open": "legal"}).migrated == 4
    assert new.get(eager.id).stage == "legal"
    new.fire_many(new.list(parent=parent.id), "close")
    assert new.get(parent.id).stage == "done"


def test_an_instance_that_the_new_rules_would_stall_stays_untouched(make_engine):
    def whole(*actions):
        work = Activity("work", actions=[*actions, Action("finish", status="done")])
        stages = [Stage("open", activities=[work], transitions=[Transition("done")]), Stage("done")]
        return Workflow("whole", fields=[Field("size", type=int)], stages=stages)

    size = Field("size", type=int)
    small = Field("small", type=int, initial_value=F.size, validation={"max": 5})
    first = Stage("open", fields=[small], actions=[Action("close", to="end")])
    part = Workflow("part", fields=[size], stages=[first, Stage("end")])
    v1 = whole()
    v2 = whole(Action("split", when=True, spawn=Spawn(part, for_each=F.size, with_={"size": Var.row})))
    _, bad, _ = make_engine(v1).start_many(v1, [{"size": 1}, {"size": 9}, {"size": 2}])
    new = make_engine(v2)
    report = new.migrate(v2)
    assert (report.migrated, [one.id for one in report.failures]) == (2, [bad.id])
    assert (new.get(bad.id), new.counts("part")) == (bad, {"open": 2})


def test_a_row_that_the_database_refuses_does_not_hold_back_its_batch(sqlite_url):
    v1, v2 = contract(), contract(expire="6d")
    with Engine(sqlite_url, [v1]) as old, Engine(sqlite_url, [v2]) as new:
        _, bad, _ = old.start_many(v1, [{}] * 3)
        with connect(sqlite_url) as connection:
            connection.execute(
                f"create trigger veto before update on stagework_instances when old.id = '{bad.id}' "
                "begin select raise(abort, 'Not this one'); end"
            )
        report = new.migrate(v2)
        assert (report.migrated, [one.id for one in report.failures]) == (2, [bad.id])
        assert new.get(bad.id) == bad


def test_migrating_beside_busy_workers_misses_none_and_runs_nothing_twice(url):
    runs = []

    def step(data, ctx):
        runs.append(ctx.idempotency_key)
        data["n"] += 1

    def line(first, was=None):
        stages = [Stage(first, was=was, run=step, on_success="b"), Stage("b", run=step, on_success="wait")]
        rest = [Stage("wait", actions=[Action("close", to="end")]), Stage("end")]
        return Workflow("line", fields=[Field("n", type=int)], stages=[*stages, *rest])

    v1, v2 = line("c"), line("z", "c")
    with Engine(url, [v1]) as old, Engine(url, [v2]) as new:
        old.start_many(v1, [{"n": 0}] * 600)
        with Worker(old), Worker(new):
            eventually(lambda: runs)
            report = new.migrate(v2, data=lambda fields: {"n": fields["n"] + 100}, wait="60s")
            eventually(lambda: new.counts(v2) == {"wait": 600})
        assert (report.migrated, report.ok, len(runs), len(set(runs))) == (600, True, 1200, 1200)
        assert {(one.version, one.fields["n"]) for one in new.list(v2)} == {(v2.version, 102)}


def test_the_data_function_may_return_an_object_of_the_new_class(make_engine):
    @dataclass
    class Terms:
        n: int
        months: int

    stages = [Stage("review", actions=[Action("sign", to="signed")]), Stage("signed")]
    old = Workflow("terms", fields=[Field("n", type=int)], stages=stages)
    id = make_engine(old).start(old, {"n": 2}).id
    engine = make_engine(Workflow("terms", data=Terms, stages=stages))
    assert engine.migrate("terms", data=lambda fields: Terms(fields["n"], 12)).failures == ()
    assert engine.get(id).data == Terms(2, 12)
