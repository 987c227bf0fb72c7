"""Plants a secret in hidden fields, and looks for it in all that every public call and route gives back."""

import gc
import inspect
import io
import re
import types
from hashlib import sha256
from itertools import product

import pytest

from stagework import Engine, F, Match, StageworkError
from stagework.definition.graph import Named
from stagework.values.data import DataClass
from stagework.web import console
from tests.hidden.payouts import ANN, FAY, OPS, SECRET, failing, payout, planted
from tests.web.clients import mounted

DIGEST = sha256(SECRET.encode()).hexdigest()
CODE = (type, types.ModuleType, types.FunctionType, types.MethodType, types.TracebackType, Named, DataClass)
ABOUT_NO_FIELDS = {"delegate", "stand_in", "stored_workflows", "upgrade", "graph", "took_part", "check_write"}
ABOUT_NO_FIELDS |= {
    "document_changed",
    "prune",
    "erase",
    "next_due",
    "run_due",
    "drop_subscription",
    "retry_subscription",
    "pause_schedule",
    "resume_schedule",
    "drop_schedule",
}


def holds_secret(root):
    """Whether the secret is anywhere inside an object, its private attributes included."""
    seen, waiting = set(), [root]
    while waiting:
        one = waiting.pop()
        if isinstance(one, str | bytes):
            if SECRET in str(one):
                return True
        elif id(one) not in seen and not isinstance(one, CODE):
            seen.add(id(one))
            parts = [getattr(one, name) for name in getattr(one, "__struct_fields__", ())]
            waiting += one if isinstance(one, list) else [*gc.get_referents(one), *parts]
    return False


def calls(engine, clock, one, broken):
    """By name, the ways to make each call. Those that change much come last."""
    stale = engine.state_at(one, clock.now()).etag.rpartition("-")[0] + "-1"
    either = [(one,), (broken,)]
    actions = [(one, name) for name in ("filtered", "routed", "copy", "correct", "nothing")]
    return {
        "get": either,
        "find": [(payout, "k")],
        "list": [(), (payout, {"order_by": "iban", "limit": 1}), (payout, {"where": F.iban.is_null()})],
        "history": either,
        "state_at": [(id, clock.now()) for id in (one, broken)],
        "explain": [*either, (one, FAY)],
        "inbox": [(), (FAY,)],
        "feed": [()],
        "wait": [(one, {"timeout": "0s"})],
        "open_file": [(one, "proof"), (one, DIGEST)],
        "export": [(io.StringIO(), {"format": format}) for format in ("jsonl", "csv", "xes")],
        "report": [(payout, {"by": "iban"})],
        "report_instances": [(payout, "started")],
        **{name: [(payout,)] for name in ("counts", "stats", "check", "migrate")},
        **{name: [()] for name in ("status", "incidents", "schedules")},
        "run_schedule": [(payout,)],
        "start": [(payout, {"payee": "Acme", "iban": "guess"}, {"key": "k"})],
        "start_many": [(payout, [{"payee": "Acme", "iban": "guess"}], {"keys": ["k"]})],
        "fire": [*actions, (one, "correct", {"expect": stale}), (broken, "correct")],
        "send": actions,
        "fire_many": [([id], name) for id, name in actions],
        "edit": [(one, {"memo": "new"}, {}), (one, {"iban": "guess"}, {"expect": stale})],
        "comment": [(one, "Hello")],
        "assign": [(one, "ann")],
        **dict.fromkeys(("release", "claim", "refresh", "undo"), either),
        "complete_effect": [(one, "none")],
        "reset_activity": [(one, "review")],
        "reset_activity_many": [([one], "review")],
        "undo_many": [([one, broken],)],
        "retry_incidents": [()],
        "retry": either,
        "retry_many": [([one, broken],)],
        "move": [(one, "paying")],
        "move_many": [([one], "checking")],
        "abort": [(one,)],
        "abort_many": [([broken],)],
    }


def outcome(engine, name, arguments, actor):
    *args, keywords = arguments if arguments and isinstance(arguments[-1], dict) else (*arguments, {})
    try:
        result = getattr(engine, name)(*args, **keywords, actor=actor)
    except StageworkError as error:
        return error
    if name in ("export", "open_file"):
        return args[0].getvalue() if name == "export" else result.read()
    return result, getattr(result, "data", None), getattr(result, "next", None)


@pytest.mark.parametrize("actor", [ANN, OPS, FAY], ids=lambda actor: actor.id)
def test_no_call_gives_the_secret_to_an_actor_without_the_role(url, clock, actor):
    with Engine(url, [payout], clock=clock) as engine:
        ways = calls(engine, clock, planted(engine), failing(engine))
        methods = [one for one in inspect.getmembers(engine, inspect.ismethod) if not one[0].startswith("_")]
        with_actor = {name for name, method in methods if "actor" in inspect.signature(method).parameters}
        assert with_actor - ABOUT_NO_FIELDS == ways.keys()
        found = {name for name, some in ways.items() for one in some if holds_secret(outcome(engine, name, one, actor))}
    if actor is FAY:  # so the search does find it where it is
        assert found >= {"get", "list", "history", "state_at", "explain", "feed", "open_file", "fire", "edit", "inbox"}
    else:
        assert found == set()


def paths(template, ids):
    values = {"id": ids, "workflow": ["payout"], "action": ["filtered", "routed", "copy"], "file": ["proof", DIGEST]}
    names = re.findall(r"{(\w+)}", template)
    for chosen in product(*(values.get(name, ["none"]) for name in names)):
        yield template.format(**dict(zip(names, chosen, strict=True)))


@pytest.mark.parametrize("actor", [ANN, OPS, FAY], ids=lambda actor: actor.id)
def test_no_route_gives_the_secret_to_an_actor_without_the_role(sqlite_url, clock, actor):
    with mounted(sqlite_url, clock, workflows=[payout], authenticate=lambda request: actor) as site:
        ids, found = [planted(site.engine), failing(site.engine)], set()
        api = site.http.get("/api/openapi.json").json()["paths"]
        routes = [("get", route.path) for route in console.routes]
        routes += sorted(((method, path) for path in api for method in api[path]), key=lambda one: one[0] != "get")
        routes.sort(key=lambda one: bool(re.search("delete|abort|move|/pay$", " ".join(one))))
        queries = {"state": {"at": clock.now().isoformat()}, "find": {"key": "k"}, "report": {"by": "iban"}}
        bodies = {"abort": {"reason": "why"}, "move": {"stage": "checking", "reason": "why"}, "assign": {"to": "ann"}}
        bodies |= {"fire": {"instances": ids, "action": "routed"}, "{id}": {"changes": {"memo": "new"}}}
        bodies |= {"comments": {"text": "Hello"}}
        for method, template in routes:
            last = template.rpartition("/")[2]
            body = bodies.get(last) if method in ("post", "patch") else None
            for path in (
                paths(template, ids) if last != "stream" else ()
            ):  # which never ends, and sends the feed's pages
                reply = site.http.request(method, path, params=queries.get(last), json=body)
                assert reply.status_code < 500, (path, reply.text)
                if SECRET in reply.text + str(reply.headers):
                    found.add(template)
    if actor is FAY:
        assert found >= {"/instances/{id}", "/instances/{id}/edit", "/api/instances/{id}/history", "/api/feed"}
    else:
        assert found == set()


@pytest.mark.all_variants
def test_nothing_is_found_ordered_or_counted_by_a_hidden_field(make_engine):
    engine = make_engine(payout)
    ids = [planted(engine, suffix=suffix) for suffix in ("z", "a")]
    engine.run_due()
    for actor, sees in (ANN, False), (OPS, False), (FAY, True), (None, True):
        for search in {"where": F.iban > "A"}, {"text": SECRET}:
            page = engine.list(payout, **search, total=True, actor=actor)
            assert len(page) == page.total == 2 * sees
        assert len(engine.list(payout, where=F.iban.is_null(), actor=actor)) == 2 * (not sees)
        assert [one.id for one in engine.list(payout, order_by="iban", actor=actor)] == ids[:: -1 if sees else 1]
        matches = engine.fire_many([Match(payout, iban=f"{SECRET}a")], "correct", actor=actor or FAY)
        assert matches[0].ok == sees
