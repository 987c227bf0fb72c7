"""Tenants: whose instances a call reaches, and the labels that keep tenants apart in the store's indexes.

Having no tenant, which is None, counts as one more tenant. Its label is empty, so an installation without tenants
stores nothing for them. An instance that has a tenant is indexed twice: under its tenant's label, and under `EVERY`.
A call that reaches all tenants therefore reads two ranges of an index, however many tenants there are.
"""

import re
from enum import Enum
from functools import lru_cache
from hashlib import sha256
from typing import Final


class AllTenants(Enum):
    """The type of `ALL_TENANTS`. It is not text, so no name that comes from a request can be taken for it."""

    ALL_TENANTS = "ALL_TENANTS"

    def __repr__(self) -> str:
        return self.name

    __str__ = __repr__


ALL_TENANTS: Final = AllTenants.ALL_TENANTS
"""The `tenant` of an actor who reaches the instances of every tenant, such as your own support staff."""

Reach = str | AllTenants | None  # the instances of one tenant, of all, or of none

NOTHING: Final = ""  # the reach of one tenant's actor on another's engine; no tenant has this name
EVERY: Final = "*"  # the label that all tenants share


def reaches(reach: Reach, tenant: Reach) -> bool:
    return reach is ALL_TENANTS or reach == tenant


def overlap(first: Reach, second: Reach) -> Reach:
    """What both reach."""
    if reaches(first, second):
        return second
    return first if second is ALL_TENANTS else NOTHING


@lru_cache(maxsize=4096)
def label(tenant: Reach) -> str:
    """A tenant's name as a part of a key: short, and without punctuation that could be taken for a separator."""
    if tenant is None:
        return ""
    if tenant is ALL_TENANTS:
        return EVERY
    is_plain = re.fullmatch(r"[A-Za-z0-9_-]{1,40}", tenant)
    return tenant if is_plain else f"~{sha256(tenant.encode()).hexdigest()[:32]}"


def labels_written(tenant: str | None) -> tuple[str, ...]:
    """The labels under which an instance of this tenant is indexed."""
    return ("",) if tenant is None else (label(tenant), EVERY)


def labels_read(reach: Reach) -> list[str]:
    """The labels under which each instance within this reach is found exactly once."""
    return ["", EVERY] if reach is ALL_TENANTS else [label(reach)]
