"""What someone who sees an instance still may not read, in the API and in the console."""

import html

import pytest

from stagework import (
    Action,
    Activity,
    Cause,
    Effect,
    F,
    Field,
    Reason,
    Refused,
    Requirement,
    Route,
    Stage,
    Transition,
    Var,
    Workflow,
)
from stagework.core.reading import redaction
from tests.web.clients import PEOPLE, mounted

SECRET = "hunter2"
OWN_WORDS = "This customer is barred from ordering (on credit)."
READS = {
    "context": '$context.code == "open"',
    "record": '$fields.customer.code == "open"',
    "query": '*[_id == $fields.customer._id][0].code == "open"',
    "effect": '$effects.look.code == "open"',
    "predicate": "$isOpen",
}


def guarded_by(condition):
    checked = Activity(
        "check", requirements=[Requirement("open", query=condition)], actions=[Action("tick", status="done")]
    )
    look = Effect("look", outputs=[Field("code", type=str)])
    return Workflow(
        "order",
        fields=[
            Field("customer", type="doc.ref", types=["customer"], input=True),
            Field("amount", type=int, initial_value=9, editable=condition),
        ],
        predicates={"isOpen": READS["context"]},
        stages=[
            Stage("draft", actions=[Action("submit", to="review", effects=[look])]),
            Stage(
                "review",
                activities=[checked],
                actions=[
                    Action("pay", to="done", filter=condition),
                    Action("sort", to=[Route("done", when=condition)]),
                    Action("small", to="done", filter=F.amount < 5),
                    Action("copy", set={"amount": Var.context.code}),
                    Action("again", to="draft"),
                ],
                transitions=[Transition("done", when=condition)],
            ),
            Stage("done"),
        ],
    )


def console(site, name, path, form=None):
    reply = site.http.request(
        "POST" if form else "GET", path, headers={"x-user": name, "sec-fetch-site": "same-origin"}, data=form
    )
    return html.unescape(reply.text)


@pytest.mark.parametrize("source", READS)
def test_only_operators_learn_what_a_condition_read_outside_the_fields(sqlite_url, source):
    order, records = guarded_by(READS[source]), {"customer": {"7": {"code": SECRET}}}
    with mounted(sqlite_url, workflows=[order], documents=records) as site:
        engine, ann = site.engine, PEOPLE["ann"]
        id = engine.start(order, {"customer": {"type": "customer", "id": "7"}}, context={"code": SECRET}, actor=ann).id
        engine.fire(id, "submit")
        engine.complete_effect(id, "look", {"code": SECRET})
        engine.fire(id, "again")
        engine.send(id, "pay", actor=ann)  # dropped, with its refusal, when the stage comes
        path, etag = f"/instances/{id}", engine.fire(id, "submit").etag
        form = {"do": "action", "stage": "review", "action": "pay", "etag": etag, "once": "1"}

        def answers(name):
            caller = getattr(site, name)
            yield from (caller.raw("GET", f"{path}/{part}").text for part in ("explain", "history"))
            yield from (
                caller.raw("POST", f"{path}/actions/{action}").text for action in ("pay", "sort", "tick", "copy")
            )
            yield caller.raw("POST", "/bulk/fire", json={"instances": [id], "action": "pay"}).text
            yield caller.raw("PATCH", path, json={"changes": {"amount": 1}}).text
            yield from (console(site, name, page) for page in (path, f"{path}/task"))
            yield console(site, name, f"{path}/task", form)

        assert [SECRET in answer for answer in answers("ops")] == [True] * 11
        assert [SECRET in answer for answer in answers("ann")] == [False] * 11
        options = {option["name"]: option for option in site.ann.get(f"{path}/explain")["actions"]}
        assert options["small"]["why"]["params"] == {"action": "small", "readings": "amount < 5: amount is 9"}
        assert options["pay"]["why"] == site.ann.fire({"id": id}, "pay", 403)["why"]
        dropped = next(event for event in site.ann.get(f"{path}/history")["items"] if event["cause"] == "drop")
        assert dropped["error"]["why"] == options["pay"]["why"]


def test_a_time_that_a_condition_takes_from_the_context_is_for_operators(sqlite_url, clock):
    later = Transition("done", when="dateTime($now) >= dateTime($context.until)")
    embargo = Workflow("embargo", stages=[Stage("held", transitions=[later]), Stage("done")])
    with mounted(sqlite_url, clock, workflows=[embargo]) as site:
        id = site.engine.start(embargo, context={"until": "2031-05-06T00:00:00Z"}, actor=PEOPLE["ann"]).id
        for caller, is_shown in (site.ops, True), (site.ann, False):
            explanation = caller.get(f"/instances/{id}/explain")
            assert (explanation["waits"][-1]["code"], "2031-05-06" in str(explanation)) == ("time", is_shown)


def test_an_event_of_a_kind_that_is_not_listed_is_for_operators(sqlite_url, monkeypatch):
    monkeypatch.delitem(redaction.PUBLIC_CAUSES, Cause.EDIT)
    with mounted(sqlite_url) as site:
        claim = site.ann.start()
        for note in "abc":
            site.engine.edit(claim["id"], {"note": note}, actor=PEOPLE["bob"])
        site.ann.fire(claim, "submit")

        def causes(caller, **params):
            pages = caller.pages(f"/instances/{claim['id']}/history", limit=1, **params)
            return [event["cause"] for page in pages for event in page]

        assert causes(site.ann) == causes(site.ann, newest_first=True)[::-1] == ["start", "action"]
        assert causes(site.ops) == ["start", "edit", "edit", "edit", "action"]
        for caller, is_shown in (site.ops, True), (site.ann, False):
            stale = caller.fire(claim, "withdraw", 412, {"If-Match": claim["etag"]})
            assert ("bob" in str(stale), "bob" in console(site, caller.name, f"/instances/{claim['id']}")) == (
                is_shown,
            ) * 2


@pytest.mark.parametrize("why", [None, "our own words", Reason("our-own", {}), Reason("excluded", {})])
def test_an_applications_own_refusal_is_shown_as_it_is_written(sqlite_url, why):
    def decline(fields):
        raise Refused(OWN_WORDS, code="finished", why=why)

    order = Workflow(
        "order", stages=[Stage("review", actions=[Action("approve", run=decline, to="done")]), Stage("done")]
    )
    with mounted(sqlite_url, workflows=[order]) as site:
        started = site.engine.start(order, actor=PEOPLE["ann"])
        form = {"do": "action", "stage": "review", "action": "approve", "etag": started.etag, "once": "1"}
        assert OWN_WORDS in console(site, "ann", f"/instances/{started.id}/task", form)
        problem = site.ann.fire({"id": started.id}, "approve", 409)
        assert (problem["detail"], problem["why"]) == (OWN_WORDS, None)
