"""Split votes, tasks that change hands, and damaged cases, as their people read of them."""

import sqlite3
from contextlib import closing

import pytest

from stagework import SYSTEM, Action, Actor, Engine, F, Field, Stage, Workflow
from tests.console import sample
from tests.console.browsing import press, text
from tests.support.office import PEOPLE, Counted

ANN, MAX, CAT, DAN = (PEOPLE[id] for id in ("u1", "u2", "u4", "u5"))


@pytest.fixture
def people():
    return Counted()


@pytest.fixture
def lease(open_as, site, sqlite_url, clock, people):
    """`lease(**how)` starts a case whose two actions are declared with `how`."""
    engines = []

    def start(**how):
        actions = [Action("approve", to="done", **how), Action("reject", to="done", **how)]
        fields = [Field("voters", type=list[str], input=True, editable=True)]
        flow = Workflow("lease", fields=fields, stages=[Stage("board", actions=actions), Stage("done")])
        engines.append(engine := Engine(sqlite_url, [flow], clock=clock, people=people))
        site.mount(engine, PEOPLE)
        return engine, engine.start(flow, {"voters": ["u2", "u4"]}, actor=ANN).id

    yield start
    for engine in engines:
        engine.close()


@pytest.mark.parametrize(
    ("how", "can_change"),
    [
        ({"by": F.voters, "quorum": "all"}, True),
        ({"by": F.voters, "in_order": True}, False),
        ({"roles": "board", "quorum": 2}, True),
    ],
)
def test_a_split_vote_says_so_and_who_can_end_it(open_as, lease, people, how, can_change):
    people.people |= {id: Actor(id, ["board"]) for id in ("u2", "u4")}
    engine, id = lease(**how)
    engine.fire(id, "approve", actor=people.people["u2"])
    engine.fire(id, "reject", actor=people.people["u4"])
    for reader in "u1", "ops":
        page = open_as(reader, f"/instances/{id}")
        notice = text(page, ".notice.bad")
        assert ("are split" in notice, "change their vote" in notice) == (True, can_change)
        assert "not named yet" not in text(page) and "`" not in text(page)
    press(page, "Move the case")
    assert page.url.endswith("/repair")
    assert "split" in text(open_as("ops", "/incidents"), ".failure") and "`" not in text(page)


def test_the_history_says_from_whom_and_to_whom_a_part_went(open_as, lease):
    engine, id = lease(by=F.voters, quorum="all")
    for end, actor, entry in [
        (engine.release, DAN, "Dan Roy gave “Board” back to Max Müller"),
        (engine.release, MAX, "Max Müller took “Board” back"),
        (engine.claim, MAX, "Max Müller took “Board” back from Dan Roy"),
    ]:
        engine.assign(id, "u5", actor=MAX)
        end(id, actor=actor)
        assert text(open_as("u1", f"/instances/{id}"), "#history li:first-child").startswith(entry)
    engine.assign(id, "u5", actor=MAX)
    engine.edit(id, {"voters": ["u2", "u5"]}, actor=ANN)
    assert text(open_as("u1", f"/instances/{id}"), "#history li:first-child").startswith("“Board” went back to Max")


def test_the_history_says_who_lost_a_task(open_as, lease):
    engine, id = lease(by=F.voters)
    engine.claim(id, actor=MAX)
    engine.assign(id, "u4", actor=SYSTEM)
    assert "passed “Board” from Max Müller to Cat Diaz" in text(open_as("u1", f"/instances/{id}"), "#history")


def test_a_retry_that_nobody_asked_for_is_put_down_to_nobody(open_as, lease, people):
    engine, id = lease(by=F.voters, quorum="all")
    del people.people["u4"]
    engine.fire(id, "approve", actor=MAX)
    engine.retry(id, actor=PEOPLE["ops"])
    people.people["u4"] = CAT
    engine.retry(id)
    assert [event.actor for event in engine.history(id) if event.cause == "retry"][-1] is None
    history = text(open_as("u1", f"/instances/{id}"), "#history")
    assert "Olga asked for another try" in history and "The application" not in history


def test_a_damaged_case_is_no_outage_and_only_operators_learn_which(open_as, engine, site, sqlite_url):
    id = sample.buy(engine).id
    with closing(sqlite3.connect(sqlite_url.removeprefix("sqlite:///"))) as connection, connection:
        connection.execute("update stagework_instances set state = 'damaged'")
    for reader, is_told in ("employee", False), ("operator", True):
        page = open_as(reader, f"/instances/{id}")
        assert ("damaged" in text(page), id in text(page)) == (True, is_told)
        reply = page.request.get(f"{site.home}api/instances/{id}")
        assert (reply.status, reply.json()["code"], id in reply.text()) == (500, "cannot-read", is_told)
        assert "retry-after" not in reply.headers
