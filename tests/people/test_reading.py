import pytest

from stagework import Action, Actor, Field, InvalidInput, NotFound, Stage, Workflow
from stagework.engine.search import candidates


def fail(data):
    raise OSError("down")


stages = [
    Stage("new", actions=[Action("open", to="open"), Action("break", to="broken")]),
    Stage("open", actions=[Action("close", to="closed"), Action("note", to="open")]),
    Stage("broken", run=fail, on_success="closed"),
    Stage("closed"),
]
ticket, order = (Workflow(name, fields=[Field("n", type=int)], stages=stages) for name in ("ticket", "order"))


def numbers(instances):
    return [one.fields["n"] for one in instances]


def test_lists_are_filtered_ordered_and_paged(make_engine, clock):
    engine, ann = make_engine(ticket, order), Actor("ann")
    all = engine.start_many(ticket, [{"n": n} for n in range(12)])
    engine.start(order, {"n": 99}, key="o-1")
    clock.jump("10s")
    engine.fire_many(all[::2], "open")
    engine.fire_many([one.id for one in all[::4]], "close", actor=ann)
    engine.fire(all[1], "break")
    engine.abort(all[3])
    engine.run_due()
    assert numbers(engine.list()) == [*range(12), 99]
    assert numbers(engine.list(ticket, stage="open")) == [2, 6, 10]
    assert numbers(engine.list(stage="new", status="running")) == [5, 7, 9, 11, 99]
    assert numbers(engine.list(status="completed")) == numbers(engine.list(involving=ann)) == [0, 4, 8]
    assert numbers(engine.list(incident=True)) == [1] and engine.list(order, incident=True) == []
    for newest_first in False, True:
        pages = [engine.list("ticket", limit=5, newest_first=newest_first)]
        while pages[-1].next:
            pages.append(engine.list("ticket", limit=5, after=pages[-1].next, newest_first=newest_first))
        assert [n for page in pages for n in numbers(page)] == sorted(range(12), reverse=newest_first)
        assert len(pages) == 3
    assert engine.counts(ticket) == {"new": 5, "open": 3, "broken": 1, "closed": 3}
    assert engine.counts(ticket, status="aborted") == {"new": 1}
    stats = engine.stats(ticket)["new"]
    assert (stats.running, stats.aborted, stats.stays, stats.mean_seconds) == (4, 1, 8, 10)
    assert engine.find(order, "o-1").fields == {"n": 99} and engine.find(ticket, "o-1") is None
    assert engine.took_part(all[0], ann) and not engine.took_part(all[2], ann)


def test_a_misspelt_name_is_not_an_empty_result(make_engine):
    engine = make_engine(ticket)
    assert (engine.list(ticket, stage="open"), engine.counts(ticket)) == ([], {})
    engine.start(ticket)
    for call in engine.list, engine.counts, lambda name: engine.find(name, "k"):
        with pytest.raises(NotFound, match="Did you mean 'ticket'"):
            call("tiket")
    with pytest.raises(NotFound, match="Did you mean 'open'"):
        make_engine().list("ticket", stage="opne")
    for bad in {"status": "done"}, {"limit": -1}, {"limit": "5"}, {"after": "x"}:
        with pytest.raises(InvalidInput):
            engine.list(**bad)


def test_history_pages_in_both_directions(make_engine):
    engine = make_engine(ticket)
    id = engine.fire(engine.start(ticket), "open").id
    for _ in range(5):
        engine.fire(id, "note")

    def seqs(**page):
        return [event.seq for event in engine.history(id, **page)]

    assert (seqs(limit=3), seqs(after=5), seqs(after=7)) == ([1, 2, 3], [6, 7], [])
    assert seqs(newest_first=True, limit=3) == [7, 6, 5]
    assert (seqs(newest_first=True, after=3, limit=5), seqs(newest_first=True, after=1)) == ([2, 1], [])


def test_a_busy_person_lists_the_tasks_that_name_nobody_and_were_assigned_to_them(engine_of, monkeypatch):
    monkeypatch.setattr(candidates, "ALWAYS_GATHERED", 2)
    monkeypatch.setattr(candidates, "MOST_GATHERED", 2)
    engine, ann = engine_of(ticket), Actor("ann")
    for one in engine.start_many(ticket, [{"n": n} for n in range(6)])[:5]:
        engine.assign(one, ann)
    assert sorted(numbers(engine.list(ticket, actor=ann))) == [0, 1, 2, 3, 4]
