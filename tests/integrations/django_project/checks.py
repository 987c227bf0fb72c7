"""The project's own tests, for `django test`."""

import time
from contextlib import suppress
from types import SimpleNamespace

from django.contrib.auth.models import Group, User
from django.db import connection, transaction
from django.db.backends.signals import connection_created
from django.test import TestCase, TransactionTestCase
from shop.flows import engine, pay, place_order, sales
from shop.models import Order

from stagework import Action, Actor, Engine, Field, InvalidInput, Stage, Var, Worker, Workflow
from stagework.integrations.django import DjangoDatabase, DjangoUsers, signed_in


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


class Users(TestCase):
    def setUp(self):
        self.mia = User.objects.create(username="mia", first_name="Mia", last_name="Wong", email="mia@example.com")
        self.mia.groups.add(Group.objects.create(name="clerk"))
        self.customer = User.objects.create(username="wongfan")
        self.gone = User.objects.create(username="gone", is_staff=True, is_active=False)

    def test_they_are_the_directory_and_customers_are_found_only_whole(self):
        people, id = engine.people, str(self.mia.pk)
        found = people.get(id)
        assert (found.name, found.email, found.roles) == ("Mia Wong", "mia@example.com", ("clerk",))
        assert [people.get(other) for other in (str(self.gone.pk), "mia", f"0{id}", "9" * 30)] == [None] * 4
        assert people.with_role("clerk", None) == people.search("WONG", None) == people.search("", None) == [found]
        assert people.search("wongfan", None) == [Actor(self.customer.pk)]

    def test_a_project_with_ids_and_roles_of_its_own_is_not_held_to_them(self):
        stages = [Stage("open", roles="auditor", actions=[Action("close", to="done")]), Stage("done")]
        own = Engine(DjangoDatabase(), [Workflow("audit", stages=stages)])
        audit = own.assign(own.start("audit"), "from-elsewhere")
        assert audit.incident is None
        assert own.fire(audit, "close", actor=Actor("from-elsewhere", ["auditor"])).stage == "done"


class WithCommits(TransactionTestCase):
    def test_the_orms_writes_go_with_a_result_that_fails(self):
        id = pay(place_order(lost=True)).id
        engine.run_due()
        assert (engine.get(id).stage, Order.objects.get().shipments) == ("lost", 0)

    def test_a_task_goes_to_a_users_manager_in_a_worker_too(self):
        ann, boss = User.objects.create(username="ann"), User.objects.create(username="boss")
        gone = User.objects.create(username="gone", is_active=False)
        stages = [
            Stage("new", run=lambda leave: None, on_success="open"),
            Stage("open", by=Var.starter.manager, actions=[Action("grant", to="done")]),
            Stage("done"),
        ]
        leave = Workflow("leave", fields=[Field("cover", type="actor")], stages=stages)
        with self.assertRaises(InvalidInput):
            Engine(DjangoDatabase(), [leave]).start(leave, {"cover": {"id": str(gone.pk)}})
        users = DjangoUsers(manager=lambda user: boss.pk)
        with Engine(DjangoDatabase(), [leave], people=users) as own, Worker(own):
            id, until = own.start(leave, actor=users.actor(ann)).id, time.monotonic() + 30
            while own.get(id).stage == "new" and time.monotonic() < until:
                time.sleep(0.01)
            assert [task.id for task in own.inbox(users.actor(boss))] == [id]

    def test_a_stopped_worker_has_closed_the_connections_of_its_threads(self):
        opened = []

        def note(connection, **_):
            opened.append(connection)  # which also keeps the garbage collector from closing it

        connection.ensure_connection()
        connection_created.connect(note)
        with Worker(engine):
            id, until = pay(place_order()).id, time.monotonic() + 30
            while engine.get(id).status == "running" and time.monotonic() < until:
                time.sleep(0.01)
        assert opened and [one.connection for one in opened] == [None] * len(opened)

    def test_a_worker_outlives_its_connections(self):
        def end_other_sessions():
            if connection.vendor == "postgresql":
                others = "pg_stat_activity where datname = current_database() and pid <> pg_backend_pid()"
                connection.cursor().execute(f"select pg_terminate_backend(pid) from {others}")

        with Worker(engine, concurrency=1):
            for _ in range(2):
                id, until = pay(place_order()).id, time.monotonic() + 30
                while engine.get(id).status == "running" and time.monotonic() < until:
                    time.sleep(0.01)
                assert engine.get(id).stage == "shipped"
                end_other_sessions()
        assert [order.shipments for order in Order.objects.all()] == [1, 1]
