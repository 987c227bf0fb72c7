"""Declaring a workflow, in Python or as a document, and compiling it to the graph that everything else reads."""

from stagework.definition.calendar import Calendar
from stagework.definition.declared import (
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
from stagework.definition.documents.schema import json_schema
from stagework.definition.expressions import F, Var
from stagework.definition.family import check_family
from stagework.definition.ops import Op
from stagework.definition.retry import Retry
from stagework.definition.workflow import Workflow, compile_stored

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
