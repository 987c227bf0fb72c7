"""The application's subscriptions: code that is called with the feed's events."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from stagework.core.instance.actor import checked_name
from stagework.core.instance.history import Cause
from stagework.definition import Retry, Workflow
from stagework.errors import InvalidInput, Problem, suggest

DEFAULT_RETRY = Retry(1_000_000, delay="1s", max_delay="5m")


class Period(NamedTuple):
    """The time after `since`, up to and with `until`."""

    since: int
    until: int


class Subscription:
    """Workers call `run(event)` for each event that is committed: at least once, and in the feed's order.

    `workflow` and `causes` each take one or several, and keep the others' events away. With `batch`, `run` is given a
    list of up to so many events. `retry` says how soon a call that fails is repeated; no event is ever given up.
    """

    sees_hidden_fields = True  # those with `visible=`
    takes_entries = False  # as the store has them, in place of `FeedEvent`s, which take far longer to build
    period: int | None = None  # if set, it is also called this often with the `Period` since the last such call

    def __init__(
        self,
        name: str,
        run: Callable[[Any], Any],
        *,
        workflow: Workflow[Any] | str | Iterable[Workflow[Any] | str] | None = None,
        causes: str | Iterable[str] | None = None,
        retry: Retry | int = DEFAULT_RETRY,
        batch: int | None = None,
    ) -> None:
        if not isinstance(name, str):
            raise InvalidInput(f"A subscription's name must be text, not {type(name).__name__}.")
        self.name = checked_name(name, "A subscription's name")
        if not callable(run):
            raise self._invalid("`run` takes a function of an event.")
        if batch is not None and (type(batch) is not int or batch < 1):
            raise self._invalid(f"`batch` must be a whole number above zero, not {batch!r}.")
        self.run, self.batch = run, batch
        self.workflows = self._names(workflow, "workflow")
        self.causes = self._names(causes, "causes")
        for cause in self.causes or ():
            if cause not in list(Cause):
                raise self._invalid(f"There is no cause {cause!r}. {suggest(cause, list(map(str, Cause)))}")
        self.retry = self._checked_retry(retry)

    def _checked_retry(self, retry: Retry | int) -> Retry:
        problems: list[Problem] = []
        checked = Retry.from_document(retry.to_document() if isinstance(retry, Retry) else retry, "retry", problems)
        if problems:
            raise self._invalid(" ".join(map(str, problems)))
        return checked

    def _names(self, given: Any, what: str) -> tuple[str, ...] | None:
        if given is None:
            return None
        several = given if isinstance(given, Iterable) and not isinstance(given, str | Workflow) else [given]
        names = [one.name if isinstance(one, Workflow) else one for one in several]
        if not names or not all(isinstance(name, str) for name in names):
            raise self._invalid(f"`{what}` takes one or more names. Leave it out for all.")
        return tuple(sorted(set(map(str, names))))

    def _invalid(self, message: str) -> InvalidInput:
        return InvalidInput(f"Subscription {self.name!r}: {message}")

    def call(self, runtime: Any, given: Any) -> Any:
        """What a worker calls. The engine's own subscriptions read through that worker's runtime."""
        return self.run(given)

    def takes(self, workflow: str, cause: str) -> bool:
        return (not self.workflows or workflow in self.workflows) and (not self.causes or cause in self.causes)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name!r}>"


def by_name(subscriptions: Iterable[Subscription], workflows: Iterable[str]) -> dict[str, Subscription]:
    """An engine's subscriptions, checked. An engine without workflows may subscribe to those of other processes."""
    found: dict[str, Subscription] = {}
    known = list(workflows)
    for one in subscriptions if isinstance(subscriptions, Iterable) else [subscriptions]:
        if not isinstance(one, Subscription):
            raise InvalidInput("`subscriptions` takes a list, as in [Subscription('audit', run=record)].")
        if found.setdefault(one.name, one) is not one:
            raise InvalidInput(f"Two subscriptions are called {one.name!r}. Give each a name of its own.")
        for name in one.workflows or ():
            if known and name not in known:
                raise InvalidInput(f"Subscription {one.name!r}: there is no workflow {name!r}. {suggest(name, known)}")
    return found
