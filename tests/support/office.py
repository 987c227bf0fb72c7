"""A directory, and a workflow that goes to a manager and then along a chain, for the tests of every interface."""

from stagework import Action, Actor, F, Field, Stage, Timeout, Var, Workflow

PEOPLE = {
    one.id: one
    for one in [
        Actor("u1", name="Ann Lee", manager="u2"),
        Actor("u2", name="Max Müller", email="max@example.com", manager="u3"),
        Actor("u3", name="Bea <b>Bold</b>"),
        Actor("u4", name="Cat Diaz"),
        Actor("u5", name="Dan Roy"),
        Actor("u6", name="Sam Kim"),
        Actor("u7", name="Sam Kim"),
        Actor("ops", ["operator"], name="Olga"),
        Actor("far", name="Max Faraway", tenant="other"),
    ]
}

contract = Workflow(
    "contract",
    fields=[
        Field("title", type=str, required=True),
        Field("signers", type=list[str], required=True),
        Field("contact", type="actor", input=True),
    ],
    stages=[
        Stage(
            "manager",
            by=Var.starter.manager,
            actions=[Action("endorse", to="signing", exclude=Var.starter)],
            timers=[Timeout("escalate", after="2d", assign=Var.assignee.manager)],
        ),
        Stage("signing", by=F.signers, actions=[Action("sign", to="signed", in_order=True, exclude=Var.starter)]),
        Stage("signed"),
    ],
)
LEASE = {"title": "Lease", "signers": ["u3", "u4"]}


class Counted:
    """A directory that notes whom it is asked for, and that can lose a person or fail."""

    def __init__(self):
        self.people, self.asked, self.is_down = dict(PEOPLE), [], False

    def get(self, id):
        self.asked.append(id)
        if self.is_down:
            raise ConnectionError("no answer")
        return self.people.get(id)

    def with_role(self, role, tenant):
        return [one for one in self.people.values() if role in one.roles]

    async def search(self, text, tenant):
        if self.is_down:
            raise ConnectionError("no answer")
        return [one for one in self.people.values() if text.casefold() in one.name.casefold()]
