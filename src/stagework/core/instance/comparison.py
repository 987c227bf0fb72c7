"""Telling that two families are in the same situation, though they came to it by different ways."""

from msgspec import json
from msgspec.structs import replace

from stagework.core.instance.family import Family
from stagework.core.instance.state import NOT_STORED, Compensation, Rollback, State


def situation(family: Family) -> bytes:
    """A key that two families share if the same commands, at the same times, take them through the same stages.

    The counters that only grow are left out, so a search that goes round a loop finds that it has been there before.
    """
    states = [_without_counters(family, family[id]) for id in sorted(family.members)]
    return json.encode(states, order="sorted")


def _without_counters(family: Family, state: State) -> State:
    """The state without its counters.

    Of a visit's number, the rules only ask whether it is the present one; of a job's, whether it is the later.
    """
    visit, undo, link = state.visit.number, state.undo, state.link
    jobs = tuple(
        replace(job, number=position, visit=int(job.visit == visit), trace=None, undoes=0)
        for position, job in enumerate(state.jobs, 1)
    )
    compensations = tuple(Compensation(0, one.name, one.place, 0, outcome=one.outcome) for one in state.compensations)
    if undo:
        undo = replace(undo, seq=0, jobs_queued=sum(job.number <= undo.jobs_queued for job in state.jobs))
    if link:
        link = replace(link, visit=int(link.visit == family[link.ancestors[-1]].visit.number))
    groups = [(replace(group, visit=int(group.visit == visit)), count) for group, count in state.child_groups]
    branches = {name: replace(branch, opened_by=0) for name, branch in state.visit.branches.items()}
    return replace(
        state,
        storage=NOT_STORED,
        seq=0,
        revision=0,
        jobs_queued=0,
        visit=replace(state.visit, number=0, branches=branches),
        jobs=jobs,
        compensations=compensations,
        compensation_count=int(state.compensation_count > 0),
        rollback=state.rollback and Rollback(children=state.rollback.children),
        undo=undo,
        link=link,
        child_groups=tuple(sorted(groups, key=repr)),
    )
