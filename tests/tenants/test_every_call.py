"""Every public call and every route, made by one tenant's operator beside another tenant's instances.

A new call or route fails here until it has a line in one of the tables, or is listed as exempt with the reason.
"""

import io
from datetime import UTC, datetime
from types import SimpleNamespace
from uuid import uuid4

import pytest
from fastapi.testclient import TestClient

from stagework import AsyncEngine, Engine, File, Forbidden, NotFound, StageworkError, Subscription
from stagework.web import api, console, create_app
from tests.tenants.kit import ACME, GLOBEX, RECORD, RECORDS, case, case_workflow

SECRET = "globex-secret"
LATER = datetime(2040, 1, 1, tzinfo=UTC)


def each(outcomes):
    for outcome in outcomes:
        if outcome.error:
            raise outcome.error


# Calls on one instance, each with its arguments after the instance. Another tenant's instance is not found.
ON_AN_INSTANCE = {
    "get": (),
    "history": (),
    "state_at": (LATER,),
    "open_file": ("scan",),
    "explain": (),
    "wait": ("open",),
    "fire": ("close",),
    "send": ("close",),
    "edit": ({"note": "changed"},),
    "complete_effect": ("letter",),
    "refresh": (),
    "comment": ("Hello",),
    "claim": ("check",),
    "release": ("check",),
    "assign": ("bob", "check"),
    "undo": (),
    "abort": (),
    "move": ("closed",),
    "retry": (),
    "reset_activity": ("check",),
    "erase": (),
}
ON_MANY = {
    "fire_many": ("close",),
    "undo_many": (),
    "abort_many": (),
    "move_many": ("closed",),
    "retry_many": (),
    "reset_activity_many": ("check",),
}


def exported(engine, **who):
    engine.export(file := io.StringIO(), **who)
    return file.getvalue()


# The other calls. Each line says whether the answer is that of a database which holds only our one open instance.
ON_ALL = {
    "find": lambda e, w, **who: (e.find(case, "shared", **who), e.find(case, "theirs", **who)) == (w.ours, None),
    "list": lambda e, w, **who: (
        e.list(**who) == e.list(case, **who) == e.list(stage="open", **who) == e.list(involving=ACME, **who) == [w.ours]
        and e.list(subject=RECORD, **who) == e.list(incident=True, **who) == e.list(involving=GLOBEX, **who) == []
    ),
    "counts": lambda e, w, **who: e.counts(case, **who) == {"open": 1},
    "stats": lambda e, w, **who: (
        {name: (s.running, s.stays) for name, s in e.stats(case, **who).items()} == {"open": (1, 0)}
    ),
    "report": lambda e, w, **who: ((r := e.report(case, **who)).started, r.waiting, r.moves) == (1, 1, {}),
    "report_instances": lambda e, w, **who: e.report_instances(case, "started", **who) == [w.ours],
    "took_part": lambda e, w, **who: e.took_part(w.ours, ACME) and not e.took_part(w.theirs, ACME),
    "inbox": lambda e, w, **who: {task.id for task in e.inbox(ACME, **who)} == {w.ours.id},
    "schedules": lambda e, w, **who: e.schedules(**who) == [],
    "incidents": lambda e, w, **who: e.incidents(**who) == [],
    "status": lambda e, w, **who: (
        ((s := e.status(**who)).backlog, s.overdue, s.incidents, s.subscriptions) == ((), {}, (), ())
    ),
    "check": lambda e, w, **who: e.check(**who).checked == 1,
    "export": lambda e, w, **who: exported(e, **who).count("\n") == 1,
    "feed": lambda e, w, **who: {event.instance for event in e.feed(**who)} == {w.ours.id},
    "stand_in": lambda e, w, **who: e.stand_in("mia", **who) is None,
    "delegate": lambda e, w, **who: e.delegate("mia", None, **who) is None,
    "check_write": lambda e, w, **who: e.check_write("contract", "7", **who) is None,
    "document_changed": lambda e, w, **who: e.document_changed("contract", "7", **who) == 0,
    "retry_incidents": lambda e, w, **who: e.retry_incidents(**who) == 0,
    "prune": lambda e, w, **who: e.prune(LATER, **who) == 0,
    "migrate": lambda e, w, **who: e.migrate("case", dry_run=False, **who).migrated == 1,
    "start": lambda e, w, **who: e.start("case", key="theirs", **who).tenant == "acme",
    "start_many": lambda e, w, **who: e.start_many("case", [{}], idempotency_key="k", **who)[0].tenant == "acme",
}
OF_THE_INSTALLATION = {"retry_subscription": ("audit",), "drop_subscription": ("audit",)}  # refused to a tenant
ON_A_SCHEDULE = "tests/schedules walks them, with a schedule for each of two tenants"
EXEMPT_CALLS = {
    **dict.fromkeys(["pause_schedule", "resume_schedule", "drop_schedule", "run_schedule"], ON_A_SCHEDULE),
    **dict.fromkeys(["graph", "stored_workflows", "workflows"], "definitions are shared"),
    **dict.fromkeys(["run_due", "next_due"], "a worker's work, for every tenant"),
    **dict.fromkeys(["upgrade", "upgrade_sql", "close", "arguments", "clock", "people"], "of the engine itself"),
    **dict.fromkeys(["bind", "tenant"], "give another way to make the calls above"),
}

ROW = {"data": {"note": "new"}, "key": "theirs"}
IN_PATHS = {"workflow": "case", "action": "close", "effect": "letter", "file": "scan"}
IN_PATHS |= {"person": "mia", "subscription": "audit"}
WHY = {"reason": "a test"}
BULK = {"instances": ["{id}"]}
# Routes that name an instance, in the path or in the body, with what they are sent.
ROUTES_TO_AN_INSTANCE = {
    "GET /api/instances/{id}": {},
    "GET /api/instances/{id}/state": {"at": "2040-01-01T00:00:00Z"},
    "GET /api/instances/{id}/history": {},
    "GET /api/instances/{id}/explain": {},
    "GET /api/instances/{id}/wait": {"stage": "open"},
    "GET /api/instances/{id}/files/{file}": {},
    "POST /api/instances/{id}/actions/{action}": {},
    "POST /api/workflows/{workflow}/instances/{id}/actions/{action}": {},
    "POST /api/instances/{id}/send/{action}": {},
    "PATCH /api/instances/{id}": {"changes": {"note": "changed"}},
    "POST /api/instances/{id}/comments": {"text": "Hello"},
    "POST /api/instances/{id}/claim": {"activity": "check"},
    "POST /api/instances/{id}/release": {"activity": "check"},
    "POST /api/instances/{id}/assign": {"activity": "check", "to": "bob"},
    "POST /api/instances/{id}/undo": {},
    "POST /api/instances/{id}/retry": {},
    "POST /api/instances/{id}/abort": WHY,
    "POST /api/instances/{id}/move": {"stage": "closed", **WHY},
    "POST /api/instances/{id}/reset-activity": {"activity": "check"},
    "POST /api/instances/{id}/refresh": {},
    "POST /api/instances/{id}/effects/{effect}": {},
    "DELETE /api/instances/{id}": WHY,
    "POST /api/bulk/fire": {**BULK, "action": "close"},
    "POST /api/bulk/retry": BULK,
    "POST /api/bulk/abort": BULK | WHY,
    "POST /api/bulk/move": {**BULK, "stage": "closed", **WHY},
    "GET /instances/{id}": {},
    "POST /instances/{id}": {"text": "Hello"},
    "GET /instances/{id}/files/{file}": {},
    "GET /instances/{id}/task": {},
    "POST /instances/{id}/task": {"action": "close"},
    "GET /instances/{id}/edit": {},
    "POST /instances/{id}/edit": {},
    "GET /instances/{id}/repair": {},
    "POST /instances/{id}/repair": {"do": "abort", **WHY},
}
# The other routes. Each must succeed, show nothing of the other tenant, and leave it as it was.
OTHER_ROUTES = {
    "GET /api/instances": {},
    "GET /api/inbox": {},
    "GET /api/feed": {},
    "GET /api/feed/stream": {"timeout": 0},
    "GET /api/workflows/{workflow}/find": {"key": "shared"},
    "GET /api/workflows/{workflow}/counts": {},
    "GET /api/workflows/{workflow}/stats": {},
    "GET /api/workflows/{workflow}/report": {"by": "note"},
    "GET /api/workflows/{workflow}/report/instances": {"figure": "started"},
    "GET /api/workflows/{workflow}/export": {"format": "csv"},
    "GET /api/status": {},
    "GET /api/check": {},
    "GET /api/schedules": {},
    "GET /api/incidents": {},
    "GET /api/people": {"text": "globex"},
    "GET /api/people/{person}/stand-in": {},
    "PUT /api/people/{person}/stand-in": {"to": "bob"},
    "DELETE /api/people/{person}/stand-in": {},
    "POST /api/instances": {"workflow": "case", **ROW},
    "POST /api/workflows/{workflow}/instances": ROW,
    "POST /api/workflows/{workflow}/bulk/start": {"instances": [ROW]},
    "POST /api/incidents/retry": {},
    "POST /api/workflows/{workflow}/migrate": {},
    "POST /api/prune": {"older_than": "1s"},
    "POST /api/records/check-write": RECORD,
    "POST /api/records/changed": RECORD,
    "GET /": {},
    "GET /next": {},
    "GET /decide": {},
    "GET /instances": {},
    "GET /workflows": {},
    "GET /workflows/{workflow}": {},
    "GET /workflows/{workflow}/start": {},
    "POST /workflows/{workflow}/start": {},
    "GET /reports": {"by": "note", "days": "all"},
    "GET /reports/cases": {"workflow": "case", "figure": "started"},
    **{f"GET /operating{tab}": {} for tab in ("", "/schedules", "/limits", "/subscriptions", "/versions")},
    "POST /operating/versions": {"workflow": "case", "do": "migrate"},
    "GET /incidents": {},
    "POST /incidents": {"workflow": "case", "stage": "failing", "code": "handler-failed"},
    "GET /stand-in": {},
    "POST /stand-in": {"person": "mia", "to": "bob"},
}
ROUTES_OF_THE_INSTALLATION = [
    "POST /api/subscriptions/{subscription}/retry",
    "DELETE /api/subscriptions/{subscription}",
]
EXEMPT_ROUTES = {
    **{f"POST /api/schedules/{{workflow}}/{call}": ON_A_SCHEDULE for call in ("pause", "resume", "drop", "run")},
    "POST /decide": "names its instances in JSON; tests/console/test_inbox.py sends it another tenant's",
    "POST /operating/schedules": ON_A_SCHEDULE,
    "POST /operating/subscriptions": "makes the calls that are refused to a tenant",
    **dict.fromkeys(["GET /api/me", "GET /api/workflows", "GET /api/workflows/{workflow}"], "read no instance"),
    **dict.fromkeys(
        [f"{method} /{page}" for method in ("GET", "POST") for page in ("login", "logout", "actor")], "signing in"
    ),
}


def start_ours(engine, **options):
    return engine.start("case", {"note": "ours", "scan": File("scan.txt", b"ours")}, actor=ACME, **options)


def another_of_ours(engine):
    """One with a pending effect, so that every call finds what it is about."""
    return engine.fire(start_ours(engine), "mail", actor=ACME).id


@pytest.fixture
def world(url, clock):
    """The other tenant has an instance in every state, our keys, and people with our ids. We have one instance."""
    options = {"documents": RECORDS, "clock": clock, "subscriptions": [Subscription("audit", run=lambda event: None)]}
    with Engine(url, [case], **options) as engine, Engine(url, [case_workflow("Newer")], **options) as newer:
        data = {"note": SECRET, "about": RECORD, "scan": File("scan.txt", SECRET.encode())}
        theirs, failed, closed, queued = (
            engine.start(case, data, key=key, actor=GLOBEX).id for key in ("shared", "theirs", None, None)
        )
        for id, action in (theirs, "mail"), (failed, "break"), (closed, "close"):
            engine.fire(id, action, actor=GLOBEX)
        engine.start_many(case, [data], idempotency_key="k", actor=GLOBEX)
        engine.delegate("mia", SECRET, actor=GLOBEX)
        engine.run_due()
        engine.fire(queued, "queue", actor=GLOBEX)
        clock.jump("20d")
        ours = start_ours(engine, key="shared")
        clock.jump("20d")  # so that their timers are overdue, and ours is not

        def their_data():
            return exported(engine, actor=GLOBEX), engine.stand_in("mia", actor=GLOBEX)

        before = their_data()
        ids = [instance.id for instance in engine.list(actor=GLOBEX)]
        assert len(ids) == 5
        yield SimpleNamespace(engine=engine, newer=newer, ours=ours, theirs=theirs, secrets=[SECRET, *ids])
        assert their_data() == before


def test_every_call_and_route_is_walked_or_exempt():
    calls = {name for kind in (Engine, AsyncEngine) for name in dir(kind) if not name.startswith("_")}
    assert calls == {*ON_AN_INSTANCE, *ON_MANY, *ON_ALL, *OF_THE_INSTALLATION, *EXEMPT_CALLS}

    routes = {f"{endpoint.method} /api{endpoint.path}" for endpoint in api.ENDPOINTS}
    pages = [route for route in console.routes if not route.path.endswith((".css", ".js"))]
    routes |= {f"{method} {route.path_format}" for route in pages for method in route.methods - {"HEAD"}}
    assert routes == {*ROUTES_TO_AN_INSTANCE, *OTHER_ROUTES, *ROUTES_OF_THE_INSTALLATION, *EXEMPT_ROUTES}


def is_found(call, *args, **options):
    """Any other refusal shows that the instance was found."""
    try:
        result = call(*args, **options)
        each(result if isinstance(args[0], list) else [])
    except NotFound:
        return False
    except StageworkError:
        pass
    return True


@pytest.mark.parametrize("confined_by", ["actor", "engine"])
def test_no_call_reaches_another_tenant(world, confined_by):
    who = {"actor": ACME} if confined_by == "actor" else {}
    engine, newer = (one if who else one.tenant("acme") for one in (world.engine, world.newer))

    for name, is_ours_alone in ON_ALL.items():
        assert is_ours_alone(newer if name == "migrate" else engine, world, **who), name
    for name, args in (ON_AN_INSTANCE | ON_MANY).items():
        for id, is_ours in (world.theirs, False), (another_of_ours(world.engine), True):
            assert is_found(getattr(engine, name), [id] if name in ON_MANY else id, *args, **who) == is_ours, name
    for name, args in OF_THE_INSTALLATION.items():
        with pytest.raises(Forbidden):
            getattr(engine, name)(*args, **who)


def test_no_route_reaches_another_tenant(world):
    client = TestClient(create_app(world.newer, lambda request: ACME), follow_redirects=False)

    def ask(route, sent, id=""):
        method, path = route.split()
        path = path.format(id=id, **IN_PATHS)
        if "instances" in sent and sent["instances"] == BULK["instances"]:
            sent = sent | {"instances": [id]}
        place = "params" if method == "GET" else "json" if path.startswith("/api/") else "data"
        sent = sent | {"once": uuid4().hex} if place == "data" else sent
        response = client.request(method, path, headers={"Sec-Fetch-Site": "same-origin"}, **{place: sent})
        assert not [secret for secret in world.secrets if secret != id and secret in response.text], route
        return response

    def is_missing(response):
        return response.status_code == 404 or '"not-found"' in response.text

    for route, sent in OTHER_ROUTES.items():
        assert ask(route, sent).status_code < 400, route
    assert ask("GET /api/workflows/{workflow}/counts", {}).json().keys() == {"open"}
    for route, sent in ROUTES_TO_AN_INSTANCE.items():
        assert is_missing(ask(route, sent, world.theirs)), route
        assert not is_missing(ask(route, sent, another_of_ours(world.engine))), route
    for route in ROUTES_OF_THE_INSTALLATION:
        assert ask(route, {}).status_code == 403, route
