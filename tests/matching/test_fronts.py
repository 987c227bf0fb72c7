"""`Match` over HTTP and on the command line."""

import json

from stagework import Engine, Match
from stagework.cli import main
from tests.matching.purchases import SUPPLIER, purchase
from tests.web.clients import PEOPLE, mounted

A = {"workflow": "purchase", "field": "number", "value": "PO/7&8"}


def test_a_webhook_names_its_instance_by_a_unique_field(sqlite_url):
    people = PEOPLE | {"acme": SUPPLIER}
    with mounted(
        sqlite_url, workflows=[purchase], authenticate=lambda request: people[request.headers["x-user"]]
    ) as site:

        def send(caller, status, action="note"):
            body, key = {"params": {"text": "sent"}} if action == "note" else {}, {"idempotency-key": "once"}
            return caller.post(f"/instances/match/send/{action}", body, status, params=A, headers=key)

        unmatched = [send(site.bob, 404), send(site.bob, 404, "order"), site.bob.get("/instances/match", 404, **A)]
        send(site.acme, 202)
        assert [group["waiting"] for group in site.ops.get("/status")["unmatched"]] == [1]
        one = site.ann.post("/workflows/purchase/instances", {"data": {"number": A["value"]}}, 201)
        unseen = [send(site.bob, 404), send(site.bob, 404, "order"), site.bob.get("/instances/match", 404, **A)]
        assert unseen == unmatched
        site.ann.post("/instances/match/actions/number", params=A)
        send(site.acme, 202)
        found = site.ann.get("/instances/match", **A)
        assert (found["id"], found["fields"]["notes"]) == (one["id"], ["sent"])
        assert len(site.ann.get("/instances/match/history", limit=1, **A)["items"]) == 1
        bulk = {"instances": [A, A | {"value": "other"}], "action": "delivered"}
        assert one["id"] not in str(site.bob.post("/bulk/fire", bulk))
        outcomes = site.acme.post("/bulk/fire", bulk)["items"]
        assert [outcome["error"] and outcome["error"]["status"] for outcome in outcomes] == [None, 404]
        site.ann.get("/instances/match", 422, workflow="purchase")


def test_the_command_line_takes_a_field_and_its_value(sqlite_url, capsys):
    def run(line):
        assert main([*line.split(), "--db", sqlite_url, "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    with Engine(sqlite_url, [purchase]) as engine:
        one = engine.start(purchase)
        assert run("send number:A note text=early --as acme --role supplier") == {"unmatched": True}
        assert [group["waiting"] for group in run("status")["unmatched"]] == [1]
        engine.fire(one, "number", {"number": "A"})
        assert run("fire number:A delivered --as acme --role supplier")["id"] == one.id
        assert engine.get(Match(purchase, number="A")).fields["notes"] == ["early"]
