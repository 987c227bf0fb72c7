"""Keeping a query within the tenants that its transaction reaches."""

from dataclasses import astuple, dataclass
from typing import Any

from stagework.core.instance.tenants import ALL_TENANTS, labels_read
from stagework.store.batches import Row
from stagework.store.dialects import Query
from stagework.store.transaction import Transaction


@dataclass(frozen=True, slots=True)
class Confined:
    """A query on `instances`, in a form for each kind of reach, so that each gets the plan that suits it."""

    _of_all: Query
    _of_none: Query
    _of_one: Query

    async def rows(self, transaction: Transaction, /, **params: Any) -> list[Row]:
        if (reach := transaction.reach) is ALL_TENANTS:
            return await transaction.query(self._of_all, **params)
        if reach is None:
            return await transaction.query(self._of_none, **params)
        return await transaction.query(self._of_one, tenant=reach, **params)

    async def column(self, transaction: Transaction, /, **params: Any) -> list[Any]:
        return [value for (value,) in await self.rows(transaction, **params)]


def confined(shared: str = "", *, sqlite: str = "", postgresql: str = "", by_index: bool = True) -> Confined:
    """A query in which `{tenant}` stands for the condition on the column `tenant`.

    Without `by_index`, the planner cannot use the indexes by tenant. That is for a query with a narrower index.
    """
    texts = astuple(Query(shared, sqlite, postgresql))
    conditions = "true", "tenant is null", "tenant = :tenant" if by_index else "tenant || '' = :tenant"
    return Confined(*(Query(*(text.replace("{tenant}", condition) for text in texts)) for condition in conditions))


def labelled(key: str, label: str) -> str:
    """A key of the table `lookups`, as it is stored under a label."""
    return f"@{label}/{key}" if label else key


def reached_keys(transaction: Transaction, key: str) -> list[str]:
    """The stored keys of `lookups` that hold this key's entries, for the tenants that the transaction reaches."""
    return [labelled(key, label) for label in labels_read(transaction.reach)]
