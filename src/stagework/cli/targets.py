"""Applies one change to the instances that are named, or to all that pass a filter."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Annotated, Any

from stagework.cli import display
from stagework.cli.failures import ExitCode, UsageError, described, is_refusal
from stagework.cli.options import IdempotencyKey, Option, Reason, Yes
from stagework.cli.session import Session
from stagework.cli.who import Who
from stagework.core.instance.incidents import IncidentKind, find_incident
from stagework.core.instance.state import Status
from stagework.engine.views import Instance, Outcome, state_of
from stagework.errors import Conflict
from stagework.values.durations import counted

PAGE, LARGEST_PAGE = 500, 20_000
MAX_REPORTED = 1_000
_LIST_FILTERS = ("stage", "status", "incident", "code", "error_type", "place")


@dataclass(frozen=True)
class Change:
    """An engine call with its keywords, so that it lacks only the instance."""

    verb: str  # completes "This will … 12 instances"
    call: Callable[..., Instance[Any]]
    keywords: dict[str, Any]
    many: Callable[..., list[Outcome]] | None = None  # the bulk form, if the engine has one
    # The keywords that hold typed values. Those are read by the version of each instance.
    typed: Callable[[Instance[Any]], dict[str, Any]] = lambda instance: {}
    may_move: bool = True
    mends_incidents: bool = False

    def apply(self, instance: Instance[Any], target: Instance[Any] | str) -> Instance[Any]:
        return self.call(target, **self.keywords, **self.typed(instance))


@dataclass
class Filter:
    workflow: Annotated[str | None, Option("--workflow", "-w", metavar="NAME", help="Only this workflow.")] = None
    stage: Annotated[str | None, Option("--stage", metavar="NAME", help="Only those in this stage.")] = None
    status: Annotated[Status | None, Option("--status", help="Only those with this status.")] = None
    incident: Annotated[bool, Option("--incident", "--incidents", help="Only those with an incident.")] = False
    code: Annotated[str | None, Option("--code", metavar="CODE", help="Only incidents with this code.")] = None
    error_type: Annotated[
        str | None, Option("--error-type", metavar="NAME", help="Only those whose incident is this exception.")
    ] = None
    place: Annotated[str | None, Option("--place", metavar="PLACE", help="Only those whose incident is here.")] = None

    @property
    def kind(self) -> IncidentKind | None:
        """The kind of incident that an instance must have."""
        kind = IncidentKind(self.code, self.error_type, self.place)
        return kind if self.incident or any(kind) else None

    def admits(self, instance: Instance[Any]) -> bool:
        return (
            self.workflow in (None, instance.workflow)
            and self.stage in (None, instance.stage)
            and self.status in (None, instance.status)
            and (self.kind is None or find_incident(state_of(instance), self.kind) is not None)
        )

    def instances(
        self, session: Session, after: Instance[Any] | str | None = None, size: int = PAGE, **more: Any
    ) -> Iterator[Instance[Any]]:
        filters = {name: getattr(self, name) for name in _LIST_FILTERS}
        while True:
            page = session.engine.list(self.workflow, limit=size, after=after, **filters, **more)
            yield from page
            if (after := page.next) is None:
                return
            # Without an index for the order, each page is a pass over all the instances.
            size = min(max(size * 4, PAGE), LARGEST_PAGE) if more.get("order_by") else PAGE


@dataclass
class ChangeOptions(Who):
    """Who is acting, and the other keywords that every change takes."""

    reason: Reason = None
    idempotency_key: IdempotencyKey = None
    expect: Annotated[
        str | None, Option("--expect", metavar="ETAG", help="Refuse if the instance has changed since this etag.")
    ] = None

    def keywords(self, session: Session, **more: Any) -> dict[str, Any]:
        given = {"reason": self.reason, "idempotency_key": self.idempotency_key, "expect": self.expect}
        return {"actor": self.actor(session), **more} | {name: one for name, one in given.items() if one is not None}


@dataclass
class Targets(Filter):
    everything: Annotated[bool, Option("--all", help="Every running instance, with no other filter.")] = False
    yes: Yes = False

    def change(self, session: Session, names: Sequence[str], change: Change) -> ExitCode:
        filtered = self.everything or self.stage or self.status or self.kind is not None
        if names and filtered:
            raise UsageError("Name instances or give a filter, not both. If you meant a module, put --file before it.")
        if not (names or filtered or self.workflow):
            raise UsageError("Name an instance, or choose several with --workflow, --stage, --incident or --all.")
        if len(names) == 1:
            return change_one(session, session.instance(names[0], self.workflow), change)
        if "expect" in change.keywords:
            raise UsageError("An etag belongs to one instance. Leave out --expect, or name only that one.")
        if names:
            ids = list(dict.fromkeys(session.instance(name, self.workflow).id for name in names))
        else:
            if not change.mends_incidents:  # an effect or an undo may fail after its instance has ended
                self.status = self.status or "running"
            self.incident = self.incident or change.mends_incidents
            ids = [instance.id for instance in self.instances(session)]
        if ids:
            session.terminal.confirm(f"{change.verb} {counted(len(ids), 'instance')} in {session.database}", self.yes)
        return _Bulk(session, change, ids, None if names else self).run()


def change_one(session: Session, instance: Instance[Any], change: Change) -> ExitCode:
    """Apply the change to the instance as it is by then, and show what happened."""
    engine, terminal = session.engine, session.terminal
    if change.may_move:
        session.require_code(engine.graph(instance))
    [last] = engine.history(instance, limit=1, newest_first=True)
    changed = change.apply(instance, instance.id)
    terminal.result(changed.to_dict())
    if not terminal.as_json:
        events = engine.history(changed, after=last.seq)
        display.print_title(terminal, changed)
        display.print_events(session, changed, events, dated=False)
        if not events:
            terminal.say(("  Nothing changed.", "dim"))
        display.print_state(session, changed, engine.explain(changed))
    return ExitCode.OK


@dataclass
class _Bulk:
    """One change to many instances.

    Under a filter, an instance is changed only if it was counted, still passes, and is as it was just read.
    """

    session: Session
    change: Change
    ids: list[str]
    filter: Filter | None

    def run(self) -> ExitCode:
        terminal, total = self.session.terminal, len(self.ids)
        done, failed, errors = 0, 0, []
        with terminal.progress("Changing") as update:
            for outcome in self._outcomes():
                if outcome.error is None:
                    done += 1
                elif not self._has_moved_on(outcome):
                    failed += 1
                    error = {**described(outcome.error), "instance": outcome.id}
                    if failed <= MAX_REPORTED:
                        errors.append(error)
                    if not terminal.as_json:
                        terminal.remark((outcome.id, "red"), f"  {error['message']}")
                update(done + failed, total)
        skipped = total - done - failed
        summary = f"Done for {done:,} of {counted(total, 'instance')}." if total else "No instance passes the filter."
        if failed:
            summary += f" {failed:,} refused."
        if skipped:
            summary += f" {skipped:,} had moved on meanwhile."
        counts = {"matched": total, "done": done, "skipped": skipped, "failed": failed}
        terminal.result({**counts, "errors": errors}, summary)
        return ExitCode.FAILED if failed else ExitCode.OK

    def _outcomes(self) -> Iterator[Outcome]:
        session, agreed = self.session, set(self.ids)
        found = self.filter.instances(session) if self.filter else map(session.engine.get, self.ids)
        current = (instance for instance in found if instance.id in agreed)
        while page := list(islice(current, PAGE)):
            if self.change.may_move:
                for one_of_each_version in {instance.version: instance for instance in page}.values():
                    session.require_code(session.engine.graph(one_of_each_version))
            targets = [instance if self.filter else instance.id for instance in page]
            if self.change.many:
                yield from self.change.many(targets, **self.change.keywords)
            else:
                yield from map(self._singly, page, targets)

    def _singly(self, instance: Instance[Any], target: Instance[Any] | str) -> Outcome:
        try:
            return Outcome(instance.id, self.change.apply(instance, target), None)
        except Exception as error:
            if not is_refusal(error):
                raise
            return Outcome(instance.id, None, error)

    def _has_moved_on(self, outcome: Outcome) -> bool:
        """Whether a refused instance no longer passes the filter.

        A child that ended with its parent, say, is no failure.
        """
        if self.filter is None or not isinstance(outcome.error, Conflict):
            return False
        return not self.filter.admits(self.session.engine.get(outcome.id))
