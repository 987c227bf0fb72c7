"""Declaring a workflow, in Python or as a document, and compiling it to the graph that everything else reads.

A definition passes through these parts in order:

- `declare`: the classes and expressions that spell a workflow in Python.
- `document`: any spelling, read into one normal document, whose stored form gives the version.
- `compile`: the stored form, checked and lowered to a `graph`, whose conditions come from `conditions`.

`workflow` takes a definition through all three.
"""

from stagework.definition.compile.spawns import check_spawns
from stagework.definition.declare.classes import (
    Action,
    Activity,
    Effect,
    Every,
    Field,
    Guard,
    Limit,
    Param,
    Requirement,
    Route,
    Rule,
    Schedule,
    Spawn,
    Stage,
    Start,
    Timeout,
    Transition,
)
from stagework.definition.declare.expressions import F
from stagework.definition.declare.ops import Op
from stagework.definition.declare.variables import Var
from stagework.definition.document.schema import json_schema
from stagework.definition.retry import Retry
from stagework.definition.workflow import Workflow, compile_stored
from stagework.values.calendar import Calendar

__all__ = [
    "Action",
    "Activity",
    "Calendar",
    "Effect",
    "Every",
    "F",
    "Field",
    "Guard",
    "Limit",
    "Op",
    "Param",
    "Requirement",
    "Retry",
    "Route",
    "Rule",
    "Schedule",
    "Spawn",
    "Stage",
    "Start",
    "Timeout",
    "Transition",
    "Var",
    "Workflow",
    "check_spawns",
    "compile_stored",
    "json_schema",
]
