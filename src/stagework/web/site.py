"""How the console fits into the application that mounts it."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlencode, urlsplit

from stagework.engine.views import Instance
from stagework.web.policy import resolved
from stagework.web.translation import Catalogs

CaseUrl = Callable[[Instance[Any]], str | Awaitable[str | None] | None]
SignInUrl = str | Callable[[str], str]


@dataclass(frozen=True, slots=True)
class Site:
    name: str
    sign_in_url: SignInUrl | None
    case_url: CaseUrl | None
    catalogs: Catalogs

    def sign_in_link(self, back: str) -> str | None:
        """Where a visitor signs in, to be sent on to the path `back` afterwards."""
        if not isinstance(self.sign_in_url, str):
            return self.sign_in_url(back) if self.sign_in_url else None
        address = urlsplit(self.sign_in_url)
        return address._replace(query="&".join(filter(None, [address.query, urlencode({"next": back})]))).geturl()

    def case_link(self, instance: Instance[Any]) -> str | None:
        """The application's own page for an instance. It may come from a field, so only a web address will do."""
        link = resolved(self.case_url(instance)) if self.case_url else None
        return link if link and link.startswith(("/", "https://", "http://")) else None
