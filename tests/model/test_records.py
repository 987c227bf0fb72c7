"""The application's records: references to them, news of them, and guards on them."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from decimal import Decimal

import pytest

from stagework import (
    SYSTEM,
    Action,
    Actor,
    Effect,
    Engine,
    F,
    Field,
    Guard,
    GuardDenied,
    Op,
    Records,
    Refused,
    Requirement,
    Spawn,
    Stage,
    Start,
    Timeout,
    Transition,
    Var,
    Workflow,
)
from tests.model.support import desk, refusal

SUBJECT = Field("post", type="subject", types=["post"], required=True)


@dataclass
class Post:
    id: int
    title: str = "Hello"
    fee: Decimal = Decimal("9.50")


def test_a_changed_record_moves_the_instances_that_refer_to_it(make_engine):
    posts = {1: Post(1), 2: Post(2)}
    copy = Action("copy", ops=[Op.set("title", {"type": "fieldRead", "field": "post", "path": "title"})])
    flow = desk(
        copy,
        fields=[SUBJECT, Field("title", type=str)],
        stage={"transitions": [Transition("closed", when=F.post.fee >= 10)]},
    )
    engine = make_engine(flow, documents={"post": posts})
    first, second, other = engine.start_many(flow, [{"post": 1}, {"post": "1"}, {"post": {"type": "post", "id": 2}}])
    assert engine.fire(first, "copy").fields == {"post": {"type": "post", "id": "1"}, "title": "Hello"}
    posts[1].fee = posts[2].fee = Decimal("10.00")
    assert engine.document_changed("post", 1) == 2
    assert [one.stage for one in engine.list()] == ["closed", "closed", "open"]
    assert engine.document_changed("post", 1) == 0
    assert [one.id for one in engine.list(subject=("post", 1))] == [first.id, second.id]

    gone = posts.pop(2)
    assert refusal(engine.fire, other, "copy") == "requirements-unmet"
    posts[2] = gone
    assert engine.refresh(other).stage == "closed"


@pytest.mark.all_variants
def test_a_loader_may_be_async_may_list_and_may_fail(make_engine):
    outage = []

    async def load(id):
        if outage:
            raise ConnectionError("no route")
        return Post(int(id))

    latest = Field(
        "latest", type="doc.ref", initial_value={"type": "query", "query": "*[_type == 'post'] | order(id desc)[0]"}
    )
    flow = desk(
        fields=[latest],
        stage={
            "transitions": [
                Transition("closed", when="$allActivitiesDone && $fields.latest.id == 2 && $fields.latest.fee > 1")
            ]
        },
    )
    engine = make_engine(flow, documents={"post": Records(get=load, all=lambda: [Post(1), Post(2)])})
    run = engine.start(flow)
    assert run.fields == {"latest": {"type": "post", "id": "2"}}
    outage.append(True)
    run = engine.fire(run, "close")
    assert (run.activities, run.incident.code) == ({"work": "done"}, "records-unavailable")
    outage.clear()
    assert engine.refresh(run).status == "completed"


def test_references_work_without_a_loader_until_a_records_content_is_read(local):
    child = desk(name="child", fields=[SUBJECT])
    send = Action(
        "send",
        filter=~F.post.is_null(),
        effects=[Effect("tell", bindings={"id": F.post.id})],
        spawn=Spawn(child, for_each=["only"], with_={"post": F.post}),
    )
    engine = local(flow := desk(send, Action("peek", filter=F.post.title == "Hello"), fields=[SUBJECT]))
    run = engine.fire(engine.start(flow, {"post": 1}), "send")
    assert (run.incident, run.effects[0].input) == (None, {"id": "1"})
    assert len(engine.list(subject=("post", 1))) == 2
    with pytest.raises(Exception, match=r"Pass Engine\(documents=\{'post': load\}\)"):
        engine.fire(run, "peek")


@pytest.mark.parametrize(
    "rule",
    [{"type": "singleSubject"}, {"query": "count(*[subject == $fields.post.id && !defined(completedAt)]) == 0"}],
    ids=len,
)
def test_one_run_at_a_time_on_a_subject_also_in_a_race(url, rule):
    flow = desk(fields=[SUBJECT], start=Start(requirements=[Requirement("alone", **rule)]))

    def start(order):
        try:
            return engine.start_many(flow, [{"post": id} for id in range(1, 9)][::order])
        except Refused:
            return []

    with Engine(url, [flow]) as engine, ThreadPoolExecutor(4) as pool:
        [runs] = filter(None, pool.map(start, [1, -1, 1, -1]))
        assert refusal(engine.start_many, flow, [{"post": 9}, {"post": 9}]) == "requirements-unmet"
        engine.abort(runs[0])
        assert engine.start(flow, {"post": runs[0].fields["post"]}).status == "running"


def allowed(engine, *write, **how):
    try:
        engine.check_write(*write, **how)
    except GuardDenied:
        return False
    return True


@pytest.mark.parametrize("way_out", ["close", "abort", "move", "deadline"])
def test_a_guard_follows_its_field_and_is_lifted_with_the_stage(make_engine, clock, way_out):
    stage = {
        "guards": [Guard("freeze", id_refs=F.post, actions=["update"])],
        "timers": [Timeout("late", after="1d", to="closed")],
    }
    engine = make_engine(flow := desk(fields=[SUBJECT], stage=stage))
    id = engine.start(flow, {"post": 1}).id
    with pytest.raises(GuardDenied, match=f"'freeze' .* update post '1'.* {id}"):
        engine.check_write("post", 1)
    assert [allowed(engine, *write) for write in [("post", 1, "delete"), ("post", 2), ("page", 1)]] == [True] * 3
    engine.edit(id, {"post": 2}, actor=SYSTEM)
    assert [allowed(engine, "post", 1), allowed(engine, "post", 2)] == [True, False]
    {
        "close": lambda: engine.fire(id, "close"),
        "abort": lambda: engine.abort(id),
        "move": lambda: engine.move(id, "closed"),
        "deadline": lambda: clock.jump("1d"),  # no worker has to notice
    }[way_out]()
    assert allowed(engine, "post", 2)


def test_guards_match_by_pattern_or_plain_id_and_pass_only_on_true(local):
    capped = "document.after.fee <= guard.metadata.cap || identity() == guard.metadata.owner"
    guards = [
        Guard("drafts", types="page", id_patterns="draft-[*"),
        Guard(
            "fee",
            types="post",
            id_refs=F.post_id,
            predicate=capped,
            metadata={"cap": F.cap, "owner": Var.context.owner},
        ),
        Guard("truthy", types="tag", id_patterns="*", predicate="document.after.name"),
    ]
    engine = local(flow := desk(fields=[Field("post_id", type=int), Field("cap", type=int)], stage={"guards": guards}))
    engine.start(flow, {"post_id": 1, "cap": 10}, context={"owner": "mia"})
    assert [allowed(engine, "page", id) for id in ("draft-[1]", "draft-1")] == [False, True]
    assert [allowed(engine, "post", 1, after=Post(1, fee=Decimal(fee))) for fee in (10, 11)] == [True, False]
    assert [allowed(engine, "post", 1, actor=Actor(id)) for id in ("mia", "max")] == [True, False]
    assert [allowed(engine, "tag", 1, after={"name": name}) for name in (True, "x", None)] == [True, False, False]
    engine.start(flow, {"post_id": 1, "cap": 5}, context={"owner": "max"})
    assert not allowed(engine, "post", 1, after=Post(1))  # any denial wins
    assert refusal(engine.check_write, "post", 1, "updte") == "invalid-input"


def test_a_guard_takes_ids_from_any_value_and_says_when_one_names_no_record(local):
    guards = [Guard("listed", types="post", id_refs=[F.ids, Var.context.lead]), Guard("loose", id_refs=F.loose)]
    engine = local(
        flow := desk(fields=[Field("ids", type=list[int]), Field("loose", type="json")], stage={"guards": guards})
    )
    run = engine.start(flow, {"ids": [0, 1], "loose": {"name": "no id"}}, context={"lead": "2"})
    assert run.incident.code == engine.refresh(run).incident.code == "invalid-value"
    assert engine.edit(run.id, {"loose": {"type": "page", "id": 5}}, actor=SYSTEM).incident is None
    assert [allowed(engine, "post", id) for id in range(4)] == [False, False, False, True]
    assert engine.edit(run.id, {"loose": 6}, actor=SYSTEM).incident.code == "invalid-value"
    assert [allowed(engine, "page", 5), allowed(engine, "post", 0)] == [False, False]


def test_a_condition_follows_properties_and_related_objects_of_a_record_loaded_once(local):
    class Story:
        def __init__(self, id):
            loads.append(id)

        @property
        def sequel(self):
            return Post(2)

    loads = []
    transitions = [Transition("open", when=F.post.missing), Transition("closed", when=F.post.sequel.fee > 9)]
    engine = local(flow := desk(fields=[SUBJECT], stage={"transitions": transitions}), documents={"post": Story})
    assert (engine.start(flow, {"post": ("post", 1)}).stage, loads) == ("closed", ["1"])


@pytest.mark.parametrize(
    ("left", "entered", "is_delivered"),
    [
        ([Guard("freeze", id_refs=F.page)], [], True),
        ([Guard("freeze", id_refs=F.page)], [Guard("other", id_refs=F.page)], True),
        ([Guard("freeze", id_refs=Var.self)], [Guard("other", id_refs=F.page)], True),
        ([], [Guard("freeze", id_refs=Var.self)], False),
    ],
)
def test_a_waiting_message_meets_the_guards_of_the_stage_that_lets_it_in(make_engine, left, entered, is_delivered):
    flow = Workflow(
        "flow",
        fields=[Field("page", type="subject", types=["page"])],
        stages=[
            Stage("unguarded", run=lambda data: None, on_success="first"),
            Stage("first", guards=left, run=lambda data: None, on_success="second"),
            Stage("second", guards=entered, actions=[Action("close", to="done")]),
            Stage("done"),
        ],
    )
    engine = make_engine(flow, documents={"page": lambda id: {"id": id}})
    id = engine.start(flow, {"page": {"type": "page", "id": "home"}}).id
    engine.send(id, "close")
    engine.run_due()
    dropped = [event.error.code for event in engine.history(id) if event.cause == "drop"]
    assert (engine.get(id).stage, dropped) == (("done", []) if is_delivered else ("second", ["guard-denied"]))
