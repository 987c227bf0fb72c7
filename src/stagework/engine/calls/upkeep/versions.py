"""Which versions of a workflow the running instances are on, and what its stages used to be called."""

from dataclasses import dataclass
from typing import Any

from stagework.core.instance.actor import Actor
from stagework.engine.calls.reporting.selection import load_versions
from stagework.engine.calls.upkeep.checking import Inspector
from stagework.engine.commit.unit import open_unit
from stagework.engine.runtime import Runtime
from stagework.engine.visibility.viewer import require_operator
from stagework.store import queries


@dataclass(frozen=True, slots=True)
class LeftBehind:
    """The running instances in one stage of a version that is not this code's."""

    version: str
    is_newer: bool  # then it is this process that is behind
    stage: str
    successor: str | None  # where `migrate` would put them
    count: int
    example: str
    lacks_code: bool  # for a step that they are at, or may yet come to


async def left_behind(runtime: Runtime, actor: Actor, workflow: str, *, connection: Any = None) -> list[LeftBehind]:
    """The running instances on other versions, by stage. Unlike `check`, it reads only one instance of each stage."""
    require_operator(runtime, actor, "versions")
    program = runtime.catalog.find(workflow)
    graph, found = program.graph, []
    async with open_unit(runtime, connection, write=False) as unit:
        stored = await queries.definitions.versions(unit.transaction, workflow)
        if set(stored) <= {graph.version}:
            return []
        newer = stored[stored.index(graph.version) + 1 :] if graph.version in stored else []
        for version, stage, count, example in await queries.listings.on_other_versions(unit.transaction, graph):
            inspector = Inspector(runtime.catalog, program)
            for state in await unit.read([example]):
                inspector.inspect(state)
            lacks_code = any(one.kind in ("missing-code", "missing-version") for one in inspector.findings())
            successor = graph.successor(stage)
            found.append(LeftBehind(version, version in newer, stage, successor, count, example, lacks_code))
    return found


async def present_names(runtime: Runtime, actor: Actor, workflow: str, *, connection: Any = None) -> dict[str, str]:
    """What each stage of any version is called now. Every actor may read definitions."""
    async with open_unit(runtime, connection, write=False) as unit:
        versions = await load_versions(unit, workflow)
    graphs = versions.graphs.values()
    return {name: versions.stage(graph.version, name).name for graph in graphs for name in graph.stages}
