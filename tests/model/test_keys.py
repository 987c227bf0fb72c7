"""Repeated and simultaneous calls: business keys, idempotency keys and requirements."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from stagework import Action, Effect, Engine, F, Field, InvalidInput, Op, Refused, Requirement
from tests.model.support import desk, refusal

shop = desk(
    Action("take", ops=[Op.dec("stock")]),
    fields=[Field("stock", type=int, initial_value=2, editable=True)],
    activity={"requirements": [Requirement("in-stock", query=F.stock > 0)]},
)


def test_a_business_key_starts_one_instance(make_engine):
    engine = make_engine(shop)
    run = engine.fire(engine.start(shop, {"stock": 5}, key=42), "take")
    assert engine.start(shop, {"stock": 5}, key="42") == engine.find(shop, 42) == run
    assert refusal(engine.start, shop, {"stock": 4}, key=42) == "key-conflict"
    assert refusal(engine.start, shop, {"stock": 5}, key=42, context={"by": "mail"}) == "key-conflict"
    assert refusal(engine.start, shop, key=42) == "key-conflict"
    assert engine.start(shop, key=7) == engine.start(shop, {"stock": 2}, key=7)
    assert engine.start(shop, idempotency_key="a") == engine.start(shop, idempotency_key="a")
    assert len(engine.list()) == 3


def test_a_batch_starts_whole_or_not_at_all(make_engine):
    engine = make_engine(shop)
    with pytest.raises(InvalidInput, match=r"rows\[1\]: stock"):
        engine.start_many(shop, [{}, {"stock": "many"}])
    assert refusal(engine.start_many, shop, [{"stock": 1}, {"stock": 2}], keys=["a", "a"]) == "key-conflict"
    assert engine.list() == engine.start_many(shop, []) == []
    a, b, again, loose = engine.start_many(shop, ({"stock": n} for n in (1, 2, 1, 1)), keys=["a", "b", "a", None])
    assert (again, engine.list()) == (a, [a, b, loose])
    assert engine.start_many(shop, [{}, {}], idempotency_key="k") == engine.start_many(
        shop, [{}, {}], idempotency_key="k"
    )


def test_an_idempotency_key_lasts_for_life_and_a_refusal_does_not_use_it(make_engine, clock):
    engine = make_engine(shop)
    id = engine.start(shop, {"stock": 0}).id
    assert refusal(engine.fire, id, "take", idempotency_key="k") == "requirements-unmet"
    engine.edit(id, {"stock": 2})
    engine.fire(id, "take", idempotency_key="k")
    assert refusal(engine.fire, id, "close", idempotency_key="k") == "key-conflict"
    assert refusal(engine.abort, id, idempotency_key="k") == "key-conflict"
    engine.fire(id, "close")
    clock.jump("400d")
    assert engine.fire(id, "take", idempotency_key="k").fields == {"stock": 1}
    assert engine.fire(engine.start(shop), "take", idempotency_key="k").fields == {"stock": 1}


def test_simultaneous_calls_share_a_key_and_cannot_overdraw_a_requirement(url):
    def start_and_take(_):
        id = engine.start(shop, key="one").id
        with suppress(Refused):
            return engine.fire(id, "take")

    with Engine(url, [shop]) as engine, ThreadPoolExecutor(6) as pool:
        assert len([*filter(None, pool.map(start_and_take, range(6)))]) == 2
        assert [run.fields for run in engine.list()] == [{"stock": 0}]


def test_computed_ops_of_a_completion_are_applied_once_under_a_key(make_engine):
    flow = desk(Action("ask", effects=[Effect("quote")]), fields=[Field("n", type=int, initial_value=1)])
    engine = make_engine(flow)
    id = engine.fire(engine.start(flow), "ask").id
    for _ in range(2):
        assert engine.complete_effect(id, "quote", ops=[Op.set("n", F.n + 1)], idempotency_key="k").fields == {"n": 2}
