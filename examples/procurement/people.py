"""The directory that Stagework asks about people, and two made-up companies to fill it."""

from sqlalchemy import select

from examples.procurement.tables import Approver, Person, Sessions
from stagework import Actor

COMPANIES = {  # each person's id, role and manager
    "acme": [
        ("ann", None, "max"),
        ("max", None, "dee"),
        ("sue", None, "dee"),
        ("dee", None, None),
        ("lea", "legal", "dee"),
        ("sam", "security", "dee"),
        ("bob", None, "dee"),
        ("cat", "finance", "dee"),
        ("fay", "finance", "cat"),
        ("olga", "operator", "dee"),
        ("paperco", "supplier", None),
        ("shady", "supplier", None),
    ],
    "globex": [
        ("gus", None, "gia"),
        ("gia", None, None),
        ("lou", "legal", "gia"),
        ("sid", "security", "gia"),
        ("flo", "finance", "gia"),
        ("fin", "finance", "gia"),
        ("otto", "operator", "gia"),
        ("boltco", "supplier", None),
    ],
}
APPROVERS = [("acme", "it", "bob", 0), ("acme", "it", "cat", 10_000), ("globex", "it", "flo", 0)]


class Directory:
    def get(self, id):
        return next(iter(actors(Person.id == id)), None)

    def with_role(self, role, tenant):
        return actors(Person.tenant == tenant, Person.role == role)

    def search(self, text, tenant):
        return actors(Person.tenant == tenant, Person.name.icontains(text, autoescape=True))


def actors(*conditions):
    with Sessions() as session:
        return [as_actor(person) for person in session.scalars(select(Person).where(*conditions))]


def as_actor(person):
    roles, email = [person.role] if person.role else [], f"{person.id}@{person.tenant}.example"
    return Actor(person.id, roles, name=person.name, email=email, manager=person.manager, tenant=person.tenant)


def add_companies():
    with Sessions.begin() as session:
        if session.scalar(select(Person).limit(1)):
            return
        for tenant, people in COMPANIES.items():
            for id, role, manager in people:
                session.add(Person(id=id, tenant=tenant, name=id.title(), role=role, manager=manager))
        for tenant, cost_centre, person, above in APPROVERS:
            session.add(Approver(tenant=tenant, cost_centre=cost_centre, person=person, above=above))
