"""The tools at /mcp, called by the SDK's client through a real server and the application's sign-in."""

import asyncio
import json
from contextlib import asynccontextmanager, contextmanager
from decimal import Decimal

import httpx
import httpx2
import jsonschema_rs
import pytest
from mcp import Client, MCPError
from mcp.client.streamable_http import streamable_http_client
from starlette.applications import Starlette
from starlette.routing import Mount

from stagework import SYSTEM, Action, Actor, AsyncEngine, Engine, Field, Stage, Var, Workflow
from stagework.web import create_app
from tests.web.servers import running

claims = Workflow(
    "claim",
    fields=[
        Field("what", type=str, required=True),
        Field("iban", type=str, input=True, visible=["finance"]),
        Field("amount", type=Decimal),
        Field("note", type=str, editable=["checker"]),
    ],
    stages=[
        Stage(
            "check",
            roles="checker",
            actions=[Action("price", to="pay", accept="amount", require="amount", exclude=Var.starter)],
        ),
        Stage("pay", roles="finance", actions=[Action("pay", to="paid")]),
        Stage("paid"),
    ],
)
ACTORS = {
    "ann": Actor("ann", tenant="acme"),
    "bot": Actor("bot", ["checker"], kind="agent", tenant="acme"),
    "cal": Actor("cal", ["checker"], tenant="acme"),
    "idle": Actor("idle", kind="agent", tenant="acme"),
    "ops": Actor("ops", ["admin"], kind="agent", tenant="acme"),
    "rival": Actor("rival", ["checker", "admin"], kind="agent", tenant="globex"),
    "system": SYSTEM,
}
REPAIRS = {"status", "incidents", "retry", "abort", "move", "reset_activity", "undo"}


def authenticate(request):
    return ACTORS.get(request.headers.get("authorization", "").removeprefix("Bearer "))


@contextmanager
def mounted(engine, **options):
    @asynccontextmanager
    async def lifespan(app):
        yield
        if isinstance(engine, AsyncEngine):
            await engine.close()

    flows = create_app(engine, authenticate, operator_role="admin", **options)
    with running(Starlette(routes=[Mount("/flows", flows)], lifespan=lifespan)) as address:
        yield f"{address}/flows/mcp"


class Agent:
    """Each call asserts whether it is refused, and gives the result's JSON."""

    def __init__(self, client):
        self.client = client

    async def tools(self):
        return {tool.name: tool for tool in (await self.client.list_tools()).tools}

    async def call(self, name, is_error=False, **arguments):
        result = await self.client.call_tool(name, arguments)
        assert result.is_error == is_error, result
        assert json.loads(result.content[0].text) == result.structured_content
        return result.structured_content

    async def refused(self, name, **arguments):
        return await self.call(name, is_error=True, **arguments)


@asynccontextmanager
async def signed_in(address, name, mode="auto"):
    async with (
        httpx2.AsyncClient(headers={"Authorization": f"Bearer {name}"}, verify=False) as http,  # no TLS to set up
        Client(streamable_http_client(address, http_client=http), mode=mode) as client,
    ):
        yield Agent(client)


def as_agent(address, name, story, mode="auto"):
    async def run():
        async with signed_in(address, name, mode) as agent:
            return await story(agent)

    return asyncio.run(run())


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    def visible(actor, instance):
        return False if instance.fields["what"] == "private" else None

    url = f"sqlite:///{tmp_path_factory.mktemp('mcp') / 'test.db'}"
    with Engine(url, [claims]) as engine, mounted(engine, visible=visible) as address:
        yield engine, address


def start(engine, what="taxi", starter="ann"):
    return engine.start(claims, {"what": what, "iban": "DE02"}, actor=ACTORS[starter])


@pytest.mark.parametrize(("kind", "mode"), [(Engine, "auto"), (AsyncEngine, "legacy")])
def test_an_agent_finds_its_task_and_acts_on_what_it_saw(url, kind, mode):
    async def story(agent):
        [task] = (await agent.call("inbox"))["items"]
        id, stale = task["instance"]["id"], task["instance"]["etag"]
        engine.edit(id, {"note": "Late"}, actor=ACTORS["cal"])
        refusal = await agent.refused("claim_price", id=id, etag=stale, params={"amount": "1"})
        assert (refusal["code"], refusal["why"]["code"]) == ("conflict", "stale")

        seen = await agent.call("get_instance", id=id)
        assert seen["instance"]["fields"]["note"] == "Late"
        assert [(one["name"], one["allowed"]) for one in seen["explanation"]["actions"]] == [("price", True)]
        price = {"id": id, "etag": seen["instance"]["etag"], "params": {"amount": "19.90"}, "idempotency_key": "once"}
        assert (await agent.call("claim_price", **price))["stage"] == "pay"
        assert (await agent.call("claim_price", **price))["stage"] == "pay"

    with Engine(url, [claims]) as engine, mounted(engine if kind is Engine else kind(url, [claims])) as address:
        started = start(engine)
        as_agent(address, "bot", story, mode)
        [priced] = [event for event in engine.history(started) if event.name == "price"]
        assert (priced.actor.id, priced.actor.kind, Decimal(priced.changes["amount"])) == (
            "bot",
            "agent",
            Decimal("19.9"),
        )


def test_tools_are_typed_and_listed_by_role(site):
    engine, address = site
    tools = as_agent(address, "bot", Agent.tools)
    assert {"inbox", "get_instance", "search", "fire", "start_claim", "claim_price"} <= tools.keys()
    assert not tools.keys() & {"claim_pay", *REPAIRS}
    assert (tools["inbox"].annotations.read_only_hint, tools["fire"].annotations.read_only_hint) == (True, False)
    for tool in tools.values():
        jsonschema_rs.meta.validate(tool.input_schema)

    schema = tools["claim_price"].input_schema
    fitting = {"id": "1", "etag": "1", "params": {"amount": "19.90"}}
    wrong = [{"params": {}}, {"params": {"amount": True}}, {"etag": None}, {"actor": "ops"}]
    assert jsonschema_rs.is_valid(schema, fitting)
    assert not any(jsonschema_rs.is_valid(schema, fitting | change) for change in wrong)
    assert engine.explain(start(engine)).actions[0].input_schema == schema["properties"]["params"]


def test_a_refusal_says_what_to_change(site):
    engine, address = site

    async def story(agent):
        own = await agent.call("start_claim", data={"what": "lunch"})
        refusal = await agent.refused("fire", id=own["id"], etag=own["etag"], action="price", params={"amount": 1})
        assert (refusal["code"], refusal["why"]["code"]) == ("not-allowed", "excluded")

        other = start(engine)
        seen = {"id": other.id, "etag": other.etag}
        assert [*(await agent.refused("claim_price", **seen, params={"amount": "much"}))["fields"]] == ["amount"]
        for arguments in ({"id": other.id}, seen | {"etag": ""}, seen | {"actor": "ops"}):
            assert (await agent.refused("claim_price", **arguments, params={"amount": 1}))["code"] == "invalid-input"
        priced = await agent.call("claim_price", **seen, params={"amount": 1})
        why = (await agent.refused("claim_pay", id=other.id, etag=priced["etag"]))["why"]
        assert (why["code"], why["params"]["roles"]) == ("role-needed", ["finance"])
        with pytest.raises(MCPError, match="claim_price"):
            await agent.call("claim_prize")

    as_agent(address, "bot", story)


def test_the_everyday_tools(site):
    engine, address = site
    started = start(engine, "zeppelin")

    async def story(agent):
        assert (await agent.call("me"))["kind"] == "agent"
        assert [one["name"] for one in (await agent.call("list_workflows"))["items"]] == ["claim"]
        [found] = (await agent.call("search", workflow="claim", where="$fields.what == 'zeppelin'"))["items"]
        steps = [("claim", {}), ("edit", {"changes": {"note": "Odd"}}), ("release", {}), ("claim", {})]
        for name, more in steps:
            found = await agent.call(name, id=found["id"], etag=found["etag"], **more)
        await agent.call("comment", id=found["id"], text="Please look.")
        assert (await agent.call("history", id=found["id"]))["items"][-1]["cause"] == "comment"
        await agent.call("assign", id=found["id"], etag=found["etag"], to="cal")

    as_agent(address, "bot", story)
    assert (engine.explain(started).tasks[0].holder, engine.get(started).fields["note"]) == ("cal", "Odd")


def test_only_an_operator_repairs(site):
    engine, address = site
    started = start(engine)
    seen = {"id": started.id, "etag": started.etag, "reason": "A duplicate"}

    async def as_checker(agent):
        assert {(await agent.refused(name, **seen))["why"]["code"] for name in REPAIRS} == {"operator-needed"}

    async def as_operator(agent):
        assert (await agent.tools()).keys() >= REPAIRS
        assert await agent.call("incidents") == {"items": []}
        assert await agent.call("status")
        moved = await agent.call("move", **seen, stage="pay")
        assert (await agent.call("abort", **seen | {"etag": moved["etag"]}))["status"] == "aborted"

    as_agent(address, "bot", as_checker)
    assert engine.get(started).etag == started.etag
    as_agent(address, "ops", as_operator)


@pytest.mark.parametrize(("name", "what"), [("idle", "taxi"), ("rival", "taxi"), ("bot", "private")])
def test_an_instance_that_the_actor_may_not_see_is_not_there(site, name, what):
    engine, address = site
    started = start(engine, what)

    async def story(agent):
        assert started.id not in str([await agent.call("inbox"), await agent.call("search")])
        for tool, more in [("get_instance", {}), ("history", {}), ("comment", {"text": "Hello"})]:
            assert (await agent.refused(tool, id=started.id, **more))["code"] == "not-found"
        await agent.refused("claim_price", id=started.id, etag=started.etag, params={"amount": 1})

    as_agent(address, name, story)
    assert engine.get(started).stage == "check"


def test_no_tool_shows_a_hidden_field(site):
    engine, address = site
    started = start(engine)

    async def story(agent):
        shown = [await agent.call("inbox"), await agent.call("search")]
        shown += [await agent.call(tool, id=started.id) for tool in ("get_instance", "history")]
        shown.append(await agent.call("claim_price", id=started.id, etag=started.etag, params={"amount": 1}))
        assert all("taxi" in str(one) and "DE02" not in str(one) for one in shown)

    as_agent(address, "bot", story)


def test_the_applications_sign_in_comes_first(site):
    _, address = site
    listing = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}
    bot = {"Authorization": "Bearer bot"}
    with httpx.Client(headers={"Accept": "application/json, text/event-stream"}, verify=False) as http:
        assert http.post(address, json=listing, headers=bot).status_code == 200
        for headers, code in [
            ({}, "unauthenticated"),
            ({"Authorization": "Bearer system"}, "not-allowed"),
            (bot | {"Origin": "https://elsewhere.example"}, "cross-site"),
        ]:
            assert http.post(address, json=listing, headers=headers).json()["code"] == code
        assert http.get(address, headers=bot).status_code == 405


def test_every_action_gets_a_name_that_models_take(sqlite_url):
    names = ["send back", "send_back", "é" * 70, "è" * 70]
    actions = [Action(name, to="done") for name in [*names, "activity"]]
    flow = Workflow("reset", stages=[Stage("open", actions=actions), Stage("done")])

    async def story(agent):
        tools = [name for name in await agent.tools() if name.startswith("reset_")]
        assert all(name.isascii() and " " not in name and len(name) <= 64 for name in tools)
        for tool, one in zip(tools, started, strict=True):
            await agent.call(tool, id=one.id, etag=one.etag)

    with Engine(sqlite_url, [flow]) as engine, mounted(engine) as address:
        started = [engine.start(flow, actor=ACTORS["bot"]) for _ in actions]
        as_agent(address, "bot", story)
        assert [engine.history(one)[-1].name for one in started] == [*names, "activity"]
