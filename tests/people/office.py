"""The people of the tests on approvals."""

from stagework import Actor

ANN = Actor("ann", name="Ann", manager="max")
MAX = Actor("max", roles=["board"], name="Max", manager="dee")
SUE = Actor("sue", roles=["board"], name="Sue", manager="dee")
TOM = Actor("tom", roles=["board"], name="Tom", manager="dee")
DEE = Actor("dee", roles=["board"], name="Dee")
OPS = Actor("ops", roles=["operator"])
PEOPLE = [ANN, MAX, SUE, TOM, DEE, OPS]


def asked(engine):
    """The ids of those whose inbox has anything."""
    return [person.id for person in PEOPLE if engine.inbox(person)]
