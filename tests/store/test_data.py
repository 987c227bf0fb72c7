"""What is stored reads back, the same on both databases."""

import json
import socket
from dataclasses import dataclass, make_dataclass

from stagework import Actor, Engine, Workflow
from tests.store.shop import order, order_workflow, review, schema_of, sql


def views(url):
    return "stagework_" if url.startswith("sqlite") else f"{schema_of(url)}."


class Unprintable(Exception):
    def __str__(self):
        raise TypeError


def test_a_value_or_error_that_cannot_be_stored_fails_only_its_own_attempt(url):
    with socket.socket() as unconnected:
        results = [{"note": value} for value in (unconnected, float("nan"), "a\0b", "\ud800")]
        results += [OSError("a\0b\ud800"), Unprintable(), {"note": r"\u0000 \ ' :p0 %s 🙂"}]
        with Engine(url, [order_workflow(pack=lambda data: results[int(data["note"])])]) as engine:
            *bad, good = engine.start_many("order", [{"note": str(n)} for n in range(len(results))])
            assert engine.run_due() == len(results)
            assert engine.get(good.id).fields == results[-1]
            assert {engine.get(one.id).stage for one in bad} == {"damaged"}
            assert all("note" in engine.history(one.id)[-1].error.message for one in bad[:4])
    assert len(sql(url, f"select detail from {views(url)}event_view where to_stage = 'damaged'")) == len(bad)


def test_instances_load_after_their_class_is_renamed(url):
    @dataclass
    class Parcel:
        weight: int

    renamed = make_dataclass("Package", [("weight", int)])
    old, new = (Workflow("post", data=data, stages=review.stages) for data in (Parcel, renamed))
    with Engine(url, [old]) as before, Engine(url, [new]) as after:
        assert after.get(before.start(old, Parcel(3)).id).data == renamed(3)


def test_a_large_batch_of_large_fields_is_one_commit(url):
    notes = [f'{n}"é' * 100_000 for n in range(24)]
    with Engine(url, [order]) as engine:
        started = engine.start_many(order, [{"note": note} for note in notes])
        assert engine.run_due() == len(notes)
        assert [engine.get(one.id).fields["note"] for one in started] == notes


def test_the_views_show_instances_and_events(url, clock):
    with Engine(url, [order], clock=clock) as engine:
        engine.start(order, {"note": "é"}, actor=Actor("ada"))
    [fields] = sql(url, f"select fields from {views(url)}instance_view where stage = 'packing'")
    assert (json.loads(fields) if isinstance(fields, str) else fields) == {"note": "é"}
    [at] = sql(url, f"select at from {views(url)}event_view where actor = 'ada' and cause = 'start'")
    assert at in (clock.now(), f"{clock.now():%Y-%m-%d %H:%M:%S}.000")
