"""Every engine call that a request makes, from the API or the console, as its actor and within their rights."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, Literal, TypedDict, Unpack

from stagework.core.actor import Actor
from stagework.core.checks import invalid
from stagework.definition.graph import FieldNode, Graph, Scope
from stagework.engine.calls.arguments import not_found
from stagework.engine.views import Outcome, state_of
from stagework.errors import Conflict, Forbidden, InvalidInput, NotAvailable, NotFound, Refused, suggest
from stagework.web.audience import holds, role_is_enough
from stagework.web.policy import resolved
from stagework.web.sight import Sight, Snapshot

Values = Mapping[str, Any]

LATE = "This is not waiting for you now. Someone else may have taken it or decided it."


class How(TypedDict, total=False):
    reason: str | None
    expect: str | None
    idempotency_key: str | None


def start_inputs(graph: Graph) -> dict[str, FieldNode]:
    """The fields that a request may give at the start."""
    return {name: node for name, node in graph.fields.items() if node.input == "anyone"}


def for_operators(name: str, *, acts: bool = True) -> Callable[..., Any]:
    """The engine's call of this name. If it `acts`, it does so as the request's actor."""

    def method(self: "Access", /, *args: Any, **kwargs: Any) -> Any:
        self.require_operator(f"`{name}`")
        return getattr(self._engine, name)(*args, **kwargs, **({"actor": self.actor} if acts else {}))

    return method


class Access(Sight):
    counts = for_operators("counts", acts=False)
    stats = for_operators("stats", acts=False)
    status = for_operators("status", acts=False)
    check = for_operators("check", acts=False)
    incidents = for_operators("incidents", acts=False)
    abort = for_operators("abort")
    move = for_operators("move")
    retry = for_operators("retry")
    reset_activity = for_operators("reset_activity")
    abort_many = for_operators("abort_many")
    move_many = for_operators("move_many")
    retry_many = for_operators("retry_many")
    retry_incidents = for_operators("retry_incidents")
    refresh = for_operators("refresh")
    complete_effect = for_operators("complete_effect")
    check_write = for_operators("check_write")
    document_changed = for_operators("document_changed")
    migrate = for_operators("migrate")
    prune = for_operators("prune")
    erase = for_operators("erase")

    def may_start(self, workflow: str) -> bool:
        """Starting a workflow that another spawns would skip the parent's approvals."""
        name = self.graph(workflow).name
        if (rule := self._policy.may_start) and (verdict := resolved(rule(self.actor, name))) is not None:
            return bool(verdict)
        return self.is_operator or name not in self._policy.spawned

    def start_inputs(self, workflow: str) -> dict[str, FieldNode]:
        return start_inputs(self.graph(workflow))

    def start(
        self, workflow: str, data: Values, *, key: str | None = None, idempotency_key: str | None = None
    ) -> Snapshot:
        self._require_startable(workflow)
        self._require_inputs(workflow, data)
        return self._started(
            workflow,
            [key],
            lambda: [self._engine.start(workflow, data, key=key, actor=self.actor, idempotency_key=idempotency_key)],
        )[0]

    def start_many(
        self, workflow: str, rows: Sequence[Values], keys: Sequence[str | None], *, idempotency_key: str | None = None
    ) -> list[Snapshot]:
        self._require_startable(workflow)
        for n, row in enumerate(rows):
            try:
                self._require_inputs(workflow, row)
            except InvalidInput as error:
                raise InvalidInput(f"rows[{n}]: {error.message}", fields=error.fields) from None
        return self._started(
            workflow,
            keys,
            lambda: self._engine.start_many(
                workflow, rows, keys=keys, actor=self.actor, idempotency_key=idempotency_key
            ),
        )

    def _require_startable(self, workflow: str) -> None:
        if not self.may_start(workflow):
            raise Forbidden(f"{self.actor.id!r} may not start {workflow!r}.")

    def _require_inputs(self, workflow: str, data: Values) -> None:
        inputs = self.start_inputs(workflow)
        if extra := [name for name in data if name not in inputs]:
            faults = {name[:100]: f"it is not an input of {workflow!r}. {suggest(name, inputs)}" for name in extra[:20]}
            raise invalid(faults, "invalid-input")

    def _started(
        self, workflow: str, keys: Sequence[str | None], start: Callable[[], list[Snapshot]]
    ) -> list[Snapshot]:
        """A key returns an existing instance, so another's key must say neither which, nor how its input differs."""
        if self.is_operator:
            return start()
        taken = Conflict("Someone else has used that key. Use a new one.", code="key-conflict")

        def is_anothers(instance: Snapshot | None) -> bool:
            return bool(instance and not self._engine.took_part(instance, self.actor) and not self._sees(instance))

        if any(is_anothers(self._engine.find(workflow, key)) for key in keys if key is not None):
            raise taken
        try:
            started = start()
        except Conflict as error:
            raise taken if error.instance and is_anothers(self._engine.get(error.instance)) else error from None
        except Refused as error:  # its reasons are about other instances
            error.message = error.message.partition(" (")[0].removesuffix(".") + "."
            raise
        if any(is_anothers(instance) for instance in started if instance.key is not None):  # a rival got in between
            raise taken
        return [self._shown(instance) for instance in started]

    def fire(
        self,
        id: str,
        action: str,
        params: Values | None = None,
        *,
        activity: str | None = None,
        workflow: str | None = None,
        **how: Unpack[How],
    ) -> Snapshot:
        self._require_reach(id, action, activity, how.get("expect"))
        return self._as_actor(self._engine.fire, id, action, params, activity=activity, workflow=workflow, **how)

    def fire_many(
        self,
        ids: Sequence[str],
        action: str,
        params: Values | None = None,
        *,
        activity: str | None = None,
        reason: str | None = None,
        idempotency_key: str | None = None,
    ) -> list[Outcome]:
        refused = {}
        for id in dict.fromkeys(ids):
            try:
                self._require_reach(id, action, activity)
            except (NotFound, NotAvailable) as error:
                refused[id] = Outcome(id, None, error)
        rest = [id for id in ids if id not in refused]
        outcomes = self._engine.fire_many(
            rest, action, params, activity=activity, actor=self.actor, reason=reason, idempotency_key=idempotency_key
        )
        done = (Outcome(one.id, one.instance and self._shown(one.instance), one.error) for one in outcomes)
        return [refused.get(id) or next(done) for id in ids]

    def send(
        self,
        id: str,
        action: str,
        params: Values | None = None,
        *,
        activity: str | None = None,
        ttl: str | None = None,
        **how: Unpack[How],
    ) -> None:
        """A webhook may come before the instance addresses its sender, so the action's role is enough."""
        instance = self._engine.get(id)
        is_hidden = not self._sees(instance)
        if is_hidden:
            self._require_role(instance, action, activity)
        actions = self.graph(instance).callable_actions(action, activity)
        if actions and all(one.roles and not holds(self.actor, one.roles) for one in actions):
            raise Forbidden(f"{action!r} needs a role that {self.actor.id!r} does not have.")
        try:
            self._as_actor(self._engine.send, id, action, params, activity=activity, ttl=ttl, **how)
        except (Conflict, Forbidden, NotAvailable) as error:  # these say who did what, and what the fields hold
            raise type(error)(LATE, code=error.code) if is_hidden else error from None

    def edit(
        self,
        id: str,
        changes: Values,
        *,
        mode: Literal["set", "append", "unset"] = "set",
        activity: str | None = None,
        scope: Scope | None = None,
        **how: Unpack[How],
    ) -> Snapshot:
        self._require_visible(id)
        return self._as_actor(self._engine.edit, id, changes, mode=mode, activity=activity, scope=scope, **how)

    def claim(self, id: str, activity: str | None = None, **how: Unpack[How]) -> Snapshot:
        self._require_reach(id, None, activity, how.get("expect"))
        return self._as_actor(self._engine.claim, id, activity, **how)

    def release(self, id: str, activity: str | None = None, **how: Unpack[How]) -> Snapshot:
        if not self.is_operator:
            self._require_visible(id)
            return self._as_actor(self._engine.release, id, activity, **how)
        # The engine lets only the application free another's task. The history still names the operator.
        return self._engine.release(id, activity, actor=Actor(self.actor.id, self.actor.roles, kind="system"), **how)

    def assign(self, id: str, to: str, activity: str | None = None, **how: Unpack[How]) -> Snapshot:
        if self.is_operator:
            return self._as_actor(self._engine.assign, id, to, activity, **how)
        instance = self._visible(id)
        holders = {task.activity: task.holder for task in self._engine.explain(id).tasks}
        # As the engine does, take the only open task if none is named.
        holder = holders.get(activity) if activity or len(holders) != 1 else next(iter(holders.values()))
        if holder == self.actor.id:
            how["expect"] = how.get("expect") or instance.etag  # so that it is the task that was checked
            return self._as_actor(self._engine.assign, id, to, activity, **how)
        if how.get("idempotency_key"):
            # A repeat comes from one who no longer holds the task. Only a repeat gets past an etag that is wrong.
            with suppress(Conflict):
                return self._as_actor(self._engine.assign, id, to, activity, **{**how, "expect": "repeat"})
        raise self._not_operator("Assigning a task that you do not hold")

    def undo(self, id: str, **how: Unpack[How]) -> Snapshot:
        if not self.is_operator:
            instance = self._visible(id)
            if state_of(instance).undo and not self.may_undo(id):
                raise self._not_operator("Undoing another's move")
            how["expect"] = how.get("expect") or instance.etag  # so that it is the move that was checked
        return self._as_actor(self._engine.undo, id, **how)

    def _as_actor(self, call: Callable[..., Snapshot], *args: Any, **kwargs: Any) -> Snapshot:
        return self._shown(call(*args, actor=self.actor, **kwargs))

    def _require_reach(self, id: str, action: str | None, activity: str | None, expect: str | None = None) -> None:
        """A colleague who comes second no longer sees the instance. They learn that they are late, and no more."""
        if self.is_operator or self._sees(instance := self._engine.get(id)):
            return
        self._require_role(instance, action, activity)
        raise Conflict(LATE) if expect else NotAvailable(LATE)

    def _require_role(self, hidden: Snapshot, action: str | None, activity: str | None) -> None:
        actions = self.graph(hidden).callable_actions(action, activity)
        if not self._sees(hidden, any(role_is_enough(one, self.actor) for one in actions)):
            raise not_found(hidden.id)
