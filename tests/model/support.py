"""Short ways to write the workflows and the assertions of these tests."""

import pytest

from stagework import Action, Activity, Stage, StageworkError, Transition, Workflow

CLOSE = Action("close", status="done")
JOINED = "count($subworkflows[current && status == 'active']) == 0"


def desk(*actions, name="desk", stage=None, activity=None, **more):
    """A workflow with one activity, `work`, that offers these actions until it is closed."""
    work = Activity("work", actions=[*actions, CLOSE], **activity or {})
    options = {"activities": [work], "transitions": [Transition("closed")]} | (stage or {})
    return Workflow(name, stages=[Stage("open", **options), Stage("closed")], **more)


def refusal(call, *args, **kwargs):
    """The code of the error that a call raises."""
    with pytest.raises(StageworkError) as caught:
        call(*args, **kwargs)
    return caught.value.code


def path(engine, instance):
    return [event.to_stage for event in engine.history(instance) if event.to_stage]
