"""Declaring a workflow, in Python or as a document, and compiling it to the graph that everything else reads."""

from stagework.definition.compile.family import check_family
from stagework.definition.declare.classes import (
    Action,
    Activity,
    Effect,
    Every,
    Field,
    Guard,
    Param,
    Requirement,
    Route,
    Spawn,
    Stage,
    Start,
    Timeout,
    Transition,
)
from stagework.definition.declare.expressions import F, Var
from stagework.definition.declare.ops import Op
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
    "Op",
    "Param",
    "Requirement",
    "Retry",
    "Route",
    "Spawn",
    "Stage",
    "Start",
    "Timeout",
    "Transition",
    "Var",
    "Workflow",
    "check_family",
    "compile_stored",
    "json_schema",
]
