"""Bad input to any call gets a typed error that names the cause, and writes nothing."""

from datetime import datetime

import pytest

from stagework import Action, Actor, Field, InvalidInput, NotAvailable, NotFound, Stage, StageworkError, Workflow
from tests.engine.kit import T0
from tests.support.refusals import refused

flow = Workflow(
    "flow",
    fields=[Field(name, type=kind, editable=True) for name, kind in [("n", float), ("text", str), ("blob", "json")]],
    stages=[
        Stage("open", actions=[Action("now", to="later", accept=["n", "text", "blob"])]),
        Stage("later", actions=[Action("then", to="done", accept=["n", "text", "blob"])]),
        Stage("done"),
    ],
)


def nested(depth):
    value = 0
    for _ in range(depth):
        value = [value]
    return value


VALUES = [
    ({"n": "seven"}, "n: "),
    ({"n": True}, "n: "),
    ({"n": float("nan")}, "nan"),
    ({"blob": [float("inf")]}, "inf"),
    ({"text": "a\0b"}, "NUL"),
    ({"blob": {"a\0": 1}}, "NUL"),
    ({"text": "\ud800"}, "surrogate"),
    ({"blob": object()}, "type object"),
    ({"blob": b"bytes"}, "type bytes"),
    ({"blob": {1: 2}}, "text keys"),
    ({"blob": 10**5000}, "digits"),
    ({"blob": datetime(2030, 1, 1)}, "time zone"),
    ({"blob": nested(65)}, "64 levels"),
    ({"blob": nested(100_000)}, "64 levels"),
    ({"text": "é" * 2**19}, "1 MiB"),
    ({"txet": "a"}, "Did you mean 'text'"),
    ({1: "a"}, "1"),
    ({"a\0": "a"}, "a"),
    (["n"], "list"),
    ("n", "str"),
]


@pytest.fixture
def engine(make_engine):
    engine = make_engine(flow)
    one = engine.start(flow, key="one")
    yield engine
    assert (engine.list(), len(engine.history(one)), engine.next_due()) == ([one], 1, None)


def test_values_that_cannot_be_stored_are_refused_by_every_call_that_takes_them(engine):
    id = engine.find(flow, "one").id
    calls = [
        lambda values, **how: engine.start(flow, values, **how),
        lambda values, **how: engine.start_many(flow, [{}, values], **how),
        lambda values, **how: engine.fire(id, "now", values, **how),
        lambda values, **how: engine.send(id, "now", values, **how),
        lambda values, **how: engine.send(id, "then", values, **how),
        lambda values, **how: engine.edit(id, values, **how),
    ]
    for values, words in VALUES:
        for call in calls:
            for how in {}, {"idempotency_key": "k"}:
                with pytest.raises(InvalidInput, match=words) as caught:
                    call(values, **how)
                assert len(str(caught.value)) < 1_000


def test_values_at_the_limits_are_taken_whole(make_engine):
    engine = make_engine(flow)
    values = {"blob": nested(64), "text": "x" * (2**20 - 1_000), "n": 1e308}
    one = engine.fire(engine.start(flow), "now", values, idempotency_key="k")
    assert engine.get(one).fields == engine.state_at(one, T0).fields == engine.history(one)[-1].input == values


def test_every_call_checks_its_instance_and_the_keywords_that_they_share(engine):
    id = engine.find(flow, "one").id
    writes = {
        "fire": ["now"],
        "send": ["then"],
        "edit": [{"n": 1}],
        "complete_effect": ["mail"],
        "reset_activity": ["work"],
        "move": ["later"],
        **{name: [] for name in ("undo", "abort", "retry")},
    }
    for name, rest in (writes | {"state_at": [T0], **{name: [] for name in ("get", "history", "refresh")}}).items():
        for target in "0" * 24, "", "a\0", "'; --", id.upper(), "x" * 10**6:
            with refused(NotFound, "instance-unknown"):
                getattr(engine, name)(target, *rest)
        for target in None, 7, [id], flow:
            with pytest.raises(InvalidInput, match="Instance, its id or a Match"):
                getattr(engine, name)(target, *rest)
    keywords = {
        "actor": (["mia", {"id": "mia"}], "Actor"),
        "reason": ([7, "a\0", "x" * 10_001], "reason"),
        "idempotency_key": (["", 1.5, "a\0", "x" * 501], "idempotency key"),
        "expect": ([7, ["etag"]], "etag"),
        "connection": (["sqlite://", object()], "connection"),
    }
    for name, rest in writes.items():
        for keyword, (values, words) in keywords.items():
            for value in values:
                with pytest.raises(InvalidInput, match=words):
                    getattr(engine, name)(id, *rest, **{keyword: value})


@pytest.mark.all_variants
def test_unknown_names_and_wrong_arguments_are_named(engine):
    id = engine.find(flow, "one").id
    for error, words, call in [
        (NotAvailable, "Did you mean 'now'", lambda: engine.fire(id, "noww")),
        (NotAvailable, "does not offer 'then'", lambda: engine.fire(id, "then")),
        (NotAvailable, "no activity 'x'", lambda: engine.fire(id, "now", activity="x")),
        (NotAvailable, "Did you mean 'then'", lambda: engine.send(id, "thenn")),
        (NotAvailable, "activity 'x'", lambda: engine.send(id, "then", activity="x")),
        (NotAvailable, "no activity 'x'", lambda: engine.reset_activity(id, "x")),
        (NotAvailable, "nothing to undo", lambda: engine.undo(id)),
        (NotFound, "No effect 'x'", lambda: engine.complete_effect(id, "x")),
        (NotFound, "Did you mean 'flow'", lambda: engine.start("flwo")),
        (NotFound, "Did you mean 'flow'", lambda: engine.bind("flwo")),
        (InvalidInput, "Did you mean 'later'", lambda: engine.move(id, "latre")),
        (InvalidInput, "must be text", lambda: engine.move(id, None)),
        (InvalidInput, "takes an Actor", lambda: engine.took_part(id, "mia")),
        (InvalidInput, "must be text", lambda: engine.fire(id, Action("now"))),
        (InvalidInput, "NUL", lambda: engine.fire(id, "no\0w")),
        (InvalidInput, "ttl", lambda: engine.send(id, "then", ttl=60)),
        (InvalidInput, "negative", lambda: engine.send(id, "then", ttl="-1h")),
        (InvalidInput, "mode", lambda: engine.edit(id, {"n": 1}, mode="add")),
        (InvalidInput, "scope", lambda: engine.edit(id, {"n": 1}, scope="all")),
        (InvalidInput, "'done' or 'failed'", lambda: engine.complete_effect(id, "x", status="ok")),
        (InvalidInput, "'active' or 'skipped'", lambda: engine.reset_activity(id, "x", "done")),
        (InvalidInput, "list of instances", lambda: engine.fire_many(id, "now")),
        (InvalidInput, "Instance, its id or a Match", lambda: engine.fire_many([id, None], "now")),
        (InvalidInput, "must be a dict", lambda: engine.fire_many([id], "now", [1])),
        (InvalidInput, "time zone", lambda: engine.state_at(id, datetime(2030, 1, 1))),
        (InvalidInput, "limit", lambda: engine.history(id, limit=-1)),
        (InvalidInput, "after", lambda: engine.history(id, after="third")),
        (InvalidInput, "key", lambda: engine.start(flow, key=1.5)),
        (InvalidInput, "context", lambda: engine.start(flow, context=[1])),
        (InvalidInput, "NUL", lambda: engine.fire(id, "now", actor=Actor("a\0"))),
    ]:
        with pytest.raises(StageworkError, match=words) as caught:
            call()
        assert type(caught.value) is error
