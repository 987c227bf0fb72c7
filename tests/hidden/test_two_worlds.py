"""Two databases differ only in hidden values, and in whether there is another tenant. Every reply must be the same.

That finds what a search for the value cannot: an order, a count, a group or a link that follows from it.
"""

import html
import re
from itertools import product

import pytest
from starlette.testclient import TestClient

from stagework import Action, Actor, Engine, F, Field, File, Retry, Route, Stage, Workflow
from stagework.testing import ManualClock
from stagework.web import create_app

HR = ["hr"]
ROLES = {"lea": ["legal"], "ops": ["operator"]}
MOST_VISITS = 4  # of one page, with different queries


def pay(data):
    raise ValueError(f"The bank refused {data['iban']}")


legal = Workflow(
    "legal",
    fields=[Field("salary", type=int, indexed=True)],
    stages=[Stage("open", roles="legal", actions=[Action("clear", to="cleared")]), Stage("cleared")],
)
offer = Workflow(
    "offer",
    fields=[
        Field("title", type=str, visible=HR),
        Field("salary", type=int, visible=HR, indexed=True),
        Field("iban", type=str, visible=HR, unique=True),
        Field("contract", type=File, visible=HR),
    ],
    stages=[
        Stage(
            "signing",
            by="['mia', 'gus']",
            actions=[
                Action("sign", to="reviews", in_order=True),
                Action("hurry", to=[Route("paying", when=F.salary < 500), Route("reviews")]),
            ],
        ),
        Stage("reviews", branches=[legal], on_success="paying"),
        Stage("paying", run=pay, retry=Retry(1), on_success="paid"),
        Stage("paid"),
    ],
)
QUERIES = [
    {},
    *({"order_by": name, "limit": 2} for name in ("salary", "-salary")),
    *({"where": text, "total": "true"} for text in ("$fields.salary > 500", "$fields.salary == null")),
    {"where": "$fields.salary > 500"},
    {"text": "zebra"},
    {"by": "salary"},
    {"format": "csv"},
]
PAGES = ["/", "/instances?sort=salary", "/instances?find=zebra", "/reports?workflow=legal&by=salary"]
# Cursors of the feed, which are times, and the keys of forms.
RANDOM = re.compile(r'\b[0-9a-f]{13}-[0-9a-f]+\b|name="once" value="[^"]*"')


def person(id, tenant="acme"):
    return Actor(id, ROLES.get(id, ()), tenant=tenant)


def fill(engine, tenant, word, salaries):
    """An offer in each stage. Mia's stand-in is Sue, and was Rex."""
    rows = [
        {"title": word, "salary": salary, "iban": f"{word}{salary}", "contract": File(word, word.encode())}
        for salary in salaries
    ]
    ids = [one.id for one in engine.start_many(offer, rows, keys=range(4), actor=person("ann", tenant))]
    engine.delegate(person("mia", tenant), to="rex")
    for id, signers in zip(ids[1:], (["rex"], ["mia", "gus"], ["mia", "gus"]), strict=True):
        for signer in signers:
            engine.fire(id, "sign", actor=person(signer, tenant))
    engine.delegate(person("mia", tenant), to="sue")
    engine.fire(engine.list(legal, parent=ids[3])[0], "clear", actor=person("lea", tenant))
    engine.run_due()


def api_requests(client, ids, now):
    parts = {"id": ids, "workflow": ["offer", "legal"], "file": ["contract"], "person": ["mia"]}
    needed = {"at": now.isoformat(), "key": "0", "figure": "started", "timeout": 0}
    for template, methods in client.get("/api/openapi.json").json()["paths"].items():
        if "get" in methods:
            taken = {one.get("name") for one in methods["get"].get("parameters", ())}
            names = re.findall(r"{(\w+)}", template)
            for values, query in product(product(*map(parts.get, names)), QUERIES):
                if query.keys() <= taken:
                    path = template.format(**dict(zip(names, values, strict=True)))
                    yield path, query | {name: value for name, value in needed.items() if name in taken}


def replies(engine, reader):
    """What every GET of the API answers, and every page that the console links to."""
    ids = [one.id for one in engine.tenant("acme").list()]
    with TestClient(create_app(engine, lambda request: reader)) as client:
        found = [client.get(path, params=query) for path, query in api_requests(client, ids, engine.clock.now())]
        addresses = list(PAGES)
        for address in addresses:
            found.append(client.get(address))
            for link in map(html.unescape, re.findall(r'<a [^>]*href="(/[^"#]*)', found[-1].text)):
                visits = sum(one.partition("?")[0] == link.partition("?")[0] for one in addresses)
                if link not in addresses and visits < MOST_VISITS:
                    addresses.append(link)
    assert all(reply.status_code < 500 for reply in found)
    texts = [RANDOM.sub("", f"{reply.url} {reply.status_code} {reply.text}") for reply in found]
    for number, id in enumerate(ids):
        texts = [text.replace(id, f"#{number}").replace(id[-8:], "#").replace(id[-6:], "#") for text in texts]
    return texts


@pytest.fixture(scope="module")
def worlds():
    with (
        Engine("sqlite://", [offer], clock=ManualClock()) as one,
        Engine("sqlite://", [offer], clock=ManualClock()) as other,
    ):
        fill(one, "acme", "zebra", [100, 200, 300, 400])
        fill(other, "acme", "quagga", [900, 800, 700, 600])
        fill(other, "globex", "zebra", [100, 200, 300, 400])
        other.delegate(person("gus", "globex"), to="tom")
        yield one, other


@pytest.mark.parametrize("reader", ["ann", "sue", "rex", "lea", "tom", "ops"])
def test_nothing_follows_from_a_hidden_value_or_from_another_tenant(worlds, reader):
    for one, other in zip(*(replies(engine, person(reader)) for engine in worlds), strict=True):
        assert one == other


def test_the_worlds_do_differ_for_someone_with_the_role(worlds):
    one, other = (replies(engine, Actor("ann", HR, tenant="acme")) for engine in worlds)
    assert "zebra100" in str(one) and "quagga900" in str(other)
