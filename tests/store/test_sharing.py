"""One database, or one engine, used from many threads and processes."""

import multiprocessing
import sqlite3
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from stagework import Actor, Engine, NotAvailable, StoreError
from stagework.errors import Conflict
from tests.store.shop import Children, address, order, order_workflow, review

pytestmark = pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")


def test_eight_processes_create_and_use_one_new_database(url):
    def work(number):
        with Engine(url, [review]) as engine:
            for n in range(15):
                engine.start(review, key=n)
                engine.fire(engine.start(review).id, "approve")
                engine.run_due()

    Children(8, work).results()
    with Engine(url, [review]) as engine:
        engine.run_due()
        assert engine.counts(review) == Counter(one.stage for one in engine.list(limit=500))
        assert engine.counts(review) == {"open": 15, "filed": 120}


def test_of_twenty_processes_that_decide_at_once_one_wins(url):
    def decide(number):
        try:
            engine.fire(
                seen if number % 4 else seen.id, "approve" if number % 2 else "reject", actor=Actor(f"p{number}")
            )
        except (Conflict, NotAvailable) as error:
            return str(error)
        return None

    with Engine(url, [review]) as engine:
        seen = engine.start(review)
        losses = [message for message in Children(20, decide).results() if message]
        [decision] = [event for event in engine.history(seen.id) if event.cause == "action"]
        assert len(losses) == 19 and all(decision.actor.id in message for message in losses)
        assert engine.run_due() == 1


@pytest.mark.parametrize("ending", ["rollback", "commit"])
def test_two_transactions_that_start_one_key_leave_one_instance(url, ending):
    connection = sqlite3.connect(address(url)) if url.startswith("sqlite") else psycopg.connect(address(url))
    with Engine(url, [review]) as engine, ThreadPoolExecutor() as threads:
        first = engine.start(review, key="k", connection=connection)
        rival = threads.submit(engine.start, review, key="k")
        with pytest.raises(TimeoutError):
            rival.result(0.05)
        getattr(connection, ending)()
        connection.close()
        assert (rival.result().id == first.id) == (ending == "commit")
        assert [one.id for one in engine.list()] == [rival.result().id]


def test_threads_share_an_engine_even_while_it_is_closed_under_them(url):
    def work(number):
        for n in range(10):
            engine.fire(engine.start(review).id, "approve")
            if (number + n) % 20 == 0:
                engine.close()

    with Engine(url, [review]) as engine, ThreadPoolExecutor(12) as threads:
        list(threads.map(work, range(12)))
        assert engine.counts(review) == {"filing": 120}


def test_a_forked_child_outlives_a_parent_that_was_busy_and_closes_first(url):
    closed, stop = multiprocessing.get_context("fork").Event(), threading.Event()

    def child(number):
        engine.start(order)
        assert closed.wait(60)
        engine.start(order)

    def busy():
        count = 0
        while not stop.is_set():
            count += bool(engine.get(engine.start(review).id))
        return count

    engine = Engine(url, [order, review])
    engine.start(review)
    with ThreadPoolExecutor() as threads:
        loads = [threads.submit(busy) for _ in range(3)]
        children = Children(3, child)
        stop.set()
    engine.close()
    closed.set()
    children.results()
    with engine:
        assert engine.counts(order) == {"packing": 6}
        assert engine.counts(review) == {"open": 1 + sum(load.result() for load in loads)}


def test_a_child_forked_inside_a_sqlite_transaction_refuses_to_use_the_file(sqlite_url):
    def child(number):
        with pytest.raises(StoreError, match="forked in the middle of a transaction"):
            engine.list()

    def pay(data, ctx):
        Children(1, child).results()

    with Engine(sqlite_url, [order_workflow(pay=pay)]) as engine:
        one = engine.start("order")
        engine.run_due()
        assert engine.fire(one.id, "pay").stage == "paid"
