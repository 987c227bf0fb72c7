"""The workflows of these tests, and ways to read the feed."""

from stagework import Action, Actor, Field, Stage, Workflow

ANN = Actor("ann", roles=["clerk"])

ticket = Workflow(
    "ticket",
    fields=[Field("count", type="number", editable=True)],
    stages=[Stage("open", actions=[Action("close", to="closed", roles="clerk")]), Stage("closed")],
)
job = Workflow("job", stages=[Stage("working", run=lambda data: None, on_success="done"), Stage("done")])


def closed(engine, **how):
    """The id of a ticket that has had two events."""
    return engine.fire(engine.start(ticket, **how).id, "close", actor=ANN, **how).id


def keys(events):
    return [(event.instance, event.seq) for event in events]


def read_on(engine, after=None, limit=7):
    """All the events after a cursor, by small pages, and the last cursor."""
    events = []
    while page := engine.feed(after, limit=limit):
        assert len(page) <= limit
        events, after = events + page, page.next
    return events, page.next


def assert_whole_and_in_order(engine, events):
    """Each instance's events are there once, in order."""
    seen = {}
    for event in events:
        seen.setdefault(event.instance, []).append(event.seq)
    assert seen == {one.id: [event.seq for event in engine.history(one)] for one in engine.list()}
