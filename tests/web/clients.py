"""The app mounted in a FastAPI application on a real server, and callers of it."""

from contextlib import asynccontextmanager, contextmanager

import httpx
from fastapi import FastAPI

from stagework import SYSTEM, Actor, AsyncEngine, Engine
from stagework.web import create_app
from tests.web.servers import running
from tests.web.workflows import ALL

PEOPLE = {
    actor.id: actor
    for actor in [
        Actor("ann"),
        Actor("bob"),
        Actor("lee"),
        Actor("mia", ["manager"]),
        Actor("max", ["manager"]),
        Actor("bank", ["bank"]),
        Actor("tom", ["translator"]),
        Actor("eve", ["editor"], attributes={"desk": "news"}),
        Actor("ed", ["editor"], attributes={"desk": "sport"}),
        Actor("ops", ["operator"]),
        Actor("boss", ["operator", "manager", "bank", "translator", "editor"]),
        SYSTEM,
    ]
}


def authenticate(request):
    return PEOPLE.get(request.headers.get("x-user") or request.cookies.get("user"))


class Caller:
    """Each call asserts its status, and gives the reply's JSON."""

    def __init__(self, http, name):
        self.http, self.name = http, name

    def raw(self, method, path, headers=(), **options):
        return self.http.request(method, f"/api{path}", headers={"x-user": self.name, **dict(headers)}, **options)

    def call(self, method, path, body=None, status=200, **options):
        response = self.raw(method, path, json=body, **options)
        assert response.status_code == status, response.text
        if status >= 400:
            assert response.headers["content-type"] == "application/problem+json"
        return response.json() if response.content else None

    def get(self, path, status=200, **params):
        return self.call("GET", path, None, status, params=params)

    def post(self, path, body=None, status=200, **options):
        return self.call("POST", path, body, status, **options)

    def start(self, what="taxi", status=201, headers=(), **body):
        body = {"workflow": "expense", "data": {"what": what, "amount": "12.50"}} | body
        return self.post("/instances", body, status, headers=headers)

    def fire(self, instance, action, status=200, headers=(), **body):
        return self.post(f"/instances/{instance['id']}/actions/{action}", body, status, headers=headers)

    def do(self, instance, call, status=200, **body):
        return self.post(f"/instances/{instance['id']}/{call}", body, status)

    def read(self, instance, part="", status=200, **params):
        return self.get(f"/instances/{instance['id']}{part}", status, **params)

    def pages(self, path, **params):
        page = self.get(path, **params)
        yield page["items"]
        while page["next"] is not None:
            page = self.get(path, **params, after=page["next"])
            yield page["items"]

    def ids(self, **params):
        return [one["id"] for page in self.pages("/instances", **params) for one in page]

    def inbox(self, **params):
        return [task["instance"]["id"] for page in self.pages("/inbox", **params) for task in page]


class Site:
    """`site.mia` calls as Mia. `site.engine` is the application's own way in."""

    def __init__(self, http, engine):
        self.http, self.engine = http, engine

    def __getattr__(self, name):
        return Caller(self.http, name)


@contextmanager
def mounted(url, clock=None, kind=Engine, workflows=ALL, documents=None, people=None, **options):
    served = kind(url, workflows, documents=documents, clock=clock, people=people)

    @asynccontextmanager
    async def lifespan(app):
        yield
        if kind is AsyncEngine:
            await served.close()
        else:
            served.close()

    app = FastAPI(lifespan=lifespan)
    app.mount("/flows/v1", create_app(served, options.pop("authenticate", authenticate), **options))
    with (
        Engine(url, workflows, documents=documents, clock=clock, people=people) as engine,
        running(app) as address,
        httpx.Client(base_url=f"{address}/flows/v1", trust_env=False, verify=False, timeout=30) as http,
    ):
        yield Site(http, engine)
