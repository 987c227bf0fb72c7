"""The one step by which anything happens to an instance. A call, a worker, `explain` and the inbox all take it.

A step has three parts, in this order:

1. What is overdue happens, at the instant at which it was due. Relatives' deadlines count, since they may end the
   instance or move it on. `timing/agenda.py` puts them in order.
2. The command is applied, and the cascade runs. Children that it starts, adopts or ends are seen to on the way.
3. Each parent whose children changed is evaluated, once. So is any relative to which a branch's decision matters.

Each part is made of turns, which change one instance each. A turn that lacks a fact is played again from its start once
the fact is known. So that the turns before it need not be, `Stepper`'s methods are generators: they yield what they
need, and go on when the caller has put the answers in `facts`. `step` is the same thing as one plain function.
"""

from collections.abc import Callable, Generator, Iterable
from functools import partial
from typing import NamedTuple, TypeVar

from msgspec.structs import replace

from stagework.core import commands
from stagework.core.barred_relatives import barred_relatives
from stagework.core.cascade import next_move, play
from stagework.core.commands import Command
from stagework.core.instance.actor import Actor
from stagework.core.instance.children import depth_of, must_be_aborted, owes_aborts, recount, running_children
from stagework.core.instance.facts import CodeDeferred, CodeWithheld, Facts, Need, Question, WorkerLost
from stagework.core.instance.family import ChildNews, Family
from stagework.core.instance.history import Cause, StoredEvent
from stagework.core.instance.state import Decision, Job, State
from stagework.core.instance.turn import Turn
from stagework.core.jobs.wake_jobs import has_killed_workers, withheld
from stagework.core.operations.comments import comment
from stagework.core.people.decisions import made_in_branch
from stagework.core.people.in_branches import with_running_branches
from stagework.core.stages.aborting import abort_for_parent
from stagework.core.timing.agenda import Agenda, has_few_children, has_few_timed_children
from stagework.errors import StageworkError

T = TypeVar("T")


class TurnEnded(NamedTuple):
    """Follows a turn that needed answers, some of which it may have made untrue."""

    ran_code: bool
    runs_kept: int  # the first so many runs of user code stand; the database writes of the others must be undone


Steps = Generator[Need | TurnEnded, None, T]


class ChildRefused(Exception):
    """A child could not be started after its parent's turn was kept. The half-changed family must be dropped."""

    def __init__(self, error: StageworkError) -> None:
        self.error = error


def step(family: Family, command: Command, now: int, facts: Facts) -> tuple[Family, list[tuple[str, StoredEvent]]]:
    """The family after a command, and the events on the way, each with its instance's id. `family` is not changed.

    It raises the command's refusal, or `Need` for what `facts` does not know.
    """
    stepper = Stepper(family.copy(), facts, now)
    try:
        without_asking(stepper.apply(command))
        without_asking(stepper.evaluate_parents())
    except ChildRefused as refused:
        raise refused.error from refused.error.__cause__
    return stepper.family, [(turn.state.id, event) for turn in stepper.turns for event in turn.events]


def without_asking(steps: Steps[T]) -> T:
    """The result of steps whose facts are all known already."""
    try:
        while not isinstance(request := next(steps), Need):
            pass
    except StopIteration as end:
        result: T = end.value
        return result
    raise request


class Stepper:
    """Takes steps on a family, which it changes in place. Several commands may share one `evaluate_parents`."""

    __slots__ = ("_counts_loss", "_watchers", "changed", "facts", "family", "now", "trace", "turns", "withheld")

    def __init__(self, family: Family, facts: Facts, now: int) -> None:
        self.family = family
        self.facts = facts
        self.now = now
        self.trace: str | None = None  # kept by the jobs that are queued, to link them to the call
        self.changed: dict[str, None] = {}  # the ids of the members that have a new state
        self.turns: list[Turn] = []  # those that changed anything, in order
        self.withheld: dict[str, type[CodeWithheld] | None] = {}  # by a family's root; None: its wake job is ours
        self._counts_loss = False  # code is then withheld from all of the step, and not only from its cascades
        self._watchers: list[dict[str, None]] = []  # like `changed`, which the caller may empty at any question

    def fork(self) -> "Stepper":
        """Another like it, for trying a command without changing this family."""
        return Stepper(self.family.copy(), self.facts, self.now)

    def apply(self, command: Command) -> Steps[None]:
        """Do what is overdue, and then the command. After a refusal, what was overdue stays done."""
        id, at = command.instance, command.at if isinstance(command, commands.Conclude) else self.now
        if isinstance(command, commands.Start):
            workflow = self.facts.programs[command.version].graph.name
            state = State(id, workflow, command.version, command.key, context=command.context, tenant=command.tenant)
            state.priority = command.priority
        else:
            if self.may_be_overdue(id, at):
                yield from self.catch_up(id, at, for_repair=isinstance(command, commands.Wake) and command.for_repair)
            state = self.family.members[id]
        if isinstance(command, commands.Comment):
            turn = yield from self.consider(state, partial(comment, text=command.text), command.actor)
            self._keep(turn.state)
            self.turns.append(turn)
        elif not isinstance(command, commands.Wake):
            rule = partial(_with_reason, command) if command.reason else command.apply
            yield from self._take_turn(state, rule, command.actor, at, self.now, is_indirect=False)

    def conclude_with_care(self, command: commands.Conclude, job: Job) -> Steps[None]:
        """End a wake job, or any job that was lost or handed back. The parents must have been evaluated.

        A loss must be committed to be counted, so the step that counts it runs none of the application's code.
        """
        id = command.instance
        state = self.family[id]
        if job.kind == "wake" and not (command.held and state.wake_job and state.wake_job.number == job.number):
            return
        self._counts_loss = not command.result.has_run
        if job.kind != "wake":
            self.withheld[state.root] = CodeDeferred
            yield from self.apply(command)
        elif command.result.has_run:
            self.withheld[state.root] = None
            yield from self.catch_up(id, max(self.now, job.wake_at or 0))
        else:
            yield from self.amend(id, command.apply, (job.wake_at or 0) - 1)
            if (counted := self.family[id].wake_job) and counted.due_at is None:  # it is blamed for the deaths
                self.withheld[state.root] = WorkerLost
                yield from self.catch_up(id, self.now)
        yield from self.evaluate_parents()
        self.withheld.pop(state.root, None)
        self._counts_loss = False

    def amend(self, id: str, rule: Callable[[Turn], object], at: int = 0) -> Steps[None]:
        """Apply a rule that changes only jobs. No time passes, and no cascade follows."""

        def play_rule(turn: Turn) -> Turn:
            rule(turn)
            return turn

        turn = yield from self.consider(self.family[id], play_rule, None, at)
        self._keep(turn.state)
        self.turns.append(turn)

    def evaluate_parents(self) -> Steps[None]:
        while self.family.news:
            yield from self._evaluate_parent(next(iter(self.family.news)), self.now)

    def consider(
        self, state: State, rule: Callable[[Turn], T], actor: Actor | None = None, at: int = 0, until: int = 0
    ) -> Steps[T]:
        """What a rule makes of an instance, once all that it needs is known. Nothing is kept."""
        program, needed = self.facts.programs[state.version], False
        withheld_answers: dict[Question, CodeWithheld] = {}  # they hold for this turn only
        while True:
            turn = Turn(program, state, self.family, self.facts, at or self.now, until or self.now, actor, self.trace)
            try:
                result = rule(turn)
            except Need as raised:
                need = raised
            except StageworkError as error:
                if state.stage and error.instance is None:
                    error.instance, error.stage = state.id, state.stage
                if needed:
                    yield TurnEnded(turn.asked > 0, 0)
                raise
            else:
                if needed:
                    yield TurnEnded(turn.asked > 0, turn.runs)
                return result
            finally:
                for question in withheld_answers:
                    self.facts.pop(question, None)
            if answers := self._stand_ins(turn, need):
                withheld_answers |= answers
            else:
                needed = True
                yield need
            if withheld_answers:
                self.facts.update(withheld_answers)

    def _stand_ins(self, turn: Turn, need: Need) -> dict[Question, CodeWithheld]:
        """The answers that take the place of the application's, where its code is withheld from this turn."""
        kind = CodeDeferred if turn.defers_code else self.withheld.get(turn.state.root)
        if not turn.defers_code and has_killed_workers(turn):
            kind = WorkerLost
        if not (kind and (turn.is_automatic or self._counts_loss)):
            return {}
        return {question: answer for question in need.questions if (answer := withheld(kind, question))}

    def _take_turn(
        self,
        before: State,
        rule: Callable[[Turn], object] | None,
        actor: Actor | None,
        at: int,
        until: int,
        is_indirect: bool = True,
    ) -> Steps[None]:
        """Play a rule and the cascade on one instance, keep the outcome, and see to the relatives that it concerns."""
        first = before
        while True:
            turn = yield from self.consider(before, partial(play, rule), actor, at, until)
            state, turn.is_indirect = turn.state, is_indirect
            # An equal job may have been queued anew.
            if turn.events or state.jobs is not before.jobs or state != before:
                self._keep(state)
                self.turns.append(turn)
                for value, _ in turn.received:
                    self.family.unmatched[value] = ()
            if state.link and turn.events:
                yield from self.consider(state, Turn.ancestors)
                leaves_branches = state.status != "running" and state.link.has_report and state.child_groups
                report = (yield from self.consider(state, with_running_branches)) if leaves_branches else state
                self._tell_parent(before, report, actor)
            if state.compensation_count and state.link:
                yield from self._tell_of_compensations(state, actor, turn.now)
            if not turn.paused:
                break
            # A loop, since branches that end at once may pause their parent thousands of times in a row.
            news = yield from self._see_to_children(turn)
            before, rule = self.family[state.id], partial(_hear, news)
            actor, at, until = news.actor, news.at, turn.until
        if (state.link or state.child_groups) and 0 < first.seq < state.seq:
            for id in (yield from self.consider(state, partial(barred_relatives, first))):
                if _is_due(self.family[id], state.updated_at):
                    yield from self._wake_lineage([self.family[id]], state.updated_at)
                self._tell(id, None, state.updated_at)

    def _keep(self, state: State) -> None:
        self.family.put(state)
        self.changed[state.id] = None
        for watcher in self._watchers:
            watcher[state.id] = None

    # What is overdue.

    def may_be_overdue(self, id: str, until: int) -> bool:
        """False only if `catch_up` would do nothing."""
        state = self.family.members[id]
        if state.link is not None or _is_due(state, until):
            return True
        return bool(state.child_groups) and self._needs_order(state, until)

    def catch_up(self, id: str, until: int, *, for_repair: bool = False) -> Steps[None]:
        own = self.family[id]
        lineage = [*((yield from self.consider(own, Turn.ancestors)) if own.link else ()), own]
        for state in lineage:
            if _is_left_to_job(state, for_repair):
                self.withheld.setdefault(state.root, CodeDeferred)
        yield from self._wake_lineage(lineage, until, for_repair=for_repair)

    def _wake_lineage(self, lineage: list[State], until: int, *, for_repair: bool = False) -> Steps[None]:
        """Let time pass for an instance and some of its ancestors, which come first in the list."""
        for state in lineage:
            if self._needs_order(state, until):
                yield from self._move_in_order([one.id for one in lineage], until, for_repair)
                break
        for state in lineage:
            if _is_due(self.family[state.id], until):
                yield from self._wake(state.id, until)

    def _needs_order(self, state: State, until: int) -> bool:
        if _is_due(state, until):
            return bool(state.link or state.child_groups) or self.facts.programs[state.version].graph.spawns
        return bool(state.child_groups) and has_few_timed_children(state, self.facts)

    def _move_in_order(self, lineage: list[str], until: int, for_repair: bool) -> Steps[None]:
        """Make the overdue moves of these instances and their descendants, one instant after another."""
        agenda, top = Agenda(), lineage[0]
        yield from self._plan(agenda, lineage, until, for_repair)
        changed: dict[str, None] = {}
        self._watchers.append(changed)
        try:
            while agenda:
                at, ids = agenda.take()
                for id in (*agenda.looping, *ids):
                    yield from self._wake(id, at)
                yield from self._evaluate_below(top, at, is_last=not agenda)
                ids = [id for id in changed if _is_within(self.family[id], top)]
                changed.clear()
                yield from self._plan(agenda, ids, until, for_repair)
        finally:
            self._watchers.pop()
        for id in agenda.looping:
            yield from self._wake(id, until)
            yield from self._evaluate_below(top, until, is_last=True)

    def _plan(self, agenda: Agenda, ids: Iterable[str], until: int, for_repair: bool) -> Steps[None]:
        for id in ids:
            state, due = self.family[id], None
            if (wake_at := state.wake_at) is not None and wake_at <= until and not _is_left_to_job(state, for_repair):
                due = yield from self.consider(state, next_move, None, wake_at - 1, until)
            agenda.plan(state, due if due is not None and due <= until else None)
            if state.child_groups and agenda.open(state, self.facts):
                children = yield from self.consider(state, running_children)
                yield from self._plan(agenda, [child.id for child in children], until, for_repair)

    def _evaluate_below(self, top: str, until: int, *, is_last: bool) -> Steps[None]:
        """Evaluate the parents that have news, the deepest first.

        If no move is left to make, a parent of many is left for `evaluate_parents`, which a whole batch shares.
        """
        while waiting := [
            state
            for state in map(self.family.__getitem__, self.family.news)
            if _is_within(state, top) and (not is_last or has_few_children(state))
        ]:
            yield from self._evaluate_parent(max(waiting, key=depth_of).id, until)

    def _wake(self, id: str, until: int) -> Steps[None]:
        state = self.family[id]
        if state.wake_at is not None and state.wake_at <= until:
            yield from self._take_turn(state, None, None, state.wake_at - 1, until)

    # Parents and children.

    def _tell(self, id: str, actor: Actor | None, at: int) -> ChildNews:
        """Have an instance evaluated before the step is over."""
        news = self.family.news.setdefault(id, ChildNews(actor, at))
        news.at = max(news.at, at)
        return news

    def _tell_parent(self, before: State, child: State, actor: Actor | None) -> None:
        """Bring a parent's counts up to date at once. Its conditions are read later, once for all its children."""
        assert child.link
        if before.stage and child.link.is_branch:  # it has done something, so the move that started it must stand
            for ancestor in map(self.family.__getitem__, child.link.ancestors):
                if ancestor.undo and ancestor.visit.branches:
                    self._keep(replace(ancestor, undo=None))
        parent = self.family[child.link.ancestors[-1]]
        news = self._tell(parent.id, actor, child.updated_at)
        if child.link.has_report and _made(before) != _made(child):  # it is in the `$acted` of those further up too
            for id in reversed(child.link.ancestors[:-1]):
                if any(group.has_report for group, _ in self.family[id].child_groups):
                    self._tell(id, actor, child.updated_at)
        if (before.stage, before.status, before.link) != (child.stage, child.status, child.link):
            counted = parent.copy()
            counted.child_groups = recount(parent, before, child)
            self._keep(counted)
            if child.status != "running":
                news.ended.append(child)

    def _tell_of_compensations(self, state: State, actor: Actor | None, at: int) -> Steps[None]:
        """Every ancestor learns that it has something to undo, and one that is rolling back looks again."""
        for ancestor in (yield from self.consider(state, Turn.ancestors)):
            if ancestor.compensation_count < state.compensation_count:
                counted = ancestor.copy()
                counted.compensation_count = state.compensation_count
                self._keep(counted)
            if ancestor.rollback:
                self._tell(ancestor.id, actor, at)

    def _evaluate_parent(self, id: str, until: int) -> Steps[None]:
        if news := self.family.news.pop(id, None):
            yield from self._take_turn(self.family[id], partial(_hear, news), news.actor, news.at, until)

    def _see_to_children(self, turn: Turn) -> Steps[ChildNews]:
        """Adopt, start and abort the children as a paused turn asks. Returns what its next turn is to hear."""
        id, actor = turn.state.id, turn.actor
        at = turn.state.updated_at  # the instant of the parent's move, which is in the past if that was overdue
        until = min(at, turn.until)
        for child_id, link in turn.adoptions:
            before = self.family[child_id]
            adopted = before.copy()
            adopted.link = link
            self._keep(adopted)
            self._tell_parent(before, adopted, actor)
        try:
            ids = self.facts.new_ids(turn.state, len(turn.child_starts))
            for child_id, child in zip(ids, turn.child_starts, strict=True):
                start = commands.Start(child.program.graph.version, child.fields)
                yield from self._take_turn(child.unstarted(child_id), start.apply, actor, at, until)
        except StageworkError as error:
            raise ChildRefused(error) from error
        if owes_aborts(parent := self.family[id]):
            for state in (yield from self.consider(parent, Turn.children)):
                if state.status == "running" and state.link and must_be_aborted(parent, state.link):
                    yield from self._take_turn(state, abort_for_parent, actor, at, until)
        for descendant, rule in turn.asked_of_descendants:
            at = turn.now  # a rollback may go on long after its instance's last event
            yield from self._take_turn(self.family[descendant], rule, actor, at, turn.until)
        news = self.family.news.pop(id, None) or ChildNews(actor, at)
        news.at, news.hops = at, turn.hops
        return news


def _is_due(state: State, until: int) -> bool:
    return state.wake_at is not None and state.wake_at <= until


def _is_left_to_job(state: State, for_repair: bool) -> bool:
    """Whether what is overdue leads to code that may kill this process."""
    job = state.wake_job
    return job is not None and (for_repair or job.is_suspect)


def _is_within(state: State, top: str) -> bool:
    return state.id == top or (state.link is not None and top in state.link.ancestors)


def _made(state: State) -> tuple[Decision, ...]:
    return state.decisions.made if state.decisions else ()


def _with_reason(command: Command, turn: Turn) -> None:
    command.apply(turn)
    if own := next((event for event in turn.events if event.cause != Cause.DEFAULTS), None):
        own.reason = command.reason


def _hear(news: ChildNews, turn: Turn) -> None:
    """A parent's turn: an event for each child that has ended, after which its cascade goes on."""
    turn.hops = news.hops
    if turn.state.status == "running":
        for child in news.ended:
            event = turn.open_event(Cause.CHILD, child.workflow)
            event.input = {"id": child.id, "stage": child.stage, "status": child.status}
            if reported := made_in_branch(turn, child):
                event.input["decisions"] = reported
