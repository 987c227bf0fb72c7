import os
from contextlib import contextmanager
from decimal import Decimal
from uuid import uuid4

import pytest
from asgiref.sync import async_to_sync
from django.db import models, transaction

from stagework import Action, Actor, AsyncEngine, Engine, F, Field, Guard, GuardDenied, InvalidInput, Stage, Workflow
from stagework.integrations.django import DjangoDatabase, enforce_guards, reference
from tests.integrations.flows import audit
from tests.support.django_app import use_database
from tests.support.django_app.models import Note, Order, Reminder, Tag


class PaidOrder(Order):
    class Meta:
        proxy = True
        app_label = "auth"  # which creates no table for it


class Extra(models.Model):
    """The models of `extra_tables`. Only those refer to them, so that other tests need not create them."""

    class Meta:
        abstract = True
        app_label = "auth"


class Site(Extra):
    code = models.UUIDField(primary_key=True, default=lambda: uuid4().hex)
    name = models.TextField()


class Owner(Extra):
    number = models.AutoField(primary_key=True)
    rating = models.IntegerField(default=0)


class Shop(Site, Owner):
    class Meta:
        app_label = "auth"


class Hall(Extra):
    pass


class Shelf(Extra):  # from Django 6.1 on, the database follows these keys
    hall = models.ForeignKey(Hall, on_delete=getattr(models, "DB_CASCADE", models.CASCADE))


class Slot(Extra):
    pk = models.CompositePrimaryKey("row", "column")
    row = models.IntegerField(default=1)
    column = models.TextField(default="a")
    shelf = models.ForeignKey(Shelf, null=True, on_delete=getattr(models, "DB_SET_NULL", models.SET_NULL))


EXTRAS = Site, Owner, Shop, Hall, Shelf, Slot
for extra in EXTRAS:
    extra._meta.db_table += f"_{os.getpid()}"  # test processes may share one PostgreSQL database


@contextmanager
def extra_tables(connection):
    with connection.schema_editor() as editor:
        for model in EXTRAS:
            editor.create_model(model)
    try:
        yield
    finally:
        with connection.schema_editor() as editor:
            for model in reversed(EXTRAS):
                editor.delete_model(model)


def freezing(*types):
    fields = [Field("record", type="subject", types=list(types))]
    frozen = Stage("frozen", guards=[Guard("freeze", id_refs=F.record)], actions=[Action("lift", to="done")])
    return Workflow("freezing", fields=fields, stages=[frozen, Stage("done")])


@pytest.fixture
def connection(url):
    with use_database(url) as connection:
        Order.objects.bulk_create([Order(id=id, reference=str(id), total=10) for id in (1, 2, 3)])
        Note.objects.create(id=7, order_id=2)
        yield connection


def change(id, model=Order, only=None, **values):
    order = model.objects.get(id=id)
    for name, value in values.items():
        setattr(order, name, value)
    order.save(update_fields=only)


def denied(write, *args, **kwargs):
    with pytest.raises(GuardDenied) as caught:
        write(*args, **kwargs)
    return str(caught.value)


def test_a_model_obeys_guards_until_they_are_lifted(url, connection):
    with Engine(url, [audit]) as engine, enforce_guards(engine, Order, Note) as guards:
        run = engine.start(audit, {"order": 1, "note": 7})
        assert "update order '1'" in denied(change, 1, status="paid")
        assert "update order '1'" in denied(change, 1, PaidOrder, status="paid")
        assert "update order '1'" in denied(Order(id=1, reference="other").save)
        assert "delete order '1'" in denied(Order.objects.filter(id=1).delete)
        assert "delete note '7'" in denied(Order.objects.get(id=2).delete)
        assert "create note" in denied(Note.objects.create, order_id=3)
        denied(change, 1, total="15.01")
        denied(change, 1, total=models.F("total") + 6)
        assert (Order.objects.get(id=1).status, Note.objects.count()) == ("new", 1)

        change(3, status="paid")
        change(1, only=["total"], total=Decimal(15), status="not saved")
        change(1, total=models.F("total") + 5)
        with guards.acting_as(Actor("auditor")):
            change(1, status="seen")
        denied(change, 1, status="paid")

        engine.fire(run, "lift")
        change(1, status="paid")
        assert Order.objects.values_list("status", "total").get(id=1) == ("paid", 20)


def stored():
    return list(Order.objects.order_by("id", "tags").values_list("id", "status", "total", "label", "tags"))


def test_writes_that_send_no_signal_are_checked_and_undone(url, connection):
    red, blue = Tag.objects.create(), Tag.objects.create()
    order, note = Order.objects.get(id=1), Note.objects.get()
    order.tags.add(red)
    blue.labelled.add(order)
    upsert = {"update_conflicts": True, "update_fields": ["status"]}
    with Engine(url, [audit]) as engine, enforce_guards(engine, Order, Note):
        engine.start(audit, {"order": 1, "note": 7})
        before = stored()
        for write in [
            lambda: Order.objects.update(status="paid"),
            lambda: Order.objects.filter(tags=red).update(total=models.F("total") + 6),
            lambda: Order.objects.filter(id=1).update(id=9),
            lambda: Order.objects.bulk_update([Order(id=id, status="paid") for id in (3, 1)], ["status"]),
            lambda: Order.objects.bulk_create(
                [Order(reference="1", status="x")], unique_fields=["reference"], **upsert
            ),
            lambda: Order.objects.bulk_create([Order(id=1, reference="x", status="x")], unique_fields=["pk"], **upsert),
            lambda: Order(pk="01", reference="1", status="paid").save(),
            lambda: Order(pk="01").delete(),
            lambda: Note.objects.bulk_create([Note(order_id=3)]),
            lambda: Note.objects.bulk_create([Note(order_id=3)], ignore_conflicts=True),
            lambda: order.note_set.add(note),
            lambda: order.tags.add(blue),
            lambda: blue.order_set.add(1),
            lambda: Order.tags.through.objects.update(order=3),
            order.tags.clear,
            Tag.objects.filter(id=red.id).delete,
            Tag.objects.filter(id=blue.id).delete,
        ]:
            denied(write)
            assert (stored(), Note.objects.get().order_id) == (before, 2)

        Order.objects.bulk_create([Order(id=1, reference="1")], ignore_conflicts=True)
        assert Order.objects.update(total=models.F("total") + 5) == 3
        assert Order.objects.exclude(id=1).update(status="paid") == 2
        assert Order.objects.filter(id=99).update(status="paid") == 0
        Order.objects.get(id=3).tags.set([red, blue])
        denied(Order.tags.through.objects.filter(order=3, tag=blue).update, order=1)
        assert Order.objects.filter(id=3).delete()[0] == 3


def test_a_guard_on_a_type_covers_its_subclasses(url, connection):
    Reminder.objects.create(id=8, order_id=3)
    with Engine(url, [audit]) as engine, enforce_guards(engine, Note):
        engine.start(audit, {"note": 8})
        assert "update note '8'" in denied(Reminder.objects.update, days=2)
        assert "update note '8'" in denied(Reminder.objects.update, text="other")
        assert "delete note '8'" in denied(Reminder.objects.get().delete)
        assert Reminder.objects.values_list("days", "text").get() == (1, "")


def test_a_workflow_may_call_a_model_by_a_proxys_name_or_by_its_label(url, connection):
    workflow = freezing("paidorder", "django_app.order")
    with Engine(url, [workflow]) as engine, enforce_guards(engine, Order):
        engine.start(workflow, {"record": {"type": "paidorder", "id": 1}})
        engine.start(workflow, {"record": {"type": "django_app.order", "id": 2}})
        denied(change, 1, status="paid")
        denied(change, 2, status="paid")
        change(3, status="paid")


def test_guards_follow_unusual_keys_and_the_databases_own_cascades(url, connection):
    workflow = freezing("shop", "slot")
    with extra_tables(connection), Engine(url, [workflow]) as engine, enforce_guards(engine, Shop, Slot):
        hall, empty_hall = Hall.objects.create(), Hall.objects.create()
        shop, slot = Shop.objects.create(), Slot.objects.create(shelf=Shelf.objects.create(hall=hall))
        for record in shop, slot:
            engine.start(workflow, {"record": reference(record)})
        assert reference(slot)["id"] == "1,a"
        assert DjangoDatabase().record_title("slot", "1,a") == str(slot)
        denied(Site.objects.update, name="other")
        denied(Owner.objects.update, rating=5)
        denied(slot.delete)
        denied(hall.delete)
        empty_hall.delete()
        assert Slot.objects.get().shelf.hall == Hall.objects.get()


def test_the_check_sees_djangos_own_transaction_and_hooks_can_be_removed(url, connection):
    with Engine(url, [audit]) as engine:
        with enforce_guards(engine, Order), transaction.atomic():
            first = engine.start(audit, {"order": 1}, connection=connection)
            denied(change, 1, status="paid")
            engine.fire(first, "lift", connection=connection)
            change(1, status="paid")
            engine.start(audit, {"order": 1}, connection=connection)
        change(1, status="shipped")
        assert engine.counts(audit) == {"frozen": 1, "done": 1}
        with pytest.raises(InvalidInput, match="not a Django model"):
            enforce_guards(engine, Order.objects)


def test_an_async_save_is_checked_with_its_tasks_actor(url, connection):
    async def save(status):
        await Order(id=1, reference="1", status=status).asave()

    with Engine(url, [audit]) as engine, enforce_guards(engine, Order) as guards:
        engine.start(audit, {"order": 1})
        denied(async_to_sync(save), "paid")
        with guards.acting_as(Actor("auditor")):
            async_to_sync(save)("seen")
        assert Order.objects.get(id=1).status == "seen"


def test_djangos_database_is_refused_where_it_cannot_work(sqlite_url):
    with pytest.raises(InvalidInput, match="SQLite in a file"):
        Engine(DjangoDatabase())
    with use_database(sqlite_url), pytest.raises(InvalidInput, match="sync_to_async"):
        AsyncEngine(DjangoDatabase())
