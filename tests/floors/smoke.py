"""Uses the package and each of its extras once, with no test tools installed. `make floors` runs it."""

import asyncio
import json
import subprocess
import sys
import tempfile
from contextlib import chdir
from decimal import Decimal
from http.cookiejar import CookieJar
from importlib.metadata import version
from pathlib import Path
from urllib.parse import urlencode
from urllib.request import HTTPCookieProcessor, ProxyHandler, Request, build_opener

from opentelemetry import metrics, trace
from pydantic import BaseModel, Field

from stagework import Action, AsyncEngine, Engine, Every, Stage, Workflow
from stagework.testing import ManualClock, advance
from tests.floors.pins import floors
from tests.support.postgres import Cluster

FLOWS = Path(__file__).parents[1] / "cli" / "flows"
LOANS, POSTS = str(FLOWS / "loans.py"), str(FLOWS / "posts.yaml")
STAGEWORK = [sys.executable, "-m", "stagework"]


class Invoice(BaseModel):
    total: Decimal = Field(alias="Total")
    reminders: int = 0


def remind(invoice):
    invoice.reminders += 1


invoices = Workflow(
    "invoices",
    data=Invoice,
    stages=[
        Stage(
            "open",
            actions=[Action("pay", to="paid")],
            timers=[Every("remind", cron="0 9 * * *", zone="UTC", run=remind)],
        ),
        Stage("paid"),
    ],
)


def command(*words, code=0):
    result = subprocess.run([*STAGEWORK, *words], capture_output=True, encoding="utf-8", timeout=60)
    assert result.returncode == code, result
    return result.stdout


def check_versions():
    for name, floor in floors().items():
        assert version(name) in (floor, f"{floor}.0"), f"{name} is {version(name)}, not {floor}."


def check_command_line():
    assert "complete-effect" in command("--help")
    assert "--from" in command("start", "--help")
    assert json.loads(command("list", "--status", "lost", "--json", code=2))["error"]["code"] == "usage"
    Path("loans.csv").write_text("Key;Name;Amount\nada;Ada;1.200,50\n", encoding="utf-8")
    command("start", LOANS, "--from", "loans.csv", "--decimal", ",")
    command("worker", LOANS, "--once")
    assert "1200.50" in command("show", "ada")
    assert json.loads(command("start", POSTS, "title=Hello", "--json"))["stage"] == "draft"
    assert "</svg>" in command("diagram", LOANS, "--format", "svg")
    assert "proved" in command("verify", LOANS)


def check_web():
    with subprocess.Popen([*STAGEWORK, "serve", LOANS, "--port", "0", "--json"], stdout=subprocess.PIPE) as server:
        try:
            served = json.loads(b"".join(iter(server.stdout.readline, b"}\n")) + b"}")
            visit(served["url"], served["token"])
        finally:
            server.terminate()
    assert server.returncode == 0


def visit(url, token):
    browser = build_opener(ProxyHandler({}), HTTPCookieProcessor(CookieJar()))

    def fetch(path, body=None, **headers):
        with browser.open(Request(url + path, body, headers), timeout=30) as response:
            return response.read().decode()

    api = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
    started = json.loads(fetch("/api/instances", b'{"workflow": "loans", "data": {"name": "Bob"}}', **api))
    assert json.loads(fetch("/api/openapi.json", **api))["paths"]
    fetch("/login", urlencode({"token": token}).encode(), Origin=url)  # The console's form sets its cookie.
    assert "Bob" in fetch(f"/instances/{started['id']}")


def check_engine(url, **providers):
    with Engine(url, [invoices], clock=ManualClock(), **providers) as engine:
        invoice = engine.start(invoices, {"Total": "19.90"})
        advance(engine, "2d")
        assert engine.fire(invoice.id, "pay").data == Invoice(Total=Decimal("19.90"), reminders=2)


async def check_async_engine(url):
    async with AsyncEngine(url, [invoices]) as engine:
        invoice = await engine.start(invoices, Invoice(Total=1))
        assert (await engine.fire(invoice, "pay")).stage == "paid"


def main():
    check_versions()
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        check_command_line()
        check_web()
        check_engine(
            "traced.db", tracer_provider=trace.NoOpTracerProvider(), meter_provider=metrics.NoOpMeterProvider()
        )
    with Cluster(durable=False) as cluster:
        check_engine(cluster.url)
        asyncio.run(check_async_engine(cluster.url))
    print("The lowest versions work.")


if __name__ == "__main__":
    main()
