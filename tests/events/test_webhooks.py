"""Webhooks, against a receiver on loopback that checks them with the reference library."""

import json
import threading
from base64 import b64encode
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import standardwebhooks

from stagework import Engine, Field, InvalidInput, Retry, Stage, Subscription, Webhook, Worker, Workflow
from tests.events.kit import closed, job, ticket
from tests.support.fronts import advance, eventually

SECRET, OTHER = (f"whsec_{b64encode(bytes([n]) * 32).decode()}" for n in (251, 252))


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        server = self.server
        server.requests.append((self.path, dict(self.headers), self.rfile.read(int(self.headers["content-length"]))))
        server.peers.add(self.client_address)
        with suppress(OSError):
            while server.drips and not server.closing.wait(0.01):
                self.wfile.write(b"H")
            self.send_response(server.status)
            self.send_header("location", f"{server.url}/elsewhere")
            self.send_header("content-length", str(server.promised))
            self.end_headers()
        self.close_connection = server.hangs_up

    def log_message(self, *arguments):
        pass


@pytest.fixture
def receiver():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url, server.requests, server.peers = f"http://127.0.0.1:{server.server_port}", [], set()
        server.status, server.drips, server.hangs_up, server.closing = 200, False, False, threading.Event()
        server.promised = 0  # bytes of a body, which never comes
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.closing.set()
        server.shutdown()


def verified(receiver, secret=SECRET):
    return [standardwebhooks.Webhook(secret).verify(body, headers) for _, headers, body in receiver.requests]


@pytest.mark.all_variants
def test_each_event_is_posted_signed_and_in_order_on_one_connection(make_engine, receiver):
    hook = Webhook("erp", url=f"{receiver.url}/in?a=1", secret=[SECRET, OTHER], headers={"Authorization": "Bearer t"})
    engine = make_engine(ticket, subscriptions=[hook])
    engine.erase(engine.start(ticket), reason="Zoë asked")
    closed(engine)
    engine.run_due()
    bodies = verified(receiver)
    assert bodies == verified(receiver, OTHER)
    assert [body["data"] for body in bodies] == [json_of(event) for event in engine.feed()]
    assert [body["type"] for body in bodies] == ["instance.erase", "instance.start", "instance.action"]
    assert [headers["webhook-id"] for _, headers, _ in receiver.requests] == [event.id for event in engine.feed()]
    assert {(path, headers["authorization"]) for path, headers, _ in receiver.requests} == {("/in?a=1", "Bearer t")}
    assert len(receiver.peers) == 1
    with pytest.raises(standardwebhooks.WebhookVerificationError):
        verified(receiver, "whsec_d3Jvbmc=")


def json_of(event):
    return json.loads(json.dumps(event.to_dict()))


def test_the_body_has_no_exception_context_or_hidden_field_and_can_be_replaced(sqlite_url, receiver):
    def fail(data):
        raise OSError("a secret")

    fields = [Field("iban", type=str, visible=["finance"]), Field("city", type=str)]
    flow = Workflow("flow", fields=fields, stages=[Stage("a", run=fail, on_success="b"), Stage("b")])
    thin = Webhook("thin", receiver.url, SECRET, causes="start", data=lambda event: event.changes)
    with Engine(sqlite_url, [flow], subscriptions=[Webhook("whole", receiver.url, SECRET), thin]) as engine:
        engine.start(flow, {"iban": "a secret", "city": "Ulm"}, context={"token": "a secret"})
        engine.run_due()
        assert "a secret" in repr(engine.feed())
    *whole, last = verified(receiver)
    assert whole[-1]["data"]["error"]["code"] == "handler-failed" and "a secret" not in repr(whole)
    assert last["data"] == {"iban": "a secret", "city": "Ulm"} and whole[0]["data"]["changes"] == {"city": "Ulm"}


@pytest.mark.parametrize("status", [307, 410, 500])
def test_what_a_receiver_refuses_comes_again_under_the_same_id(sqlite_url, clock, receiver, status):
    receiver.status, receiver.hangs_up = status, True
    hook = Webhook("erp", f"{receiver.url}/token", SECRET)
    with Engine(sqlite_url, [ticket], clock=clock, subscriptions=[hook]) as engine:
        id = closed(engine)
        advance(engine, "2s")
        [failing] = engine.status().subscriptions
        assert (failing.failures, failing.failure.code) == (2, "webhook-refused")
        assert "token" not in failing.failure.message
        receiver.status = 204
        advance(engine, "10s")
    assert [headers["webhook-id"] for _, headers, _ in receiver.requests] == [f"{id}-1"] * 3 + [f"{id}-2"]
    assert {path for path, *_ in receiver.requests} == {"/token"}


def test_an_accepted_event_is_not_sent_again_because_the_answers_body_was_cut_short(sqlite_url, clock, receiver):
    receiver.promised, receiver.hangs_up = 5, True
    with Engine(sqlite_url, [ticket], clock=clock, subscriptions=[Webhook("erp", receiver.url, SECRET)]) as engine:
        closed(engine)
        advance(engine, "10s")
    assert [body["type"] for body in verified(receiver)] == ["instance.start", "instance.action"]


def test_a_receiver_that_never_finishes_its_answer_holds_up_nothing(url, receiver):
    got, receiver.drips = [], True
    hook = Webhook("slow", receiver.url, SECRET, timeout="200ms", retry=Retry(100, delay="10ms", backoff=1))
    with Engine(url, [job], subscriptions=[hook, Subscription("well", got.append)]) as engine, Worker(engine, 1):
        engine.start_many(job, [{}] * 5)
        eventually(lambda: len(got) == 10)
        assert eventually(lambda: engine.status().subscriptions[0].failure).code == "time-limit"
        receiver.drips = False
        eventually(lambda: not engine.status().subscriptions[0].behind_since)
    assert list(dict.fromkeys(body["data"]["cursor"] for body in verified(receiver))) == [one.cursor for one in got]


@pytest.mark.parametrize(
    "fault",
    [
        *({"url": url} for url in ("ftp://127.0.0.1/hush", "http:///hush", "http://127.0.0.1:hush", None, print)),
        *({"url": url} for url in ("http://me:hush@127.0.0.1/", "http://127.0.0.1/hush\r\n")),
        *({"secret": secret} for secret in ("", "whsec_", "hush hush", None, [], b"hush")),
        {"headers": {"a": "hush\r\nb: c"}},
        {"timeout": "0s"},
        {"data": {}},
    ],
)
def test_a_faulty_webhook_is_refused_without_quoting_credentials(fault):
    with pytest.raises(InvalidInput) as raised:
        Webhook("erp", **{"url": "http://127.0.0.1/", "secret": SECRET, **fault})
    assert "hush" not in str(raised.value)
