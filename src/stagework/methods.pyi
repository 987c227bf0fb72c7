# Generated from the functions in `calls`. After changing one, run `python -m tests.editor.make_stub`.
# ruff: noqa: E501
import builtins
import os
from collections.abc import Callable, Coroutine, Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any, Generic, Literal, TextIO

from stagework.core.actor import Actor
from stagework.core.explanation import Explanation
from stagework.definition import Workflow
from stagework.definition.graph import Graph, Scope
from stagework.engine.calls.arguments import Reference, Target, WorkflowRef
from stagework.engine.calls.migrating import Rewrite
from stagework.engine.calls.starting import Key
from stagework.engine.reports import Check, IncidentGroup, Migration, Progress, Status
from stagework.engine.views import Data, Event, Instance, Outcome, Page, StageStats, Task

CALLS: dict[str, Callable[..., Coroutine[Any, Any, Any]]]

class Calls:
    def start(
        self,
        workflow: Workflow[Data] | str,
        data: Data | Mapping[str, Any] | None = None,
        *,
        key: Key | None = None,
        context: Mapping[str, Any] | None = None,
        actor: Actor | None = None,
        idempotency_key: str | None = None,
        connection: Any = None,
    ) -> Instance[Data]:
        """Start an instance. A repeated `key` returns the existing one, or raises `Conflict` if the input differs."""

    def start_many(
        self,
        workflow: Workflow[Data] | str,
        rows: Iterable[Data | Mapping[str, Any]],
        *,
        keys: Iterable[Key | None] | None = None,
        context: Mapping[str, Any] | None = None,
        actor: Actor | None = None,
        idempotency_key: str | None = None,
        connection: Any = None,
    ) -> builtins.list[Instance[Data]]:
        """Start an instance for each row, all in one commit: if any row is refused, none starts."""

    def fire(
        self,
        instance: Instance[Data] | str,
        action: str,
        params: Mapping[str, Any] | None = None,
        *,
        activity: str | None = None,
        workflow: Workflow[Data] | str | None = None,
        actor: Actor | None = None,
        reason: str | None = None,
        expect: str | None = None,
        idempotency_key: str | None = None,
        connection: Any = None,
    ) -> Instance[Data]:
        """Perform an action now. With `workflow`, an instance of any other is not found."""

    def fire_many(
        self,
        instances: Iterable[Target],
        action: str,
        params: Mapping[str, Any] | None = None,
        *,
        activity: str | None = None,
        actor: Actor | None = None,
        reason: str | None = None,
        idempotency_key: str | None = None,
        connection: Any = None,
    ) -> builtins.list[Outcome]:
        """Perform one action on many instances, and report each one's outcome, in the order given."""

    def send(
        self,
        instance: Instance[Data] | str,
        action: str,
        params: Mapping[str, Any] | None = None,
        *,
        activity: str | None = None,
        ttl: timedelta | str | None = None,
        workflow: Workflow[Data] | str | None = None,
        actor: Actor | None = None,
        reason: str | None = None,
        expect: str | None = None,
        idempotency_key: str | None = None,
        connection: Any = None,
    ) -> Instance[Data]:
        """Like `fire`, but an action that is not offered yet is kept until it is, for at most `ttl`."""

    def edit(
        self,
        instance: Instance[Data] | str,
        changes: Mapping[str, Any],
        *,
        mode: Literal["set", "append", "unset"] = "set",
        activity: str | None = None,
        scope: Scope | None = None,
        actor: Actor | None = None,
        reason: str | None = None,
        expect: str | None = None,
        idempotency_key: str | None = None,
        connection: Any = None,
    ) -> Instance[Data]:
        """Write `editable` fields; `actor=SYSTEM` writes any. A name means its nearest field, unless `scope` says."""

    def complete_effect(
        self,
        instance: Instance[Data] | str,
        effect: str,
        outputs: Mapping[str, Any] | None = None,
        *,
        status: Literal["done", "failed"] = "done",
        changes: Mapping[str, Any] | None = None,
        ops: Sequence[Mapping[str, Any]] | None = None,
        actor: Actor | None = None,
        reason: str | None = None,
        expect: str | None = None,
        idempotency_key: str | None = None,
        connection: Any = None,
    ) -> Instance[Data]:
        """Finish a pending effect from outside: the one with this key, else the oldest with this name."""

    def refresh(
        self,
        instance: Instance[Data] | str,
        *,
        actor: Actor | None = None,
        idempotency_key: str | None = None,
        connection: Any = None,
    ) -> Instance[Data]:
        """Evaluate an instance's triggers and transitions again."""

    def get(
        self, instance: Instance[Data] | str, *, workflow: Workflow[Data] | str | None = None, connection: Any = None
    ) -> Instance[Data]:
        """The instance as it is now. With `workflow`, an instance of any other is not found."""

    def find(self, workflow: Workflow[Data] | str, key: Key, *, connection: Any = None) -> Instance[Data] | None:
        """The instance that was started with this key, or None."""

    def list(
        self,
        workflow: Workflow[Data] | str | None = None,
        *,
        stage: str | None = None,
        status: Literal["running", "completed", "aborted"] | None = None,
        incident: bool = False,
        parent: Target | None = None,
        subject: Reference | None = None,
        involving: Actor | None = None,
        limit: int | None = None,
        after: Target | None = None,
        newest_first: bool = False,
        connection: Any = None,
    ) -> Page[Instance[Data]]:
        """Instances in the order of their starting. `incident` keeps those that have one, `involving` an actor's own."""

    def counts(
        self,
        workflow: WorkflowRef,
        *,
        status: Literal["running", "completed", "aborted"] | None = None,
        connection: Any = None,
    ) -> dict[str, int]:
        """How many instances are in each stage that has any."""

    def stats(self, workflow: WorkflowRef, *, connection: Any = None) -> dict[str, StageStats]:
        """For each stage that has been used: its instances by status, and how long a visit has lasted on average."""

    def history(
        self,
        instance: Target,
        *,
        after: int | None = None,
        limit: int | None = None,
        newest_first: bool = False,
        connection: Any = None,
    ) -> builtins.list[Event]:
        """An instance's events, oldest first. `after` is the `seq` of the last event of the page before."""

    def state_at(
        self, instance: Instance[Data] | str, time: datetime, *, connection: Any = None
    ) -> Instance[Data] | None:
        """The instance's stage, fields and activities as they were at a time; None if it had not started."""

    def graph(self, of: Instance[Any] | WorkflowRef, *, connection: Any = None) -> Graph:
        """The compiled definition that an instance runs on; for a workflow, ours or else the newest stored."""

    def took_part(self, instance: Target, actor: Actor, *, connection: Any = None) -> bool:
        """Whether this actor started the instance or has acted on it."""

    def explain(self, instance: Target, actor: Actor | None = None, *, connection: Any = None) -> Explanation:
        """What an instance waits for, and each action for this actor: allowed, or why not. It changes nothing."""

    def inbox(
        self,
        actor: Actor,
        *,
        workflow: WorkflowRef | None = None,
        involved: bool = False,
        limit: int | None = 50,
        after: str | None = None,
        connection: Any = None,
    ) -> Page[Task]:
        """The tasks that this actor can act on, soonest deadline first. `limit` counts instances.

        With `involved`, actions that name nobody make a task only in instances that the actor started or has acted on.
        """

    def claim(
        self,
        instance: Instance[Data] | str,
        activity: str | None = None,
        *,
        actor: Actor | None = None,
        reason: str | None = None,
        expect: str | None = None,
        idempotency_key: str | None = None,
        connection: Any = None,
    ) -> Instance[Data]:
        """Take a task, so that only this actor may act on it. `activity` is needed only if several are open."""

    def release(
        self,
        instance: Instance[Data] | str,
        activity: str | None = None,
        *,
        actor: Actor | None = None,
        reason: str | None = None,
        expect: str | None = None,
        idempotency_key: str | None = None,
        connection: Any = None,
    ) -> Instance[Data]:
        """Give a task back to all who may act on it."""

    def assign(
        self,
        instance: Instance[Data] | str,
        to: Actor | str,
        activity: str | None = None,
        *,
        actor: Actor | None = None,
        reason: str | None = None,
        expect: str | None = None,
        idempotency_key: str | None = None,
        connection: Any = None,
    ) -> Instance[Data]:
        """Hand a task to someone, whoever holds it now."""

    def check_write(
        self,
        type: str,
        id: Any,
        action: Literal["create", "update", "delete", "publish", "unpublish"] = "update",
        *,
        before: Any = None,
        after: Any = None,
        actor: Actor | None = None,
        connection: Any = None,
    ) -> None:
        """Raise `GuardDenied` if a running instance guards this record. A guard's predicate reads `before` and `after`."""

    def document_changed(
        self,
        type: str,
        id: Any,
        *,
        actor: Actor | None = None,
        idempotency_key: str | None = None,
        connection: Any = None,
    ) -> int:
        """Evaluate again each running instance that refers to this record. Returns how many there were."""

    def undo(
        self,
        instance: Instance[Data] | str,
        *,
        actor: Actor | None = None,
        reason: str | None = None,
        expect: str | None = None,
        idempotency_key: str | None = None,
        connection: Any = None,
    ) -> Instance[Data]:
        """Reverse the latest move, if an undoable action made it and no later work has begun."""

    def abort(
        self,
        instance: Instance[Data] | str,
        reason: str | None = None,
        *,
        actor: Actor | None = None,
        expect: str | None = None,
        idempotency_key: str | None = None,
        connection: Any = None,
    ) -> Instance[Data]:
        """End an instance where it stands, with its pending effects and its running descendants."""

    def move(
        self,
        instance: Instance[Data] | str,
        stage: str,
        *,
        actor: Actor | None = None,
        reason: str | None = None,
        expect: str | None = None,
        idempotency_key: str | None = None,
        connection: Any = None,
    ) -> Instance[Data]:
        """Enter any stage, whatever the edges say."""

    def retry(
        self,
        instance: Instance[Data] | str,
        *,
        actor: Actor | None = None,
        reason: str | None = None,
        expect: str | None = None,
        idempotency_key: str | None = None,
        connection: Any = None,
    ) -> Instance[Data]:
        """Get past an incident: failed handlers have their attempts back, and the cascade is evaluated again."""

    def reset_activity(
        self,
        instance: Instance[Data] | str,
        activity: str,
        to: Literal["active", "skipped"] = "active",
        *,
        actor: Actor | None = None,
        reason: str | None = None,
        expect: str | None = None,
        idempotency_key: str | None = None,
        connection: Any = None,
    ) -> Instance[Data]:
        """Open a finished activity again, or mark it as skipped."""

    def undo_many(
        self,
        instances: Iterable[Target],
        *,
        actor: Actor | None = None,
        reason: str | None = None,
        idempotency_key: str | None = None,
        connection: Any = None,
    ) -> builtins.list[Outcome]:
        """`undo`, for each."""

    def abort_many(
        self,
        instances: Iterable[Target],
        reason: str | None = None,
        *,
        actor: Actor | None = None,
        idempotency_key: str | None = None,
        connection: Any = None,
    ) -> builtins.list[Outcome]:
        """`abort`, for each."""

    def move_many(
        self,
        instances: Iterable[Target],
        stage: str,
        *,
        actor: Actor | None = None,
        reason: str | None = None,
        idempotency_key: str | None = None,
        connection: Any = None,
    ) -> builtins.list[Outcome]:
        """`move`, for each."""

    def retry_many(
        self,
        instances: Iterable[Target],
        *,
        actor: Actor | None = None,
        reason: str | None = None,
        idempotency_key: str | None = None,
        connection: Any = None,
    ) -> builtins.list[Outcome]:
        """`retry`, for each."""

    def reset_activity_many(
        self,
        instances: Iterable[Target],
        activity: str,
        to: Literal["active", "skipped"] = "active",
        *,
        actor: Actor | None = None,
        reason: str | None = None,
        idempotency_key: str | None = None,
        connection: Any = None,
    ) -> builtins.list[Outcome]:
        """`reset_activity`, for each."""

    def retry_incidents(
        self,
        workflow: WorkflowRef | None = None,
        *,
        stage: str | None = None,
        code: str | None = None,
        progress: Progress | None = None,
        actor: Actor | None = None,
        reason: str | None = None,
        idempotency_key: str | None = None,
        connection: Any = None,
    ) -> int:
        """`retry` every instance with an incident, or those of one of the groups in `incidents`. Returns how many."""

    def incidents(self, workflow: WorkflowRef | None = None, *, connection: Any = None) -> builtins.list[IncidentGroup]:
        """The incidents, grouped by workflow, stage and code, the largest group first."""

    def status(self, *, connection: Any = None) -> Status:
        """The live workers, the backlog by place, overdue timers and incidents."""

    def stored_workflows(self, *, connection: Any = None) -> builtins.list[str]:
        """The names of the workflows that any process has stored in the database."""

    def check(
        self, workflow: WorkflowRef | None = None, *, progress: Progress | None = None, connection: Any = None
    ) -> Check:
        """Compare this code with the live instances: stages that are gone, missing code, and data that does not fit."""

    def migrate(
        self,
        workflow: WorkflowRef,
        *,
        stages: Mapping[str, str] | None = None,
        data: Rewrite | None = None,
        dry_run: bool = False,
        downgrade: bool = False,
        wait: timedelta | str = "10s",
        progress: Progress | None = None,
        actor: Actor | None = None,
        reason: str | None = None,
        idempotency_key: str | None = None,
        connection: Any = None,
    ) -> Migration:
        """Move running instances to this version, in batches. Calling it again takes up whatever is left.

        `stages` maps old stage names to new ones. `data` changes a dict of an instance's fields, or returns a new one.
        An instance whose running handler the change would mislead is tried again for `wait`, and then reported.
        """

    def prune(
        self,
        older_than: timedelta | str | datetime,
        *,
        workflow: WorkflowRef | None = None,
        dry_run: bool = False,
        progress: Progress | None = None,
        actor: Actor | None = None,
        idempotency_key: str | None = None,
        connection: Any = None,
    ) -> int:
        """Delete the instances that finished longer ago than this, or before this time. Returns how many went.

        A family goes as a whole, by its root's `workflow`, once all of it has finished and no effect is pending.
        """

    def erase(
        self,
        instance: Target,
        *,
        actor: Actor | None = None,
        reason: str | None = None,
        idempotency_key: str | None = None,
        connection: Any = None,
    ) -> int:
        """Delete an instance, running or not, with its history and its descendants. Returns how many went.

        Its keys go with it, so under any `idempotency_key` an instance that is already gone gives 0.
        """

    def export(
        self,
        to: str | os.PathLike[str] | TextIO,
        workflow: WorkflowRef | None = None,
        *,
        stage: str | None = None,
        status: Literal["running", "completed", "aborted"] | None = None,
        history: bool = True,
        progress: Progress | None = None,
        connection: Any = None,
    ) -> int:
        """Write a line of JSON for each instance, with its history, to a path or an open text file. Returns how many."""

    def upgrade(self, *, connection: Any = None) -> tuple[int, int]:
        """Create or upgrade the tables, whatever `create_tables` says. Returns the format before and after."""

    def next_due(self, *, connection: Any = None) -> datetime | None:
        """When this engine next has work to do, which may be in the past; None if it has none."""

    def run_due(self, *, connection: Any = None) -> int:
        """Do all the work that is due, until none is. Returns how many handlers ran and timers moved an instance."""

class _Action(Generic[Data]):
    def __call__(
        self,
        instance: Instance[Data] | str,
        params: Mapping[str, Any] | None = None,
        *,
        activity: str | None = None,
        actor: Actor | None = None,
        reason: str | None = None,
        expect: str | None = None,
        idempotency_key: str | None = None,
        connection: Any = None,
    ) -> Instance[Data]:
        """Perform an action now. With `workflow`, an instance of any other is not found."""

class BoundCalls(Generic[Data]):
    def start(
        self,
        data: Data | Mapping[str, Any] | None = None,
        *,
        key: Key | None = None,
        context: Mapping[str, Any] | None = None,
        actor: Actor | None = None,
        idempotency_key: str | None = None,
        connection: Any = None,
    ) -> Instance[Data]:
        """Start an instance. A repeated `key` returns the existing one, or raises `Conflict` if the input differs."""

    def start_many(
        self,
        rows: Iterable[Data | Mapping[str, Any]],
        *,
        keys: Iterable[Key | None] | None = None,
        context: Mapping[str, Any] | None = None,
        actor: Actor | None = None,
        idempotency_key: str | None = None,
        connection: Any = None,
    ) -> builtins.list[Instance[Data]]:
        """Start an instance for each row, all in one commit: if any row is refused, none starts."""

    def get(self, instance: Instance[Data] | str, *, connection: Any = None) -> Instance[Data]:
        """The instance as it is now. With `workflow`, an instance of any other is not found."""

    def find(self, key: Key, *, connection: Any = None) -> Instance[Data] | None:
        """The instance that was started with this key, or None."""

    def list(
        self,
        *,
        stage: str | None = None,
        status: Literal["running", "completed", "aborted"] | None = None,
        incident: bool = False,
        parent: Target | None = None,
        subject: Reference | None = None,
        involving: Actor | None = None,
        limit: int | None = None,
        after: Target | None = None,
        newest_first: bool = False,
        connection: Any = None,
    ) -> Page[Instance[Data]]:
        """Instances in the order of their starting. `incident` keeps those that have one, `involving` an actor's own."""

    def counts(
        self, *, status: Literal["running", "completed", "aborted"] | None = None, connection: Any = None
    ) -> dict[str, int]:
        """How many instances are in each stage that has any."""

    def stats(self, *, connection: Any = None) -> dict[str, StageStats]:
        """For each stage that has been used: its instances by status, and how long a visit has lasted on average."""

    def __getattr__(self, name: str) -> _Action[Data]: ...
    def __getitem__(self, name: str) -> _Action[Data]: ...

class AsyncCalls:
    async def start(
        self,
        workflow: Workflow[Data] | str,
        data: Data | Mapping[str, Any] | None = None,
        *,
        key: Key | None = None,
        context: Mapping[str, Any] | None = None,
        actor: Actor | None = None,
        idempotency_key: str | None = None,
        connection: Any = None,
    ) -> Instance[Data]:
        """Start an instance. A repeated `key` returns the existing one, or raises `Conflict` if the input differs."""

    async def start_many(
        self,
        workflow: Workflow[Data] | str,
        rows: Iterable[Data | Mapping[str, Any]],
        *,
        keys: Iterable[Key | None] | None = None,
        context: Mapping[str, Any] | None = None,
        actor: Actor | None = None,
        idempotency_key: str | None = None,
        connection: Any = None,
    ) -> builtins.list[Instance[Data]]:
        """Start an instance for each row, all in one commit: if any row is refused, none starts."""

    async def fire(
        self,
        instance: Instance[Data] | str,
        action: str,
        params: Mapping[str, Any] | None = None,
        *,
        activity: str | None = None,
        workflow: Workflow[Data] | str | None = None,
        actor: Actor | None = None,
        reason: str | None = None,
        expect: str | None = None,
        idempotency_key: str | None = None,
        connection: Any = None,
    ) -> Instance[Data]:
        """Perform an action now. With `workflow`, an instance of any other is not found."""

    async def fire_many(
        self,
        instances: Iterable[Target],
        action: str,
        params: Mapping[str, Any] | None = None,
        *,
        activity: str | None = None,
        actor: Actor | None = None,
        reason: str | None = None,
        idempotency_key: str | None = None,
        connection: Any = None,
    ) -> builtins.list[Outcome]:
        """Perform one action on many instances, and report each one's outcome, in the order given."""

    async def send(
        self,
        instance: Instance[Data] | str,
        action: str,
        params: Mapping[str, Any] | None = None,
        *,
        activity: str | None = None,
        ttl: timedelta | str | None = None,
        workflow: Workflow[Data] | str | None = None,
        actor: Actor | None = None,
        reason: str | None = None,
        expect: str | None = None,
        idempotency_key: str | None = None,
        connection: Any = None,
    ) -> Instance[Data]:
        """Like `fire`, but an action that is not offered yet is kept until it is, for at most `ttl`."""

    async def edit(
        self,
        instance: Instance[Data] | str,
        changes: Mapping[str, Any],
        *,
        mode: Literal["set", "append", "unset"] = "set",
        activity: str | None = None,
        scope: Scope | None = None,
        actor: Actor | None = None,
        reason: str | None = None,
        expect: str | None = None,
        idempotency_key: str | None = None,
        connection: Any = None,
    ) -> Instance[Data]:
        """Write `editable` fields; `actor=SYSTEM` writes any. A name means its nearest field, unless `scope` says."""

    async def complete_effect(
        self,
        instance: Instance[Data] | str,
        effect: str,
        outputs: Mapping[str, Any] | None = None,
        *,
        status: Literal["done", "failed"] = "done",
        changes: Mapping[str, Any] | None = None,
        ops: Sequence[Mapping[str, Any]] | None = None,
        actor: Actor | None = None,
        reason: str | None = None,
        expect: str | None = None,
        idempotency_key: str | None = None,
        connection: Any = None,
    ) -> Instance[Data]:
        """Finish a pending effect from outside: the one with this key, else the oldest with this name."""

    async def refresh(
        self,
        instance: Instance[Data] | str,
        *,
        actor: Actor | None = None,
        idempotency_key: str | None = None,
        connection: Any = None,
    ) -> Instance[Data]:
        """Evaluate an instance's triggers and transitions again."""

    async def get(
        self, instance: Instance[Data] | str, *, workflow: Workflow[Data] | str | None = None, connection: Any = None
    ) -> Instance[Data]:
        """The instance as it is now. With `workflow`, an instance of any other is not found."""

    async def find(self, workflow: Workflow[Data] | str, key: Key, *, connection: Any = None) -> Instance[Data] | None:
        """The instance that was started with this key, or None."""

    async def list(
        self,
        workflow: Workflow[Data] | str | None = None,
        *,
        stage: str | None = None,
        status: Literal["running", "completed", "aborted"] | None = None,
        incident: bool = False,
        parent: Target | None = None,
        subject: Reference | None = None,
        involving: Actor | None = None,
        limit: int | None = None,
        after: Target | None = None,
        newest_first: bool = False,
        connection: Any = None,
    ) -> Page[Instance[Data]]:
        """Instances in the order of their starting. `incident` keeps those that have one, `involving` an actor's own."""

    async def counts(
        self,
        workflow: WorkflowRef,
        *,
        status: Literal["running", "completed", "aborted"] | None = None,
        connection: Any = None,
    ) -> dict[str, int]:
        """How many instances are in each stage that has any."""

    async def stats(self, workflow: WorkflowRef, *, connection: Any = None) -> dict[str, StageStats]:
        """For each stage that has been used: its instances by status, and how long a visit has lasted on average."""

    async def history(
        self,
        instance: Target,
        *,
        after: int | None = None,
        limit: int | None = None,
        newest_first: bool = False,
        connection: Any = None,
    ) -> builtins.list[Event]:
        """An instance's events, oldest first. `after` is the `seq` of the last event of the page before."""

    async def state_at(
        self, instance: Instance[Data] | str, time: datetime, *, connection: Any = None
    ) -> Instance[Data] | None:
        """The instance's stage, fields and activities as they were at a time; None if it had not started."""

    async def graph(self, of: Instance[Any] | WorkflowRef, *, connection: Any = None) -> Graph:
        """The compiled definition that an instance runs on; for a workflow, ours or else the newest stored."""

    async def took_part(self, instance: Target, actor: Actor, *, connection: Any = None) -> bool:
        """Whether this actor started the instance or has acted on it."""

    async def explain(self, instance: Target, actor: Actor | None = None, *, connection: Any = None) -> Explanation:
        """What an instance waits for, and each action for this actor: allowed, or why not. It changes nothing."""

    async def inbox(
        self,
        actor: Actor,
        *,
        workflow: WorkflowRef | None = None,
        involved: bool = False,
        limit: int | None = 50,
        after: str | None = None,
        connection: Any = None,
    ) -> Page[Task]:
        """The tasks that this actor can act on, soonest deadline first. `limit` counts instances.

        With `involved`, actions that name nobody make a task only in instances that the actor started or has acted on.
        """

    async def claim(
        self,
        instance: Instance[Data] | str,
        activity: str | None = None,
        *,
        actor: Actor | None = None,
        reason: str | None = None,
        expect: str | None = None,
        idempotency_key: str | None = None,
        connection: Any = None,
    ) -> Instance[Data]:
        """Take a task, so that only this actor may act on it. `activity` is needed only if several are open."""

    async def release(
        self,
        instance: Instance[Data] | str,
        activity: str | None = None,
        *,
        actor: Actor | None = None,
        reason: str | None = None,
        expect: str | None = None,
        idempotency_key: str | None = None,
        connection: Any = None,
    ) -> Instance[Data]:
        """Give a task back to all who may act on it."""

    async def assign(
        self,
        instance: Instance[Data] | str,
        to: Actor | str,
        activity: str | None = None,
        *,
        actor: Actor | None = None,
        reason: str | None = None,
        expect: str | None = None,
        idempotency_key: str | None = None,
        connection: Any = None,
    ) -> Instance[Data]:
        """Hand a task to someone, whoever holds it now."""

    async def check_write(
        self,
        type: str,
        id: Any,
        action: Literal["create", "update", "delete", "publish", "unpublish"] = "update",
        *,
        before: Any = None,
        after: Any = None,
        actor: Actor | None = None,
        connection: Any = None,
    ) -> None:
        """Raise `GuardDenied` if a running instance guards this record. A guard's predicate reads `before` and `after`."""

    async def document_changed(
        self,
        type: str,
        id: Any,
        *,
        actor: Actor | None = None,
        idempotency_key: str | None = None,
        connection: Any = None,
    ) -> int:
        """Evaluate again each running instance that refers to this record. Returns how many there were."""

    async def undo(
        self,
        instance: Instance[Data] | str,
        *,
        actor: Actor | None = None,
        reason: str | None = None,
        expect: str | None = None,
        idempotency_key: str | None = None,
        connection: Any = None,
    ) -> Instance[Data]:
        """Reverse the latest move, if an undoable action made it and no later work has begun."""

    async def abort(
        self,
        instance: Instance[Data] | str,
        reason: str | None = None,
        *,
        actor: Actor | None = None,
        expect: str | None = None,
        idempotency_key: str | None = None,
        connection: Any = None,
    ) -> Instance[Data]:
        """End an instance where it stands, with its pending effects and its running descendants."""

    async def move(
        self,
        instance: Instance[Data] | str,
        stage: str,
        *,
        actor: Actor | None = None,
        reason: str | None = None,
        expect: str | None = None,
        idempotency_key: str | None = None,
        connection: Any = None,
    ) -> Instance[Data]:
        """Enter any stage, whatever the edges say."""

    async def retry(
        self,
        instance: Instance[Data] | str,
        *,
        actor: Actor | None = None,
        reason: str | None = None,
        expect: str | None = None,
        idempotency_key: str | None = None,
        connection: Any = None,
    ) -> Instance[Data]:
        """Get past an incident: failed handlers have their attempts back, and the cascade is evaluated again."""

    async def reset_activity(
        self,
        instance: Instance[Data] | str,
        activity: str,
        to: Literal["active", "skipped"] = "active",
        *,
        actor: Actor | None = None,
        reason: str | None = None,
        expect: str | None = None,
        idempotency_key: str | None = None,
        connection: Any = None,
    ) -> Instance[Data]:
        """Open a finished activity again, or mark it as skipped."""

    async def undo_many(
        self,
        instances: Iterable[Target],
        *,
        actor: Actor | None = None,
        reason: str | None = None,
        idempotency_key: str | None = None,
        connection: Any = None,
    ) -> builtins.list[Outcome]:
        """`undo`, for each."""

    async def abort_many(
        self,
        instances: Iterable[Target],
        reason: str | None = None,
        *,
        actor: Actor | None = None,
        idempotency_key: str | None = None,
        connection: Any = None,
    ) -> builtins.list[Outcome]:
        """`abort`, for each."""

    async def move_many(
        self,
        instances: Iterable[Target],
        stage: str,
        *,
        actor: Actor | None = None,
        reason: str | None = None,
        idempotency_key: str | None = None,
        connection: Any = None,
    ) -> builtins.list[Outcome]:
        """`move`, for each."""

    async def retry_many(
        self,
        instances: Iterable[Target],
        *,
        actor: Actor | None = None,
        reason: str | None = None,
        idempotency_key: str | None = None,
        connection: Any = None,
    ) -> builtins.list[Outcome]:
        """`retry`, for each."""

    async def reset_activity_many(
        self,
        instances: Iterable[Target],
        activity: str,
        to: Literal["active", "skipped"] = "active",
        *,
        actor: Actor | None = None,
        reason: str | None = None,
        idempotency_key: str | None = None,
        connection: Any = None,
    ) -> builtins.list[Outcome]:
        """`reset_activity`, for each."""

    async def retry_incidents(
        self,
        workflow: WorkflowRef | None = None,
        *,
        stage: str | None = None,
        code: str | None = None,
        progress: Progress | None = None,
        actor: Actor | None = None,
        reason: str | None = None,
        idempotency_key: str | None = None,
        connection: Any = None,
    ) -> int:
        """`retry` every instance with an incident, or those of one of the groups in `incidents`. Returns how many."""

    async def incidents(
        self, workflow: WorkflowRef | None = None, *, connection: Any = None
    ) -> builtins.list[IncidentGroup]:
        """The incidents, grouped by workflow, stage and code, the largest group first."""

    async def status(self, *, connection: Any = None) -> Status:
        """The live workers, the backlog by place, overdue timers and incidents."""

    async def stored_workflows(self, *, connection: Any = None) -> builtins.list[str]:
        """The names of the workflows that any process has stored in the database."""

    async def check(
        self, workflow: WorkflowRef | None = None, *, progress: Progress | None = None, connection: Any = None
    ) -> Check:
        """Compare this code with the live instances: stages that are gone, missing code, and data that does not fit."""

    async def migrate(
        self,
        workflow: WorkflowRef,
        *,
        stages: Mapping[str, str] | None = None,
        data: Rewrite | None = None,
        dry_run: bool = False,
        downgrade: bool = False,
        wait: timedelta | str = "10s",
        progress: Progress | None = None,
        actor: Actor | None = None,
        reason: str | None = None,
        idempotency_key: str | None = None,
        connection: Any = None,
    ) -> Migration:
        """Move running instances to this version, in batches. Calling it again takes up whatever is left.

        `stages` maps old stage names to new ones. `data` changes a dict of an instance's fields, or returns a new one.
        An instance whose running handler the change would mislead is tried again for `wait`, and then reported.
        """

    async def prune(
        self,
        older_than: timedelta | str | datetime,
        *,
        workflow: WorkflowRef | None = None,
        dry_run: bool = False,
        progress: Progress | None = None,
        actor: Actor | None = None,
        idempotency_key: str | None = None,
        connection: Any = None,
    ) -> int:
        """Delete the instances that finished longer ago than this, or before this time. Returns how many went.

        A family goes as a whole, by its root's `workflow`, once all of it has finished and no effect is pending.
        """

    async def erase(
        self,
        instance: Target,
        *,
        actor: Actor | None = None,
        reason: str | None = None,
        idempotency_key: str | None = None,
        connection: Any = None,
    ) -> int:
        """Delete an instance, running or not, with its history and its descendants. Returns how many went.

        Its keys go with it, so under any `idempotency_key` an instance that is already gone gives 0.
        """

    async def export(
        self,
        to: str | os.PathLike[str] | TextIO,
        workflow: WorkflowRef | None = None,
        *,
        stage: str | None = None,
        status: Literal["running", "completed", "aborted"] | None = None,
        history: bool = True,
        progress: Progress | None = None,
        connection: Any = None,
    ) -> int:
        """Write a line of JSON for each instance, with its history, to a path or an open text file. Returns how many."""

    async def upgrade(self, *, connection: Any = None) -> tuple[int, int]:
        """Create or upgrade the tables, whatever `create_tables` says. Returns the format before and after."""

    async def next_due(self, *, connection: Any = None) -> datetime | None:
        """When this engine next has work to do, which may be in the past; None if it has none."""

    async def run_due(self, *, connection: Any = None) -> int:
        """Do all the work that is due, until none is. Returns how many handlers ran and timers moved an instance."""

class _AsyncAction(Generic[Data]):
    async def __call__(
        self,
        instance: Instance[Data] | str,
        params: Mapping[str, Any] | None = None,
        *,
        activity: str | None = None,
        actor: Actor | None = None,
        reason: str | None = None,
        expect: str | None = None,
        idempotency_key: str | None = None,
        connection: Any = None,
    ) -> Instance[Data]:
        """Perform an action now. With `workflow`, an instance of any other is not found."""

class AsyncBoundCalls(Generic[Data]):
    async def start(
        self,
        data: Data | Mapping[str, Any] | None = None,
        *,
        key: Key | None = None,
        context: Mapping[str, Any] | None = None,
        actor: Actor | None = None,
        idempotency_key: str | None = None,
        connection: Any = None,
    ) -> Instance[Data]:
        """Start an instance. A repeated `key` returns the existing one, or raises `Conflict` if the input differs."""

    async def start_many(
        self,
        rows: Iterable[Data | Mapping[str, Any]],
        *,
        keys: Iterable[Key | None] | None = None,
        context: Mapping[str, Any] | None = None,
        actor: Actor | None = None,
        idempotency_key: str | None = None,
        connection: Any = None,
    ) -> builtins.list[Instance[Data]]:
        """Start an instance for each row, all in one commit: if any row is refused, none starts."""

    async def get(self, instance: Instance[Data] | str, *, connection: Any = None) -> Instance[Data]:
        """The instance as it is now. With `workflow`, an instance of any other is not found."""

    async def find(self, key: Key, *, connection: Any = None) -> Instance[Data] | None:
        """The instance that was started with this key, or None."""

    async def list(
        self,
        *,
        stage: str | None = None,
        status: Literal["running", "completed", "aborted"] | None = None,
        incident: bool = False,
        parent: Target | None = None,
        subject: Reference | None = None,
        involving: Actor | None = None,
        limit: int | None = None,
        after: Target | None = None,
        newest_first: bool = False,
        connection: Any = None,
    ) -> Page[Instance[Data]]:
        """Instances in the order of their starting. `incident` keeps those that have one, `involving` an actor's own."""

    async def counts(
        self, *, status: Literal["running", "completed", "aborted"] | None = None, connection: Any = None
    ) -> dict[str, int]:
        """How many instances are in each stage that has any."""

    async def stats(self, *, connection: Any = None) -> dict[str, StageStats]:
        """For each stage that has been used: its instances by status, and how long a visit has lasted on average."""

    def __getattr__(self, name: str) -> _AsyncAction[Data]: ...
    def __getitem__(self, name: str) -> _AsyncAction[Data]: ...
