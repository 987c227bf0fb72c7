"""Making a `Situation` of the family that a step leaves, by dropping all that cannot matter any more."""

from collections import Counter
from collections.abc import Collection, Hashable
from dataclasses import dataclass, field
from functools import cache

from msgspec.structs import replace

from stagework.core.instance.comparison import situation
from stagework.core.instance.family import Family
from stagework.core.instance.state import Decision, Decisions, Failure, Firings, Job, State, TimerClock
from stagework.definition.graph import BranchNode, EveryNode, Graph, Timer
from stagework.verify.conditions.paths import BeyondBounds, NotModelled, Path
from stagework.verify.conditions.rounding import Roundings
from stagework.verify.conditions.symbols import person
from stagework.verify.logic.terms import Term
from stagework.verify.model.bounds import LONGEST
from stagework.verify.model.inputs import Inputs
from stagework.verify.model.renaming import ROOT, ClosedIf, Place, Renaming, Slots, with_closings
from stagework.verify.model.results import MOST_MEMBERS
from stagework.verify.model.symbolic_graphs import NOW, STOPS_TIMEOUT
from stagework.verify.model.usage import Usage, has


@dataclass(eq=False)
class Situation:
    number: int  # in the order in which they were found
    family: Family  # empty before the start, and once nothing more can happen
    people: int = 0
    clocks: dict[Place, Term] = field(default_factory=dict)  # each place begins with a member's id
    has_ended: bool = False
    roundings: Roundings = field(default_factory=dict)
    passing: frozenset[str] = frozenset()  # the people who only have to do with the present visit's tasks

    @property
    def stage(self) -> str:
        return self.family[ROOT].stage if self.family.members else ""


class Situations:
    def __init__(self, usage: Usage, inputs: Inputs) -> None:
        self.usage, self.inputs = usage, inputs
        self.graphs = {graph.version: graph for graph in usage.graphs}
        self.start, self.end = Situation(0, Family()), Situation(1, Family(), has_ended=True)
        self.found: dict[Hashable, Situation] = {"start": self.start, "end": self.end}
        self._slots: Slots = {}
        self._outputs = {source for branch in usage.parts(BranchNode) for _, source in branch.outputs}
        self._way_back = cache(self._stages_to_go_back_to)

    def after(self, path: Path, family: Family, clocks: dict[Place, Term]) -> tuple[Situation, Renaming]:
        members = self._without_old_children(family)
        renaming = Renaming(path, self.inputs, self._slots, members)
        if all(state.status != "running" and not state.undo for state in members):
            return self.end, renaming
        if len(members) > MOST_MEMBERS:
            raise NotModelled(
                f"An instance may have more than {MOST_MEMBERS - 1} children, which is all that is tried."
            )
        states = [renaming.state(self._tidied(path, state, renaming)) for state in members]
        roundings, clocks = renaming.roundings(), renaming.clocks(clocks)
        results = frozenset((key, result) for key, (_, result) in roundings.items())
        key = situation(Family(states)), tuple(renaming.closings), tuple(clocks), results
        if (found := self.found.get(key)) is None:
            whole = Family(with_closings(state, renaming.closings) for state in states)
            has_ended = whole[ROOT].status != "running"
            found = self.found[key] = Situation(len(self.found), whole, len(renaming.people), clocks, has_ended)
            found.roundings = roundings
            found.passing = frozenset(person(one) for one in range(found.people) if one not in renaming.lasting)
        return found, renaming

    def _without_old_children(self, family: Family) -> list[State]:
        """The children of earlier visits go once they have all ended, unless something can still ask for them."""
        members = {id: family[id] for id in sorted(family.members)}
        if len(members) == 1 or not self.usage.all.variables.isdisjoint(("subworkflows", "childGroups")):
            return list(members.values())
        for id, parent in list(members.items()):
            links = {one.id: one.link for one in members.values() if one.link and one.link.ancestors[-1] == id}
            old = tuple(child for child, link in links.items() if link.visit != parent.visit.number)
            gone = [one for one in members.values() if one.id.startswith(old)]
            if gone and not any(one.status == "running" or one.compensations or one.jobs for one in gone):
                members = {key: one for key, one in members.items() if not key.startswith(old)}
                members[id] = replace(parent, child_groups=tuple(one for one in parent.child_groups if one[0].visit))
        return list(members.values())

    def _tidied(self, path: Path, original: State, renaming: Renaming) -> State:
        state, graph, usage = original.copy(), self.graphs[original.version], self.usage
        visit, reads = state.visit, usage.reads_in(graph.name, state.stage)
        is_over = state.status != "running" and not state.undo
        state.decisions = None if is_over else self._decisions(path, state, graph, state.decisions, state.stage)
        wanted = self._outputs if state.link else set()
        self._tidy_fields(state, graph, wanted if is_over else wanted | reads.fields | usage.watched, renaming)
        self._tidy_work(state, graph)
        state.started_at = state.updated_at = visit.entered_at = NOW
        state.wake_at, state.key, state.lookups, state.rounds, state.error_exits = None, None, (), {}, {}
        if incident := state.incident:
            state.incident = Failure(incident.code, STOPS_TIMEOUT if incident.type == STOPS_TIMEOUT else "", "")
        state.starter = state.starter if "starter" in usage.all.variables and not is_over else {}
        state.effects = state.effects if "effects" in usage.all.variables else {}
        visit.error = visit.error | {"message": ""} if visit.error and "error" in reads.variables else None
        visit.effect_status = visit.effect_status if "effectStatus" in usage.all.variables else {}
        if state.link and (state.link.is_branch or "Scalar" in state.link.row):  # nothing can adopt it by its row
            state.link = replace(state.link, row="")
        if is_over:
            visit.managers = {}
            state.decisions = Decisions() if original.decisions else None
        return state

    def _tidy_fields(self, state: State, graph: Graph, wanted: Collection[str], renaming: Renaming) -> None:
        visit, stage, attributes = state.visit, graph.stages[state.stage], self.usage.all.attributes
        state.fields = renaming.fields(graph.fields, state.fields, wanted)
        visit.fields = renaming.fields(stage.fields, visit.fields, wanted)
        triggers = {trigger.name for trigger in stage.triggers}
        visit.activities = {
            name: replace(
                work,
                fields=renaming.fields(stage.activities[name].fields, work.fields, wanted),
                fired=work.fired if "firedActions" in attributes else tuple(sorted(triggers.intersection(work.fired))),
                completed_at=None,
                completed_by=work.completed_by if "completedBy" in attributes else None,
            )
            for name, work in visit.activities.items()
        }
        if undo := state.undo:
            own = {name: value for name, value in undo.fields.items() if name in self.usage.tracked}
            inner = {name: value for name, value in undo.stage_fields.items() if name in self.usage.tracked}
            state.undo = replace(undo, fields=own, stage_fields=inner)

    def _tidy_work(self, state: State, graph: Graph) -> None:
        """Jobs, timers' firings and the steps to undo."""
        if state.jobs:
            jobs = [job for job in state.jobs if state.undo or self._matters(graph, job)]
            if len(jobs) > LONGEST:
                raise NotModelled(f"More than {LONGEST} effects may be pending at once, which is all that is tried.")
            state.jobs = tuple(
                Job(job.number, job.name, job.place, job.due_at and NOW, job.kind, visit=job.visit, undoes=job.undoes)
                for job in jobs
            )
        if state.visit.firings or state.clocks:
            timers = {timer.name: timer for timer in graph.stages[state.stage].timers + graph.timers}
            fired = {name: _firings(timers[name], one) for name, one in state.visit.firings.items()}
            state.visit.firings = {name: one for name, one in fired.items() if one}
            fired = {name: _firings(timers[name], clock.firings) for name, clock in state.clocks.items()}
            state.clocks = {name: TimerClock(firings=one) for name, one in fired.items() if one}
        if state.compensations:
            # What a rollback undoes has no bearing, but only whether it has to wait. An undo waits for the newest.
            done = [one.job for one in state.compensations if one.outcome != "pending"]
            dropped = [] if state.rollback or any(job.undoes for job in state.jobs) else done[1:-1]
            kept = (one for one in state.compensations if one.job not in dropped)
            state.compensations = tuple(replace(one, values={}, former={}) for one in kept)

    def _matters(self, graph: Graph, job: Job) -> bool:
        """An effect does not if nothing reads its outcome, and the rules that its end tests are sure to hold."""
        if job.kind != "effect" or job.place in graph.compensated or self.usage.has_unsteady_rules:
            return True
        is_read = not self.usage.all.variables.isdisjoint(("effects", "effectStatus"))
        return is_read or (job.place in self.usage.outside_effects and bool(self.usage.tracked))

    def _decisions(self, path: Path, state: State, graph: Graph, known: Decisions | None, at: str) -> Decisions | None:
        """A decision matters while it is an open vote, while a condition can read it, or while it stops an edit."""
        if known is None:
            return None
        reads = self.usage.reads_in(graph.name, at)
        made: dict[Hashable, Decision] = {}
        for one in known.made:
            fields, is_read = _closings(path, state, graph, one), has(reads.approvals, one.action)
            if reads.approvals and not one.person and one.action in graph.stages[one.stage].branches:
                made[one.stage, one.action, one.stands] = one  # the branch's approvals will stand or fall with it
                continue
            if not (one.is_open_vote or (one.stands and is_read)):
                fields = [name for name in fields if one.took_effect and name.split(".")[-1] in self.usage.editable]
                one = replace(one, stands=not is_read)
            if not (one.is_open_vote or (one.stands and is_read) or has(reads.ever_acted, one.action)):
                one = Decision("", one.stage, "", one.activity, took_effect=one.took_effect)
                if not fields:
                    continue
            if not one.is_open_vote and (one.on_behalf_of or one.handed_over_by):  # now they are only barred with it
                others = [*sorted(set(one.people) - {one.person}), None, None]
                one = replace(one, on_behalf_of=others[0], handed_over_by=others[1])
            regions = [(str(name), getattr(name, "region", None)) for name in fields]
            kept = replace(one, fields=tuple(fields))
            made[repr(replace(one, fields=(), input={})), *regions] = kept
        counts = Counter(one.action for one in made.values() if one.person and has(reads.acted, one.action))
        for action, count in counts.items():
            if count > 2 and 0 < (most := self._most_decisions(graph, action)) < count:
                self.inputs.cut_decisions[action] = most
                raise BeyondBounds
        decided = {one.stage for one in made.values()}
        if reads.ever_acted:  # a branch that outlasts its stage still reports there
            detached = {group.action for group, _ in state.child_groups if group.is_branch and not group.visit}
            decided.update(name for name in known.path if not detached.isdisjoint(graph.stages[name].branches))
        stages = self._way_back(graph.name, known.path, frozenset(decided))
        earlier = known.before_undoable
        earlier = earlier and self._decisions(path, state, graph, earlier, (earlier.path or (at,))[-1])
        return Decisions(stages, tuple(made.values()), earlier)

    def _most_decisions(self, graph: Graph, action: str) -> int:
        """Any number of people could act in turn. One more than any count asks for is followed, in each place."""
        if any(other is not graph and other.callable_actions(action) for other in self.usage.graphs):
            return 0  # branches report theirs, and have their own bound
        return (self.inputs.bounds.length + 1) * len(graph.callable_actions(action))

    def _stages_to_go_back_to(self, workflow: str, path: tuple[str, ...], decided: frozenset[str]) -> tuple[str, ...]:
        """A stage that can only be come back to through an earlier one is forgotten by then."""
        return tuple(
            stage
            for position, stage in enumerate(path)
            if stage in decided or stage in self.usage.ahead(workflow, path[-1], frozenset(path[:position]))
        )


def _closings(path: Path, state: State, graph: Graph, decision: Decision) -> list[str]:
    """An approval that this step has made is for every field so far. See `Path.counts_as_empty`."""
    is_new = decision.took_effect and any(type(name) is str for name in decision.fields)
    if (
        not is_new
        or path.closes_eagerly
        or graph.action(decision.stage, decision.activity, decision.action).closes_empty
    ):
        return list(decision.fields)
    values = state.fields | {f".{name}": value for name, value in state.visit.fields.items()}
    for activity, work in state.visit.activities.items():
        values |= {f"{activity}.{name}": value for name, value in work.fields.items()}
    return [ClosedIf.of(name, ~path.emptiness(values.get(name))) for name in decision.fields]


def _firings(timer: Timer, firings: Firings | None) -> Firings | None:
    if firings is None:
        return None
    if isinstance(timer, EveryNode):
        return Firings(firings.count, (0,)) if timer.max_fires else None
    if timer.field or timer.count:  # a deadline that moves can be missed again
        is_kept = timer.assign or (timer.edge and timer.of_workflow)
        return Firings(firings.count if timer.assign else 1, (0,)) if is_kept else None
    return Firings(1, (NOW,))
