"""The methods that `engine.bind(workflow)` makes: `Hiring.start(…)`, `Hiring.reject(ada, {"reason": "…"})`."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, Concatenate, Generic, ParamSpec, Protocol, TypeVar

from stagework.core.instance.actor import Actor
from stagework.definition import Workflow
from stagework.engine.match import Match
from stagework.engine.views import Data, Instance
from stagework.errors import suggest

P = ParamSpec("P")
Result = TypeVar("Result", covariant=True)


class BoundAction(Protocol[Result, Data]):
    """The engine's `fire`, with the workflow and the action filled in."""

    def __call__(
        self,
        instance: Instance[Data] | Match | str,
        params: Mapping[str, Any] | None = None,
        *,
        activity: str | None = None,
        actor: Actor | None = None,
        reason: str | None = None,
        expect: str | None = None,
        idempotency_key: str | None = None,
        inline: bool = False,
        connection: Any = None,
    ) -> Result: ...


def bound_to(method: Callable[Concatenate[Workflow[Data], P], Result], workflow: Workflow[Data]) -> Callable[P, Result]:
    """An engine's method, with its first parameter, the workflow, filled in."""
    return partial(method, workflow)


class BoundActions(Generic[Result, Data]):
    """A workflow's actions as methods, each of which returns a `Result`."""

    def __init__(self, engine: Any, workflow: Workflow[Data]) -> None:
        self._engine = engine
        self._workflow = workflow
        names = [action.name for action in workflow.graph.callable_actions()]
        identifiers = {name.replace("-", "_").replace(" ", "_"): name for name in names}
        self._spellings = identifiers | {name: name for name in names}

    def get(
        self, instance: Instance[Data] | Match | str, *, actor: Actor | None = None, connection: Any = None
    ) -> Result:
        """The instance as it is now. An instance of another workflow is not found."""
        found: Result = self._engine.get(instance, workflow=self._workflow, actor=actor, connection=connection)
        return found

    def __getitem__(self, name: str) -> BoundAction[Result, Data]:
        spellings = vars(self).get("_spellings", {})  # `copy` asks for attributes before `__init__` has run.
        if name not in spellings:
            raise AttributeError(f"This workflow has no action {name!r}. {suggest(name, dir(self))}")
        return partial(self._fire, spellings[name])

    def __getattr__(self, name: str) -> BoundAction[Result, Data]:
        return self[name]

    def __dir__(self) -> list[str]:
        names = {*super().__dir__(), *vars(self).get("_spellings", {})}
        return [name for name in names if name.isidentifier() and not name.startswith("_")]

    def _fire(self, action: str, instance: Any, params: Mapping[str, Any] | None = None, **options: Any) -> Any:
        return self._engine.fire(instance, action, params, workflow=self._workflow, **options)
