"""What holds cases up without being an incident of theirs. The operator's pages all judge that here."""

from dataclasses import dataclass

from stagework.definition.document.specs import title_of
from stagework.engine.upkeep_views import Backlog, ScheduleStatus, Status, SubscriptionStatus
from stagework.web.console.page_request import PageRequest
from stagework.web.console.wording import stage_title


def place_title(page: PageRequest, place: str) -> str:
    """A handler's place, such as `hiring.screening`, in the workflow's own titles."""
    workflow, *steps = place.split(".")
    graph = page.access.workflows.get(workflow)
    titles = [stage_title(graph, step) if graph and not n else title_of(step) for n, step in enumerate(steps)]
    return f"{graph.title if graph else title_of(workflow)}: {', '.join(titles)}"


@dataclass(frozen=True, slots=True)
class Troubles:
    page: PageRequest
    status: Status

    @property
    def without_code(self) -> list[Backlog]:
        """The jobs that no live worker takes. With none alive, those that this application's code would not take."""
        unserved = (one for one in self.status.backlog if one.needs_attention)
        return [one for one in unserved if self.status.workers or not self.page.access.has_code(one.place)]

    @property
    def awaiting_worker(self) -> int:
        """The jobs and timers that are due while no worker is running."""
        if self.status.workers:
            return 0
        jobs = sum(one.due for one in self.status.backlog if self.page.access.has_code(one.place))
        return jobs + sum(self.status.overdue.values())

    @property
    def under_way(self) -> int:
        """The jobs whose outcome is still open."""
        return sum(one.due + one.running + one.later for one in self.status.backlog)

    @property
    def schedules(self) -> list[ScheduleStatus]:
        return [one for one in self.status.schedules if one.needs_attention]

    @property
    def subscriptions(self) -> list[SubscriptionStatus]:
        return [one for one in self.status.subscriptions if one.needs_attention]

    @property
    def of_workers(self) -> int:
        return len(self.without_code) + bool(self.awaiting_worker) + len(self.status.paused) + bool(self.status.slow)
