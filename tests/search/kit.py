"""A workflow to search, and some purchases."""

from decimal import Decimal

from stagework import Action, Actor, Field, Stage, Workflow

MIA, ANN = Actor("mia", ["buyer"]), Actor("ann")


def purchases(*indexed, amount=Decimal, name="purchase"):
    types = {"supplier": str, "amount": amount, "customer": str, "notes": "text", "tags": list[str], "page": "doc.ref"}
    fields = [Field(one, type=kind, editable=True, indexed=one in indexed) for one, kind in types.items()]
    stages = [Stage("open", roles="buyer", actions=[Action("approve", to="done")]), Stage("done")]
    return Workflow(name, fields=fields, stages=stages)


def start_some(engine, count=30, first=0, **how):
    """Purchase n has the key PO-n and the amount n. Every third is Acme's."""
    numbers = range(first, first + count)
    rows = [{"supplier": "Globex" if n % 3 else "Acme", "amount": n} for n in numbers]
    return engine.start_many("purchase", rows, keys=[f"PO-{n}" for n in numbers], **how)


def numbers(page):
    return [int(getattr(one, "instance", one).key[3:]) for one in page]
