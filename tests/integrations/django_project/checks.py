"""The project's own tests, for `django test`."""

import time
from contextlib import suppress
from types import SimpleNamespace

from django.contrib.auth.models import Group, User
from django.db import connection, transaction
from django.test import TestCase, TransactionTestCase
from shop.flows import engine, pay, place_order, sales
from shop.models import Order

from stagework import Actor, Worker
from stagework.integrations.django import signed_in


class InATransaction(TestCase):
    def test_a_payment_that_comes_early_and_twice_ships_once(self):
        id = place_order()
        assert [pay(id).stage, pay(id).stage] == ["reserving", "reserving"]
        engine.run_due()
        assert (pay(id).stage, Order.objects.get().shipments) == ("shipped", 1)

    def test_a_call_joins_the_transaction_unasked(self):
        with suppress(KeyError), transaction.atomic():
            place_order()
            assert engine.counts(sales) == {"reserving": 1}
            raise KeyError
        assert engine.counts(sales) == {}

    def test_a_session_cookie_names_the_actor_while_it_is_valid(self):
        mia = User.objects.create(username="mia")
        mia.groups.add(Group.objects.create(name="manager"))
        self.client.force_login(mia)
        request = SimpleNamespace(cookies={"sessionid": self.client.cookies["sessionid"].value})
        assert signed_in(request) == Actor(mia.pk, ["manager"])
        assert signed_in(SimpleNamespace(cookies={})) is None
        assert signed_in(SimpleNamespace(cookies={"sessionid": "a" * 32})) is None
        User.objects.update(is_active=False)
        assert signed_in(request) is None


class WithCommits(TransactionTestCase):
    def test_the_orms_writes_go_with_a_result_that_fails(self):
        id = pay(place_order(lost=True)).id
        engine.run_due()
        assert (engine.get(id).stage, Order.objects.get().shipments) == ("lost", 0)

    def test_a_worker_outlives_its_connections(self):
        with Worker(engine, concurrency=1):
            for _ in range(2):
                id, until = pay(place_order()).id, time.monotonic() + 30
                while engine.get(id).status == "running" and time.monotonic() < until:
                    time.sleep(0.01)
                assert engine.get(id).stage == "shipped"
                if connection.vendor == "postgresql":
                    others = "pg_stat_activity where datname = current_database() and pid <> pg_backend_pid()"
                    connection.cursor().execute(f"select pg_terminate_backend(pid) from {others}")
        assert [order.shipments for order in Order.objects.all()] == [1, 1]
