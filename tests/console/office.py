"""A purchase that passes named people and parallel reviews, for the pages that show where a case stands."""

from stagework import Action, Actor, F, Field, Spawn, Stage, Timeout, Var, Workflow

PEOPLE = {
    one.id: one
    for one in [
        Actor("ann", name="Ann Lee", manager="max"),
        Actor("max", ["manager"], name="Max Müller", manager="dee"),
        Actor("lea", ["legal"], name="Lea Park"),
        Actor("bea", name="Bea Roy"),
        Actor("dee", ["manager"], name="Dee Okafor"),
        Actor("ops", ["operator"], name="Olga Berg"),
    ]
}


def review(name, role):
    stages = [Stage("open", roles=role, actions=[Action("clear", to="cleared")]), Stage("cleared")]
    return Workflow(name, fields=[Field("title", type=str, input=True)], stages=stages)


legal, quote = review("legal-review", "legal"), review("quote", "manager")
order = Workflow(
    "order",
    fields=[
        Field("title", type=str, required=True),
        Field("amount", type="decimal", required=True),
        Field("suppliers", type=list[str], input=True),
        Field("board", type=list[str], required=True),
        Field("note", type="text", editable=True),
    ],
    stages=[
        Stage(
            "manager",
            by=Var.starter.manager,
            actions=[
                Action("endorse", to="reviews", covers=["amount"], undoable=True),
                Action("fast-track", to="approved", filter=(F.amount < 1000) & (Var.actor.id != Var.starter.id)),
            ],
            timers=[Timeout("escalate", after="2d", assign=Var.assignee.manager)],
        ),
        Stage(
            "reviews",
            branches=[legal, Spawn(quote, for_each=F.suppliers, with_={"title": Var.row})],
            on_success="board",
        ),
        Stage("board", by=F.board, actions=[Action("approve", to="approved", in_order=True, covers=["amount"])]),
        Stage("approved"),
    ],
)
WORKFLOWS = [order, legal, quote]


def start(engine, suppliers=("Example Ltd", "Sample GmbH", "Demo SA")):
    data = {"title": "Sample: laptops", "amount": "18400.00", "suppliers": [*suppliers], "board": ["bea", "dee"]}
    return engine.start(order, data, actor=PEOPLE["ann"]).id


def in_reviews(engine, cleared=1, **how):
    """An order of which this many quotes have been cleared."""
    engine.fire(id := start(engine, **how), "endorse", actor=PEOPLE["max"])
    engine.fire_many([one.id for one in engine.list(quote, parent=id)[:cleared]], "clear", actor=PEOPLE["dee"])
    return id


def at_the_board(engine):
    id = in_reviews(engine, cleared=3)
    engine.fire(engine.list(legal, parent=id)[0].id, "clear", actor=PEOPLE["lea"])
    engine.fire(id, "approve", actor=PEOPLE["bea"])
    return id
