"""Which lanes go first. Priority orders one tenant's lanes, and gives no tenant an advantage over another."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from stagework.core.instance.state import State
from stagework.core.instance.tenants import label
from stagework.store.lanes import priority_of, tenant_label_of

# The lanes that are passed over share one job for every so many that go before them: fewer, once a job has waited long.
SHARE, SHARE_WHEN_LATE, LATE = 100, 20, 60_000_000


class Ranking:
    """The lanes that are due, in the order in which to serve them."""

    def __init__(self, turns: list[str], waited: dict[str, int], passed: Counter[str]) -> None:
        """`waited` is how long each lane's first job has been due, and `passed` how many jobs have gone before it."""
        self._passed = passed
        self._places = {lane: (tenant_label_of(lane), priority_of(lane)) for lane in turns}
        self._highest: dict[str, int] = {}
        for tenant, priority in self._places.values():
            self._highest[tenant] = max(priority, self._highest.get(tenant, priority))
        self._outranked = [lane for lane, (tenant, own) in self._places.items() if own < self._highest[tenant]]
        rivals = Counter(self._places[lane][0] for lane in self._outranked)
        self.owed: dict[str, int] = {}  # the jobs that each may have out of order
        for lane in self._outranked:
            share = SHARE_WHEN_LATE if waited[lane] >= LATE else SHARE
            if owed := passed[lane] // (share * rivals[self._places[lane][0]]):
                self.owed[lane] = owed
        first = [lane for lane, (tenant, own) in self._places.items() if own == self._highest[tenant]]
        rest = sorted(self._outranked, key=lambda lane: -self._places[lane][1])
        self.lanes = [*self.owed, *first, *(lane for lane in rest if lane not in self.owed)]

    def note_leases(self, served: Iterable[str], leased: Iterable[State]) -> None:
        """Count the jobs of these instances against the lanes that they went before."""
        counts: dict[str, Counter[int]] = defaultdict(Counter)
        for state in leased:
            counts[label(state.tenant)][state.priority] += 1
        for lane in self._outranked:
            tenant, own = self._places[lane]
            self._passed[lane] += sum(count for priority, count in counts[tenant].items() if priority > own)
        for lane in served:
            self._passed.pop(lane, None)


def highest_priorities(lanes: list[str]) -> dict[str, int]:
    """By the tenant's label, the highest priority among these lanes."""
    return dict(sorted((tenant_label_of(lane), priority_of(lane)) for lane in lanes))
