"""A case's branches and children, and how far they have got."""

from dataclasses import dataclass

from stagework.core.instance.children import BranchProgress
from stagework.definition.document.specs import title_of
from stagework.engine.views import state_of
from stagework.web.console import wording
from stagework.web.console.case import Case

LISTED = 8


@dataclass(frozen=True, slots=True)
class Progress:
    """The progress of one branch, or of all the other children.

    It comes from the parent's counts, so it reads no child.
    """

    title: str
    total: int
    completed: int
    aborted: int
    stages: list[tuple[str, int]]  # by title


@dataclass(frozen=True, slots=True)
class Relatives:
    branches: list[Progress]
    others: Progress | None
    listed: list[Case]  # those in progress first
    has_more: bool

    @property
    def is_under_way(self) -> bool:
        return bool(self.branches) or any(child.instance.status == "running" for child in self.listed)


def relatives(case: Case) -> Relatives | None:
    groups = state_of(case.instance).child_groups
    if not (groups or case.explanation.branches):
        return None
    page = case.page
    listed: list[Case] = []
    for status in "running", "aborted", "completed":
        if len(listed) <= LISTED and any(group.status == status for group, _count in groups):
            found = page.access.list_instances(parent=case.id, status=status, limit=LISTED + 1 - len(listed))
            listed += [Case(page, child) for child in found]
    others = [(group.status, count) for group, count in groups if not (group.is_branch and group.visit)]
    total, completed, aborted = (
        sum(count for status, count in others if wanted in (None, status)) for wanted in (None, "completed", "aborted")
    )
    return Relatives(
        [_of_branch(case, branch) for branch in case.explanation.branches],
        Progress("", total, completed, aborted, []) if total else None,
        listed[:LISTED],
        len(listed) > LISTED,
    )


def _of_branch(case: Case, branch: BranchProgress) -> Progress:
    graph = case.page.access.workflows.get(branch.workflow)
    title = graph.title if graph and branch.name == branch.workflow else title_of(branch.name)
    stages = [(wording.stage_title(graph, name) if graph else title_of(name), n) for name, n in branch.stages.items()]
    return Progress(title, branch.total, branch.completed, branch.aborted, stages)
