"""Django: an app with the console and `manage.py stagework`, and its database, users, mail and guards for an engine."""

from stagework.integrations.django.database import DjangoDatabase, signed_in
from stagework.integrations.django.guards import enforce_guards
from stagework.integrations.django.mail import send_notice
from stagework.integrations.django.project import get_engine
from stagework.integrations.django.records import reference
from stagework.integrations.django.users import DjangoUsers
from stagework.integrations.enforcement import Enforcement

__all__ = [
    "DjangoDatabase",
    "DjangoUsers",
    "Enforcement",
    "enforce_guards",
    "get_engine",
    "reference",
    "send_notice",
    "signed_in",
]
