"""Events, paging and `state_at`."""

from datetime import timedelta, timezone

from stagework import (
    SYSTEM,
    Action,
    Activity,
    Effect,
    Every,
    F,
    Field,
    Param,
    Retry,
    Stage,
    Timeout,
    Transition,
    Workflow,
)
from tests.engine.kit import DAY, HOUR, MIA, T0, TICK, nothing, wait
from tests.support.fronts import advance


def score(data, ctx):
    if ctx.attempt == 1:
        raise TimeoutError("slow")
    return {"score": 7}


def review(title=""):
    sign = Action("sign", params=[Param("comment", type=str)], set={"verdict": "yes", "pages": 3}, status="done")
    thank = Action("thank", when=True, effects=[Effect("mail", run=nothing)], status="done")
    stages = [
        Stage("scoring", run=score, retry=Retry(2, delay="1h", max_delay="1h"), on_success="review"),
        Stage(
            "review",
            fields=[Field("verdict", type=str, initial_value="open")],
            activities=[Activity("read", fields=[Field("pages", type=int)], actions=[sign])],
            transitions=[Transition("filed")],
            timers=[Every("nudge", interval="1d", run=lambda data: {"nudges": data["nudges"] + 1})],
        ),
        Stage("filed", activities=[Activity("wrap", actions=[thank])], timers=[Timeout("end", after="1d", to="done")]),
        Stage("done"),
    ]
    fields = [Field("score", type=int), Field("nudges", type=int, initial_value=0)]
    return Workflow("review", title=title or "Review", fields=fields, stages=stages)


def play(engine):
    one = engine.start("review", actor=MIA).id
    advance(engine, "30h")
    engine.edit(one, {"score": 8}, actor=SYSTEM, reason="A typo")
    engine.fire(one, "sign", {"comment": "Fine"}, actor=MIA, reason="Read twice")
    advance(engine, "9d")
    return one


def test_every_event_says_who_when_why_and_what(make_engine):
    engine = make_engine(flow := review())
    events = engine.history(play(engine))
    assert [
        ((e.at - T0) / HOUR, e.cause, e.name, e.to_stage, e.visit, e.actor, e.reason, e.changes) for e in events
    ] == [
        (0, "start", "review", "scoring", 1, MIA, None, {"score": None, "nudges": 0}),
        (0, "error", "scoring", None, 1, None, None, {}),
        (1, "success", "scoring", "review", 2, None, None, {"score": 7}),
        (25, "every", "nudge", None, 2, None, None, {"nudges": 1}),
        (30, "edit", "score", None, 2, SYSTEM, "A typo", {"score": 8}),
        (30, "action", "sign", None, 2, MIA, "Read twice", {"verdict": "yes", "read.pages": 3}),
        (30, "transition", "to-filed", "filed", 3, MIA, None, {}),
        (30, "trigger", "thank", None, 3, MIA, None, {}),
        (30, "effect", "mail", None, 3, None, None, {}),
        (54, "timeout", "end", "done", 4, None, None, {}),
    ]
    assert [event.seq for event in events] == list(range(1, 11))
    assert [event.from_stage for event in events if event.to_stage] == [None, "scoring", "review", "filed"]
    assert (events[5].activity, events[5].input, events[5].statuses) == ("read", {"comment": "Fine"}, {"read": "done"})
    assert {event.version for event in events} == {flow.version}
    assert make_engine().history(engine.list()[0]) == events  # it reads without the code


def test_any_page_tells_the_version_of_each_event(make_engine):
    old, new = review(), review("Second look")
    one = make_engine(old).start(old)
    advance(make_engine(old), "1h")
    engine = make_engine(new)
    engine.clock.jump("1h")
    engine.migrate(new)
    wait(engine, "1d")
    pages = [engine.history(one, after=after, limit=1) for after in range(5)]
    assert [page[0].version for page in pages] == [old.version] * 3 + [new.version] * 2
    assert [engine.state_at(one, T0 + n * HOUR).version for n in (1, 2)] == [old.version, new.version]


def test_state_at_gives_the_stage_and_the_fields_as_they_were(make_engine):
    engine = make_engine(review())
    one = play(engine)

    def then(offset):
        past = engine.state_at(one, (T0 + offset).astimezone(timezone(timedelta(hours=-5))))
        return past and (past.stage, past.status, past.fields, past.activities)

    assert then(-TICK) is None
    assert then(0 * HOUR) == then(HOUR - TICK) == ("scoring", "running", {"score": None, "nudges": 0}, {})
    assert then(25 * HOUR) == ("review", "running", {"score": 7, "nudges": 1, "verdict": "open"}, {"read": "active"})
    assert then(30 * HOUR) == ("filed", "running", {"score": 8, "nudges": 1}, {"wrap": "done"})
    assert then(999 * DAY) == ("done", "completed", {"score": 8, "nudges": 1}, {})


def test_a_long_history_is_read_in_pages_from_either_end(make_engine):
    def count_to(limit):
        return Transition("counting", when=(F.n < limit) & (F.n % 100 != 0))

    count = Activity("count", actions=[Action("count", when=True, set={"n": F.n + 1}, status="done")])
    stage = Stage("counting", activities=[count], actions=[Action("more", to="counting")], transitions=[count_to(600)])
    engine = make_engine(flow := Workflow("flow", fields=[Field("n", type=int, initial_value=0)], stages=[stage]))
    one = engine.start(flow).id
    for _ in range(5):
        engine.clock.jump("1d")
        engine.fire(one, "more")
    events = engine.history(one)
    assert [event.seq for event in events] == list(range(1, 1201))
    for newest_first in False, True:
        paged = []
        while page := engine.history(one, after=paged[-1].seq if paged else None, limit=500, newest_first=newest_first):
            paged += page
        assert paged == (events[::-1] if newest_first else events)
    assert [engine.state_at(one, T0 + day * DAY).fields["n"] for day in (0, 4, 5)] == [100, 500, 600]


def test_event_times_never_go_backwards_when_a_clock_does(make_engine, clock):
    behind, ahead = make_engine(review()), make_engine(review(), clock=type(clock)(T0 + DAY))
    one = ahead.start("review").id
    behind.abort(one)
    assert [event.at for event in behind.history(one)] == [T0 + DAY] * 2
