"""The people who have come to share an inbox, with no event to say so: a role's new members, and new stand-ins.

Both are looked for once a minute. So are they before any notice goes to that role or stand-in, since the person would
otherwise hear of one task twice: with its event, and again as a newcomer.
"""

from collections import defaultdict

from stagework.core.instance.tenants import ALL_TENANTS, EVERY, label, labels_read
from stagework.core.lookups import key
from stagework.core.tasks.inboxes import role_inbox, user_inbox
from stagework.engine.calls.scanning import read
from stagework.engine.notices.recipients import Recipients
from stagework.engine.runtime import Runtime
from stagework.store import queries
from stagework.store.queries.role_members import Role
from stagework.store.queries.stand_ins import StoredStandIn


class Newcomers:
    """Finds the newcomers of one batch. Until `store` is called, the next batch finds the same people."""

    def __init__(self, runtime: Runtime, recipients: Recipients) -> None:
        self._runtime, self._people = runtime, recipients
        self._roles: dict[Role, set[str] | None] = {}  # the members of those that have changed; None to forget one
        self._stand_ins: list[StoredStandIn] = []
        self._by_instance: dict[str, set[str]] = defaultdict(set)

    async def find(self, *, everywhere: bool) -> dict[str, set[str]]:
        """The newcomers' ids, by each instance in the inboxes that they now share.

        Without `everywhere`, it looks only among the roles and the stand-ins that the batch has addressed.
        """
        runtime, addressed = self._runtime, list(self._people.addressed)
        if everywhere or addressed:
            known = await read(runtime, None, queries.role_members.read, None if everywhere else addressed)
            for role in known if everywhere else addressed:
                await self._look_at(role, known.get(role), may_be_idle=everywhere)
        if everywhere or self._people.has_new_stand_ins:
            now = await read(runtime, None, runtime.now)
            self._stand_ins = await read(runtime, None, queries.stand_ins.unannounced, now)
            self._people.forget_stand_ins()  # one who began during this batch would count as told, and not be
            for one in self._stand_ins:
                labels = labels_read(ALL_TENANTS) if one.label == EVERY else [one.label]
                self._add(await self._listed(user_inbox(one.person), labels), {one.stand_in})
        return self._by_instance

    async def _look_at(self, role: Role, known: set[str] | None, *, may_be_idle: bool) -> None:
        """A role that is not stored has had no notices lately, so all its members count as known."""
        inbox = role_inbox(role.name), [label(role.tenant)]
        if may_be_idle and not await self._listed(*inbox, limit=1):
            self._roles[role] = None
        elif (members := {one.id for one in await self._people.with_role(*role)}) != known:
            self._roles[role] = members
            if known is not None and members - known:
                self._add(await self._listed(*inbox), members - known)

    async def _listed(self, inbox: str, labels: list[str], limit: int = 1 << 62) -> list[str]:
        return await read(self._runtime, None, queries.lookups.under_labels, key("inbox", inbox), labels, limit)

    def _add(self, instances: list[str], people: set[str]) -> None:
        for id in instances:
            self._by_instance[id] |= people

    async def store(self) -> None:
        """Note that they have been told."""
        if self._roles or self._stand_ins:
            async with await self._runtime.transaction(write=True) as transaction:
                for role, members in self._roles.items():
                    await queries.role_members.put(transaction, role, members)
                for one in self._stand_ins:
                    await queries.stand_ins.mark_announced(transaction, one)
