"""The ways by which a notice leaves: the application's function, a mail server, or Apprise."""

import re
import smtplib
import ssl
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from email.header import Header
from email.mime.multipart import MIMEMultipart
from email.mime.text import MIMEText
from email.utils import formataddr, formatdate, parseaddr
from typing import Any
from urllib.parse import parse_qsl, quote, unquote, urlsplit

from stagework.engine.notices.composing import one_line
from stagework.engine.notices.notify import Notice, Notify
from stagework.errors import InvalidInput, StageworkError

_ADDRESS = re.compile(r"[\w.!#$%&'*+/=?^`{|}~-]+@[\w.-]+", re.ASCII)
_THIS_MACHINE = ("localhost", "127.0.0.1", "::1")
_CLOSING = 421  # the reply of a server that is going down, whatever it was asked
_SIGN_IN_NEEDED = 530


class NoticeRefused(StageworkError):
    """One notice was not taken, though it may be later."""

    code = "notice-refused"


class Undeliverable(NoticeRefused):
    """One notice will never be taken."""


class ChannelDown(StageworkError):
    """No notice can be sent for now."""

    code = "mail-server-unavailable"


class Channel(ABC):
    is_shared = False  # whether all its notices go to one place, whomever they are for

    @abstractmethod
    def send(self, notice: Notice) -> Any:
        """Send one notice, or raise. What it returns is awaited, if it can be."""

    def close(self) -> None:  # noqa: B027
        """End a batch."""


def channel_of(notify: Notify) -> Channel:
    if not isinstance(notify.to, str):
        return FunctionChannel(notify.to)
    is_mail = notify.to.lower().startswith(("smtp://", "smtps://"))
    return MailChannel(notify.to, notify) if is_mail else AppriseChannel(notify.to)


class FunctionChannel(Channel):
    def __init__(self, function: Callable[[Notice], Any]) -> None:
        self._function = function

    def send(self, notice: Notice) -> Any:
        return self._function(notice)


class MailChannel(Channel):
    """One connection serves a batch. No message quotes the URL, which may hold a password."""

    def __init__(self, url: str, notify: Notify) -> None:
        try:
            parts = urlsplit(url)
            self._is_tls = parts.scheme == "smtps"
            self._host, self._port = parts.hostname or "", parts.port or (465 if self._is_tls else 25)
        except ValueError:
            self._host = ""
        if not self._host or parts.path.strip("/") or parse_qsl(parts.query) not in ([], [("starttls", "no")]):
            raise InvalidInput("Notify: a mail server is given as smtp://user:password@host:port, or with smtps://.")
        self._may_start_tls = not (self._is_tls or parts.query)
        self._login = parts.username and (unquote(parts.username), unquote(parts.password or ""))
        self._timeout = notify.timeout
        domain = urlsplit(notify.link or "").hostname or self._host
        self._sender_name, address = parseaddr(notify.sender or f"noreply@{'localhost' if ':' in domain else domain}")
        if (sender := ascii_address(address)) is None:
            raise InvalidInput("Notify: `sender` takes an address, such as 'Purchasing <noreply@example.com>'.")
        self._sender = sender
        self._server: smtplib.SMTP | None = None

    def send(self, notice: Notice) -> None:
        if (address := ascii_address(notice.to.email or "")) is None:
            raise Undeliverable("The directory has no usable mail address for them.")
        message = self._message(notice, address)
        try:
            self._server = self._server or self._connect()
            self._send(self._server, address, message)
        except OSError as error:  # smtplib's own errors too
            if self._server:
                self._server.close()
            self._server = None
            raise ChannelDown(f"The mail server {self._host} failed with {type(error).__name__}: {error}") from None

    def _send(self, server: smtplib.SMTP, address: str, message: bytes) -> None:
        try:
            server.sendmail(self._sender, [address], message)
        except smtplib.SMTPRecipientsRefused as error:
            raise refusal(*error.recipients[address]) from None
        except smtplib.SMTPDataError as error:
            raise refusal(error.smtp_code, error.smtp_error) from None

    def _connect(self) -> smtplib.SMTP:
        name = self._sender.partition("@")[2]  # by default smtplib asks the DNS for one, with no time limit
        server: smtplib.SMTP
        if self._is_tls:
            context = ssl.create_default_context()
            server = smtplib.SMTP_SSL(self._host, self._port, name, timeout=self._timeout, context=context)
        else:
            server = smtplib.SMTP(self._host, self._port, name, timeout=self._timeout)
        self._server = server  # so that it is closed if the rest fails
        server.ehlo_or_helo_if_needed()
        if self._may_start_tls and server.has_extn("starttls"):
            server.starttls(context=ssl.create_default_context())
        if self._login:
            if not isinstance(server.sock, ssl.SSLSocket) and self._host not in _THIS_MACHINE:
                raise smtplib.SMTPNotSupportedError("it offers no encryption, so the password was not sent.")
            server.login(*self._login)
        return server

    def _message(self, notice: Notice, address: str) -> bytes:
        message = MIMEMultipart("alternative")
        message["From"] = _mailbox(self._sender_name, self._sender)
        message["To"] = _mailbox(notice.to.name or "", address)
        message["Subject"] = notice.subject if _is_plain(notice.subject) else _encoded(notice.subject)
        message["Date"] = formatdate(usegmt=True)
        message["Message-ID"] = f"<{notice.id}@{self._sender.partition('@')[2]}>"
        message["Auto-Submitted"] = "auto-generated"  # so that nobody's out-of-office reply answers it
        message.attach(MIMEText(notice.text, "plain", "utf-8"))
        message.attach(MIMEText(notice.html, "html", "utf-8"))
        return message.as_bytes(policy=message.policy.clone(linesep="\r\n"))

    def close(self) -> None:
        server, self._server = self._server, None
        if server:
            with suppress(OSError):  # what it has accepted is sent all the same
                server.quit()
            server.close()


def refusal(code: int, reply: bytes | str) -> Exception:
    """What a mail server means by refusing a recipient or a message."""
    text = one_line(reply if isinstance(reply, str) else reply.decode(errors="replace"))
    if code in (_CLOSING, _SIGN_IN_NEEDED):
        return smtplib.SMTPResponseException(code, text)
    # An enhanced status of 5.7 is a policy, such as against relaying, which the server's owner can mend.
    is_final = code >= 500 and not text.startswith("5.7.")
    return (Undeliverable if is_final else NoticeRefused)(f"The mail server answered {code} {text}")


def ascii_address(address: str) -> str | None:
    """One address and nothing else, with its domain as the DNS spells it."""
    local, _, domain = address.strip().rpartition("@")
    with suppress(UnicodeError):
        if _ADDRESS.fullmatch(spelt := f"{local}@{domain.encode('idna').decode()}") and "=?" not in spelt:
            return spelt
    return None


def _is_plain(text: str) -> bool:
    """Whether text can stand in a header as it is. A reader would decode what follows "=?", and so read other text."""
    return text.isascii() and "=?" not in text


def _encoded(text: str) -> str:
    return Header(text, "utf-8", header_name="Subject").encode()  # the longest of our headers' names, for the folding


def _mailbox(name: str, address: str) -> str:
    name = one_line(name)
    return formataddr((name, address)) if _is_plain(name) else f"{_encoded(name)} <{address}>"


class AppriseChannel(Channel):
    """A URL with `{id}` or `{email}` in it is filled in for each person. Any other is shared by all."""

    def __init__(self, url: str) -> None:
        try:
            import apprise
        except ImportError:
            raise InvalidInput("Notify: a URL other than smtp:// needs `pip install 'stagework[apprise]'`.") from None
        self._apprise, self._url = apprise, url
        self.is_shared = "{id}" not in url and "{email}" not in url
        if not apprise.Apprise().add(self._filled("someone", "someone@example.com")):
            raise InvalidInput("Notify: Apprise does not accept that URL. Check it against its service's page.")

    def _filled(self, id: str, email: str) -> str:
        return self._url.replace("{id}", quote(id, safe="")).replace("{email}", quote(email, safe=""))

    def send(self, notice: Notice) -> None:
        email, services = ascii_address(notice.to.email or ""), self._apprise.Apprise()
        # Apprise reads several targets out of one that has a separator in it.
        is_unfit = ("{email}" in self._url and not email) or (
            "{id}" in self._url and re.search(r"[\s,;/]", notice.to.id)
        )
        if is_unfit or not services.add(self._filled(notice.to.id, email or "")):
            raise Undeliverable("Their id or address does not fit the Apprise URL.")
        title, body = _inert(notice.subject), _inert(notice.text)
        if not services.notify(body=body, title=title, body_format=self._apprise.NotifyFormat.TEXT):
            raise NoticeRefused("Apprise could not deliver a notice. The logger `apprise` says why.")


def _inert(text: str) -> str:
    """Text that a chat service cannot take for a mention or a labelled link. A zero-width space breaks each up."""
    return re.sub(r"<(?=[!@#\w])|\](?=\()|@(?=everyone|here|channel|all|room)", "\\g<0>\u200b", text)
