"""The workflows that this process knows, and any stored version of them."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from difflib import get_close_matches
from itertools import takewhile
from typing import Any

from stagework.core.instance.facts import Program
from stagework.core.instance.hidden_fields import FieldRule
from stagework.core.instance.state import State
from stagework.core.jobs.wake_jobs import wake_place
from stagework.core.search.indexes import declared_indexes
from stagework.definition import Workflow, check_spawns, compile_stored
from stagework.definition.graph import EditRule, Graph, LimitNode, compensation_place
from stagework.definition.workflow import differing_code
from stagework.engine.application.handlers import Handler
from stagework.engine.limits import Limits
from stagework.errors import DefinitionError, NotFound, Problem, StoreError, suggest
from stagework.store import queries
from stagework.store.transaction import Transaction
from stagework.values.data import DataClass
from stagework.values.validators import has_validators

Handlers = Mapping[str, Callable[..., Any]]


def places(graph: Graph) -> set[str]:
    """Everywhere that a handler belongs."""
    nodes: list[Any] = [*graph.stages.values(), *graph.all_actions(), *graph.effects.values()]
    nodes += [timer for stage in graph.stages.values() for timer in stage.timers]
    return {node.place for node in nodes if node.place} | set(map(compensation_place, graph.compensated))


def limits_of(graphs: Collection[Graph]) -> Limits:
    return Limits(graphs, [pair for graph in graphs if graph.limits for pair in _renamed(graph)])


class Programs(dict[str, Program]):
    """The versions that have been compiled, by hash. One that the database has lost fails only what needs it."""

    def __missing__(self, version: str) -> Program:
        remedy = "Restore it, make a write with the code that had it, or erase its instances."
        raise StoreError(f"The database has lost version {version} of a workflow. {remedy}", code="missing-version")


class Catalog:
    def __init__(self, workflows: Iterable[Workflow[Any]], handlers: Handlers, retired: Handlers) -> None:
        _require_functions(handlers=handlers, retired=retired)
        self.workflows = _with_children([workflows] if isinstance(workflows, Workflow) else list(workflows))
        check_spawns([workflow.graph for workflow in self.workflows.values()])
        own = {place: function for workflow in self.workflows.values() for place, function in workflow.handlers.items()}
        own |= dict.fromkeys(map(wake_place, self.workflows), _do_nothing)
        functions = {**retired, **own, **self._placed(handlers)}
        retried = {place: classes for one in self.workflows.values() for place, classes in one.retried.items()}
        self.handlers = {place: Handler(function, retried.get(place, ())) for place, function in functions.items()}
        self.current = {name: Program(one.graph, one.data_class, self.handlers) for name, one in self.workflows.items()}
        self.programs = Programs({program.graph.version: program for program in self.current.values()})
        self._own_versions = frozenset(self.programs)
        self.indexes = {name: declared_indexes(one.graph, one.indexed) for name, one in self.workflows.items()}
        self.newest = dict(self.current)  # and for any other workflow, the newest stored when it was last read
        self._compared_with: dict[str, Program] = {}  # by version: the newest for which its `hidden_later` holds
        self.field_rule = FieldRule(self.programs, self.newest)
        self.limits = limits_of([workflow.graph for workflow in self.workflows.values()])
        self.limits.require_alike()
        self.passed_over: Counter[str] = Counter()  # by lane: the jobs of higher priority that this process put first

    def _placed(self, handlers: Handlers) -> dict[str, Callable[..., Any]]:
        """A place that only an older version has is welcome; one that looks misspelt is not."""
        graphs = [workflow.graph for workflow in self.workflows.values()] if handlers else []
        known = {place for graph in graphs for place in places(graph)}
        placed: dict[str, Callable[..., Any]] = {}
        problems = []
        for key, function in handlers.items():
            effects = [graph.effects[key].place for graph in graphs if key in graph.effects]
            workflow, _, rest = str(key).partition(".")
            siblings = [place.removeprefix(f"{workflow}.") for place in known if place.startswith(f"{workflow}.")]
            if workflow in self.workflows:  # a function's name, given in place of its stage's
                siblings += [getattr(one, "__name__", "") for one in self.workflows[workflow].handlers.values()]
            unlikely = workflow not in self.workflows or not rest or get_close_matches(rest, siblings, cutoff=0.8)
            if not effects and key not in known and unlikely:
                remedy = f"{suggest(key, sorted(known))} Code that only an older version uses goes in `retired=`."
                problems.append(Problem(f"handlers[{key!r}]", "No handler belongs here.", remedy))
            placed |= dict.fromkeys(effects or [key], function)
        if problems:
            raise DefinitionError(problems, "The engine")
        formerly = {former: placed[place] for graph in graphs for place, former in _renamed(graph) if place in placed}
        return {former: function for former, function in formerly.items() if former not in known} | placed

    def find(self, workflow: Workflow[Any] | str) -> Program:
        """The version in this process's own code."""
        name = workflow.name if isinstance(workflow, Workflow) else workflow
        program = self.current.get(name) if isinstance(name, str) else None
        if program is None:
            hint = suggest(name, self.current)
            raise NotFound(f"This engine has no workflow {name!r}; give it in Engine(url, workflows). {hint}")
        if isinstance(workflow, Workflow) and workflow is not (ours := self.workflows[name]):
            if workflow.version != ours.version:
                raise NotFound(f"This engine has another version of {name!r}. Make an engine with this one.")
            if code := differing_code(workflow, ours):
                raise NotFound(f"This engine has {name!r} with another {code}. Make an engine with this one.")
        return program

    def limits_for(self, state: State) -> Mapping[str, tuple[LimitNode, ...]]:
        """By place, the limits on an instance's jobs: those in this process's code, or else in the newest version."""
        if state.workflow in self.current:
            return self.limits.by_place
        return (self.newest.get(state.workflow) or self.programs[state.version]).graph.limits

    async def load(self, transaction: Transaction, versions: Collection[str]) -> None:
        """Compile the stored versions that are not yet known. They run on today's handlers and data class."""
        if not self._own_versions.issuperset(versions):
            await self._compile(transaction, versions)
            await self._load_foreign(transaction, versions)
            for program in filter(None, map(self.programs.get, versions)):
                await self._load_dropped(transaction, program)

    async def load_all(self, transaction: Transaction, workflow: str) -> dict[str, Graph]:
        """Every stored version of a workflow, oldest first."""
        versions = await queries.definitions.versions(transaction, workflow)
        await self.load(transaction, versions)
        return {version: self.programs[version].graph for version in versions}

    async def load_hiding(self, transaction: Transaction, workflows: Iterable[str]) -> None:
        """Load all that `hidden_anywhere` needs: these workflows' versions, and any that may pass values to them."""
        for workflow in workflows:
            await self.load_all(transaction, workflow)
        await self.load(transaction, await queries.definitions.with_branches(transaction))

    async def _compile(self, transaction: Transaction, versions: Collection[str]) -> None:
        if missing := [version for version in versions if version not in self.programs]:
            for version, document in (await queries.definitions.documents(transaction, missing)).items():
                graph = compile_stored(document)
                self.programs[version] = Program(graph, self.data_class(graph.name), self.handlers)

    def data_class(self, workflow: str) -> DataClass | None:
        """The class that this process's code gives a workflow's data, in every version."""
        current = self.current.get(workflow)
        return current.data if current else None

    async def stored(self, transaction: Transaction, name: str, version: str | int | None) -> Program:
        """A version by its hash or its number; by default ours, else the newest."""
        if version is None and name in self.current:
            return self.current[name]
        versions = await queries.definitions.versions(transaction, name)
        known: dict[str | int | None, str] = {}
        for number, stored in enumerate(versions, 1):
            known[stored] = known[number] = known[None] = stored
        if version not in known:
            raise NotFound(f"The database has no {f'version {version} of ' if version else ''}workflow {name!r}.")
        await self.load(transaction, [known[version]])
        return self.programs[known[version]]

    async def is_stored(self, transaction: Transaction) -> bool:
        """Whether the database has our versions, and knows which of their fields have validators."""
        ours = {program.graph.version: _validated_fields(program) for program in self.current.values()}
        return await queries.definitions.validated_fields(transaction, list(ours)) == ours

    async def store(self, transaction: Transaction) -> None:
        graphs = [program.graph for program in self.current.values()]
        await queries.definitions.add(transaction, graphs, await transaction.now())
        validated = {name: _validated_fields(program) for name, program in self.current.items()}
        await queries.definitions.set_validated_fields(transaction, validated)

    async def _load_foreign(self, transaction: Transaction, versions: Iterable[str]) -> None:
        """Learn which fields we must not write or show, in the workflows whose code we lack.

        It is read each time, since a class can gain a validator without making a new version.
        """
        programs = filter(None, map(self.programs.get, versions))
        if foreign := [program for program in programs if program.graph.name not in self.current]:
            recorded = await queries.definitions.validated_fields(transaction, [one.graph.version for one in foreign])
            for program in foreign:
                program.needs_class = recorded.get(program.graph.version, frozenset(program.graph.fields))
            for name in {program.graph.name for program in foreign}:
                newest = (await queries.definitions.versions(transaction, name))[-1:]
                await self._compile(transaction, newest)
                self.newest.update((name, self.programs[version]) for version in newest)

    async def _load_dropped(self, transaction: Transaction, program: Program) -> None:
        """Learn which fields of a version were hidden after it, and then dropped. Dropping one must not show it."""
        graph = program.graph
        if (newest := self.newest.get(graph.name)) is None or self._compared_with.get(graph.version) is newest:
            return
        tests: list[tuple[str, EditRule]] = []
        if dropped := _field_names(graph) - _field_names(newest.graph):
            versions = await queries.definitions.versions(transaction, graph.name)
            later = list(takewhile(graph.version.__ne__, reversed(versions)))
            await self._compile(transaction, later)
            for other in (self.programs[version].graph for version in later):
                tests += [(name, test) for name, test in other.restricted if name in dropped]
                dropped -= _field_names(other)
        program.hidden_later, self._compared_with[graph.version] = tuple(tests), newest


def _field_names(graph: Graph) -> set[str]:
    return {field.name for field in graph.all_fields()}


def _validated_fields(program: Program) -> frozenset[str]:
    """All of a class's fields if it has a validator, since one validator can read any of them."""
    data = program.data
    return data.names if data and has_validators(data.cls) else frozenset()


def _do_nothing(data: object) -> None:
    """The handler of a wake job, all of whose work is in the commit of its result."""


def _require_functions(**given: Handlers) -> None:
    problems = []
    for name, handlers in given.items():
        if not isinstance(handlers, Mapping):
            problems.append(Problem(name, "This is not a dict.", "Give {place: function}, as in {'hiring.screen': f}."))
            continue
        faulty = [key for key, function in handlers.items() if not (isinstance(key, str) and callable(function))]
        problems += [
            Problem(f"{name}[{key!r}]", "This is not a function.", "Give one of (data, ctx).") for key in faulty
        ]
    if problems:
        raise DefinitionError(problems, "The engine")


def _renamed(graph: Graph) -> Iterator[tuple[str, str]]:
    """Each place in a stage that had another name, with what the place was then."""
    for stage in graph.stages.values():
        timers = (timer for timer in stage.timers if not timer.of_workflow)
        nodes: list[Any] = [stage, *timers, *stage.all_actions()] if stage.was else []
        found = [node.place for node in nodes if node.place]
        for place in found + [compensation_place(place) for place in found if place in graph.compensated]:
            within = place.removeprefix(f"{graph.name}.{stage.name}")
            yield from ((place, f"{graph.name}.{former}{within}") for former in stage.was)


def _with_children(queue: list[Workflow[Any]]) -> dict[str, Workflow[Any]]:
    found: dict[str, Workflow[Any]] = {}
    seen = set()
    for workflow in queue:
        if not isinstance(workflow, Workflow):
            problem = Problem(
                "workflows", f"{workflow!r} is not a Workflow.", "For a document, use Workflow.load(path)."
            )
            raise DefinitionError([problem], "The engine")
        if workflow not in seen:
            seen.add(workflow)
            _require_same(workflow, found.setdefault(workflow.name, workflow))
            queue += workflow.children
    return found


def _require_same(workflow: Workflow[Any], namesake: Workflow[Any]) -> None:
    if workflow.version != namesake.version:
        remedy = "Give only the newest: running instances find their own version in the database."
        raise DefinitionError([Problem(workflow.name, "Two different workflows have this name.", remedy)], "The engine")
    if code := differing_code(workflow, namesake) or differing_code(namesake, workflow):
        message = f"Two workflows have this name, and differ in their {code}."
        raise DefinitionError([Problem(workflow.name, message, "Rename one, or give only one.")], "The engine")
