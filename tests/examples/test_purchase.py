from decimal import Decimal
from pathlib import Path

from examples.purchase import Purchase, purchase
from stagework import Forbidden
from stagework.cli.people_file import read_people
from tests.engine.kit import refused

PEOPLE = {one.id: one for one in read_people(str(Path(__file__).parents[2] / "examples/people.csv"))}


def test_nobody_approves_their_own_purchase_or_raises_it_afterwards(make_engine):
    engine, (bea, cat, dee) = make_engine(purchase, people=PEOPLE.values()), map(PEOPLE.get, ("bea", "cat", "dee"))
    id = engine.start(purchase, Purchase("Desks", Decimal(900)), actor=bea).id
    with refused(engine, id, Forbidden):
        engine.fire(id, "withdraw", actor=cat)
    engine.fire(id, "endorse", {"approvers": ["bea", "dee", "cat"]}, actor=dee)
    with refused(engine, id, Forbidden):
        engine.edit(id, {"amount": 900_000}, actor=bea)
    for barred in bea, dee:
        with refused(engine, id, Forbidden):
            engine.fire(id, "approve", actor=barred)
    assert engine.fire(id, "approve", actor=cat).stage == "approved"
