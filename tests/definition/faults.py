"""Helpers for tests of what a definition refuses."""

import pytest

from stagework.definition import Action, Stage, Workflow
from stagework.errors import DefinitionError

END = Stage("end")


def work(data):
    """A handler that does nothing."""


def around(*stages, **more):
    """A workflow of these stages, and one named `end`."""
    return Workflow("flow", stages=[*stages, END], **more)


def acting(fields=None, **action):
    """A workflow whose one stage has the action `go`."""
    return around(Stage("open", actions=[Action("go", to="end", **action)]), fields=fields)


def problems_of(define, *args, **kwargs):
    with pytest.raises(DefinitionError) as caught:
        define(*args, **kwargs)
    assert all(problem.path and problem.message for problem in caught.value.problems)
    return caught.value.problems


def fault(define, *args, **kwargs):
    """The one problem of a definition, as text. A second would be noise."""
    problems = problems_of(define, *args, **kwargs)
    assert len(problems) == 1, "\n".join(map(str, problems))
    return str(problems[0])
