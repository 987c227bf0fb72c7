"""Mail to a real SMTP server, and Apprise to a real HTTP server, both on loopback."""

import asyncio
import json
import socket
import threading
from email import message_from_bytes, policy
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult

from stagework import Actor, Engine, InvalidInput, Notify
from stagework.testing import ManualClock
from tests.notices.kit import LINK, PEOPLE, Purchase, eve, payment


class MailServer:
    def __init__(self):
        self.mails, self.recipients, self.logins, self.refusals, self.hangs = [], [], [], {}, False

    async def handle_RCPT(self, server, session, envelope, address, options):
        if self.hangs:
            await asyncio.sleep(60)
        if address not in self.refusals:
            envelope.rcpt_tos.append(address)
        return self.refusals.get(address, "250 OK")

    async def handle_DATA(self, server, session, envelope):
        self.recipients += envelope.rcpt_tos
        self.mails.append(message_from_bytes(envelope.content, policy=policy.default))
        return "250 OK"

    def sign_in(self, server, session, envelope, mechanism, given):
        self.logins.append((given.login, given.password))
        return AuthResult(success=True)


@pytest.fixture
def server():
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    handler = MailServer()
    handler.url = f"smtp://127.0.0.1:{port}"
    controller = Controller(
        handler, "127.0.0.1", port, server_hostname="test", authenticator=handler.sign_in, auth_require_tls=False
    )
    controller.start()
    yield handler
    controller.stop()


def started(to, title="Laptop", people=PEOPLE, **options):
    engine = Engine("sqlite://", [payment], people=people, clock=ManualClock(), notify=Notify(to, LINK, **options))
    engine.start(payment, Purchase(title))
    engine.run_due()
    return engine


def later(engine):
    engine.clock.jump("1m")
    engine.run_due()


def failure(engine):
    [status] = engine.status().subscriptions
    return status.failure.code if status.failures else None


def test_a_mail_has_text_and_html_and_a_link_to_the_form(server):
    url = server.url.replace("//", "//app:p%40ss@")
    with started(url, sender="Einkauf Süd <buy@example.com>") as engine:
        link = f"{LINK}/instances/{engine.list()[0].id}/task"
    assert server.recipients == ["dan@example.com", "eve@example.com"]
    assert server.logins == [(b"app", b"p@ss")]
    mail = server.mails[0]
    assert (mail["From"], mail["To"]) == ("Einkauf Süd <buy@example.com>", "Dan <dan@example.com>")
    assert link in mail.get_body(["plain"]).get_content()
    assert f'href="{link}"' in mail.get_body(["html"]).get_content()


@pytest.mark.parametrize(
    "title",
    ["A\r\nBcc: x@example.com", "=?utf-8?q?=0D=0ABcc:_x@example.com?=", '<b onclick="x">$link</b>', "Größe " * 9],
)
def test_a_title_or_a_name_stays_text(server, title):
    started(server.url, title, [Actor("dan", "clerk", name=title, email="dan@example.com")]).close()
    [mail] = server.mails
    assert mail["Subject"].endswith(" ".join(title.split()))
    assert [one.addr_spec for one in mail["To"].addresses] == server.recipients == ["dan@example.com"]
    assert "Bcc" not in mail
    assert "<b " not in mail.get_body(["html"]).get_content()


def test_an_address_that_is_refused_or_unusable_holds_up_nobody(server, caplog):
    server.refusals["dan@example.com"] = "550 5.1.1 No such user"
    unusable = [Actor("none", "clerk"), Actor("two", "clerk", email="a@example.com\r\nRCPT TO:<b@example.com>")]
    with started(server.url, people=unusable + PEOPLE) as engine:
        assert server.recipients == ["eve@example.com"]
        assert failure(engine) is None
    assert "'dan'" in caplog.text


def test_an_address_that_is_put_off_is_tried_again_and_at_last_given_up(server):
    server.refusals["dan@example.com"] = "450 Try later"
    with started(server.url) as engine:
        assert (server.recipients, failure(engine)) == (["eve@example.com"], "notice-refused")
        server.refusals.clear()
        later(engine)
        assert (server.recipients, failure(engine)) == (["eve@example.com", "dan@example.com"], None)
        server.refusals["dan@example.com"] = "452 Mailbox full"
        engine.start(payment, Purchase("Desk"))
        for _ in range(30):
            later(engine)
        assert (server.recipients[2:], failure(engine)) == (["eve@example.com"], None)


def test_a_server_that_hangs_gets_the_mail_later_unless_the_task_has_gone(server):
    server.hangs = True
    with started(server.url, timeout="0.5s") as engine:
        assert failure(engine) == "mail-server-unavailable"
        engine.fire(engine.list()[0], "pay", actor=eve)
        engine.start(payment, Purchase("Desk"))
        server.hangs = False
        later(engine)
        assert failure(engine) is None
    assert [mail["Subject"][-4:] for mail in server.mails] == ["Desk", "Desk"]


def test_templates_can_be_replaced(server, tmp_path):
    (tmp_path / "task.subject").write_text("Für $name: $title\n", encoding="utf-8")
    (tmp_path / "notice.html").write_text("<p>$title</p>")
    started(server.url, "R&D", templates=tmp_path).close()
    assert server.mails[0]["Subject"] == "Für Dan: R&D"
    assert server.mails[0].get_body(["html"]).get_content() == "<p>R&amp;D</p>"
    (tmp_path / "due.txt").write_text("$titel")
    with pytest.raises(InvalidInput):
        Notify(server.url, templates=tmp_path)


@pytest.fixture
def receiver():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if http.status == 200:
                http.posts.append((self.path, body["title"] + body["message"]))
            self.send_response(http.status)
            self.end_headers()

        def log_message(self, *args):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as http:
        http.posts, http.status, http.url = [], 200, f"json://127.0.0.1:{http.server_port}"
        threading.Thread(target=http.serve_forever, args=(0.01,), daemon=True).start()
        yield http
        http.shutdown()


def test_apprise_posts_once_to_a_shared_channel_without_hidden_fields(receiver):
    receiver.status = 500
    with started(f"{receiver.url}/team", "<!channel> Laptop") as engine:
        assert failure(engine) == "notice-refused"
        receiver.status = 200
        later(engine)
    [(_, text)] = receiver.posts
    assert "Laptop" in text and "Dan, Eve" in text and LINK in text
    assert "123456" not in text and "<!channel>" not in text


def test_apprise_posts_to_each_person(receiver):
    started(receiver.url + "/{id}").close()
    assert [(path, "123456" in text) for path, text in receiver.posts] == [("/dan", False), ("/eve", True)]
