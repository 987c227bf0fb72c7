"""The engine's reads, for one actor. What they may not see does not exist."""

from dataclasses import replace
from datetime import UTC, datetime
from itertools import groupby
from typing import Any, Unpack

from stagework.core.actor import Actor
from stagework.core.explanation import Explanation
from stagework.definition.graph import Graph
from stagework.diagrams import Drawing
from stagework.engine.calls.arguments import not_found
from stagework.engine.views import Event, Instance, Page, Task, state_of
from stagework.errors import Forbidden, NotFound, suggest
from stagework.web import redaction
from stagework.web.audience import addresses, could_address, could_mean
from stagework.web.listing import Selection, candidates
from stagework.web.policy import Policy, resolved

MAX_SKIPPED = 2_000  # hidden instances that one request looks past; then its page ends early

Snapshot = Instance[Any]


class Sight:
    """Its calls block, so they belong on a request's thread."""

    def __init__(self, policy: Policy, actor: Actor) -> None:
        self.actor, self.workflows = actor, policy.workflows
        self.is_operator = policy.operator_role in actor.roles
        self._policy, self._engine = policy, policy.engine

    def now(self) -> datetime:
        return clock.now() if (clock := self._engine.clock) else datetime.now(UTC)

    def require_operator(self, what: str) -> None:
        if not self.is_operator:
            raise self._not_operator(what)

    def _not_operator(self, what: str) -> Forbidden:
        return Forbidden(f"{what} needs the role {self._policy.operator_role!r}, which {self.actor.id!r} lacks.")

    def get(self, id: str) -> Snapshot:
        return self._shown(self._visible(id))

    def find(self, workflow: str, key: str) -> Snapshot | None:
        found = self._engine.find(workflow, key)
        return self._shown(found) if found and self._sees(found) else None

    def graph(self, of: Snapshot | str) -> Graph:
        if isinstance(of, Instance):
            return self._policy.graph_of(of)
        if of not in self.workflows:
            raise NotFound(f"There is no workflow {of[:100]!r}. {suggest(of, self.workflows)}")
        return self.workflows[of]

    def drawing(self, graph: Graph) -> Drawing:
        return self._policy.drawing_of(graph)

    def explain(self, id: str) -> Explanation:
        if self.is_operator:
            return self._engine.explain(id, self.actor)
        instance = self._visible(id)
        shown = redaction.explanation(self._engine.explain(id, self.actor), instance)
        return replace(shown, undo_to=None) if shown.undo_to and not self.may_undo(id) else shown

    def may_undo(self, id: str) -> bool:
        """A person takes back their own move. Another's is a repair."""
        if self.is_operator:
            return True
        undo = state_of(self._visible(id)).undo
        moves = self._engine.history(id, after=undo.seq - 1, limit=1) if undo else []
        return any(move.actor and move.actor.id == self.actor.id for move in moves)

    def history(
        self, id: str, *, after: int | None = None, limit: int | None = None, newest_first: bool = False
    ) -> list[Event]:
        self._require_visible(id)
        events = self._engine.history(id, after=after, limit=limit, newest_first=newest_first)
        return events if self.is_operator else [redaction.event(event) for event in events]

    def state_at(self, id: str, time: datetime) -> Snapshot | None:
        then = self._engine.state_at(self._visible(id), time)
        return then and self._shown(then)

    def inbox(self, *, workflow: str | None = None, limit: int = 50, after: str | None = None) -> Page[Task]:
        page: Page[Task] = Page()
        involved = not (self.is_operator or self._policy.visible)
        page.next, room, skipped = after, limit, 0
        while True:
            # The engine's cursor is only known at the end of its page, so no more is asked for than fits.
            tasks = self._engine.inbox(self.actor, workflow=workflow, involved=involved, limit=room, after=page.next)
            page.next = tasks.next
            for _, group in groupby(tasks, lambda task: task.id):
                own = [*group]
                if self._sees(own[0].instance, any(map(self._is_meant, own))):
                    page += [replace(task, instance=self._shown(task.instance)) for task in own]
                    room -= 1
                else:
                    skipped += 1
            if page.next is None or room <= 0 or skipped >= MAX_SKIPPED:
                return page

    def list(
        self, workflow: str | None = None, *, limit: int = 50, after: str | None = None, **wanted: Unpack[Selection]
    ) -> Page[Snapshot]:
        if self.is_operator:
            return self._engine.list(workflow, **wanted, limit=limit, after=after)
        page: Page[Snapshot] = Page()
        skipped = 0
        for instance, took_part in candidates(self._policy, self.actor, workflow, wanted, after, limit + 1):
            if not self._sees(instance, took_part):
                if (skipped := skipped + 1) >= MAX_SKIPPED:
                    page.next = instance.id
                    break
            elif len(page) < limit:
                page.append(self._shown(instance))
            else:
                page.next = page[-1].id if page else after
                break
        return page

    def _is_meant(self, task: Task) -> bool:
        graph = self._policy.graph_of(task.instance)
        actions = [graph.action(task.stage, task.activity, name) for name in task.actions]
        return task.holder == self.actor.id or any(could_mean(action, self.actor) for action in actions)

    def _visible(self, id: str) -> Snapshot:
        if not self._sees(instance := self._engine.get(id)):
            raise not_found(id)
        return instance

    def _require_visible(self, id: str) -> None:
        if not self.is_operator:
            self._visible(id)

    def _sees(self, instance: Snapshot, by_default: bool = False) -> bool:
        """`by_default` says that the default rule is already known to show it."""
        if self.is_operator:
            return True
        if (rule := self._policy.visible) and (verdict := resolved(rule(self.actor, instance))) is not None:
            return bool(verdict)
        return by_default or self._engine.took_part(instance, self.actor) or self._is_addressed(instance)

    def _is_addressed(self, instance: Snapshot) -> bool:
        graph = self._policy.graph_of(instance)
        if instance.status != "running":
            return False
        if self.actor.id in state_of(instance).visit.holders.values():
            return True
        if not could_address(graph, graph.stages[instance.stage], self.actor):
            return False
        try:
            explanation = self._engine.explain(instance, self.actor)
        except NotFound:  # erased since it was read
            return False
        return explanation.stage in graph.stages and addresses(graph, explanation, self.actor)

    def _shown(self, instance: Snapshot) -> Snapshot:
        return instance if self.is_operator else redaction.Redacted(instance)
