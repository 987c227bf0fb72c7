"""Notices, sent through Django's mail backend."""

import smtplib

from django.conf import settings
from django.core.mail import EmailMultiAlternatives

from stagework.engine.notices.channels import ChannelDown, Undeliverable, ascii_address, refusal
from stagework.engine.notices.notify import Notice


def send_notice(notice: Notice) -> None:
    """Send a notice as a mail, for `Notify(send_notice, link=…)`. The mail is from `DEFAULT_FROM_EMAIL`."""
    if (address := ascii_address(notice.to.email or "")) is None:
        raise Undeliverable("The user has no usable mail address.")
    domain = settings.DEFAULT_FROM_EMAIL.rpartition("@")[2].strip("> ")
    headers = {"Message-ID": f"<{notice.id}@{domain}>", "Auto-Submitted": "auto-generated"}
    message = EmailMultiAlternatives(notice.subject, notice.text, to=[address], headers=headers)
    message.attach_alternative(notice.html, "text/html")
    try:
        try:
            message.send()
        except smtplib.SMTPRecipientsRefused as error:
            raise refusal(*next(iter(error.recipients.values()))) from None
        except smtplib.SMTPDataError as error:
            raise refusal(error.smtp_code, error.smtp_error) from None
    except OSError as error:  # smtplib's own errors too
        raise ChannelDown(f"Django's mail backend failed with {type(error).__name__}: {error}") from None
