"""An empty key counts as absent unless it says who may act or what must hold."""

import pytest

from stagework.definition import F, Retry, Stage, Workflow
from stagework.definition.workflow import compile_stored
from tests.definition.faults import around, problems_of, work

STAGE = "stages[open]"
ACTION = f"{STAGE}.actions[go]"
STEP = "stages[step]"
# By the path of a node in `document`, its keys that cannot be empty.
RESTRICTIONS = {
    "": "rules",
    "start": "requirements filter",
    "fields[size]": "roles input visible unique",
    STAGE: "rules guards editable roles by",
    f"{STAGE}.activities[check]": "requirements filter by",
    f"{STAGE}.guards[hold].match": "idRefs idPatterns types",
    f"{STAGE}.timers[late]": "writes assign",
    f"{STAGE}.timers[again]": "writes",
    ACTION: "require writes quorum inOrder covers roles by exclude filter when",
    STEP: "writes",
    f"{STEP}.onError[0]": "when",
    "stages[split]": "join",
    "stages[split].branches[0]": "when",
}


def document():
    go = {"name": "go", "to": "step"}
    return {
        "name": "flow",
        "start": {},
        "fields": [
            {"name": "size", "type": "integer", "validation": {}},
            {"name": "post", "type": "doc.ref"},
        ],
        "stages": [
            {
                "name": "open",
                "actions": [go],
                "activities": [{"name": "check", "actions": [{"name": "tick", "status": "done"}]}],
                "guards": [{"name": "hold", "match": {"actions": "update", "idRefs": "post"}}],
                "timers": [{"name": "late", "after": "1d"}, {"name": "again", "interval": "1d", "run": "work"}],
            },
            {
                "name": "step",
                "run": "work",
                "retry": {"attempts": 2},
                "onSuccess": "split",
                "onError": [{"to": "end"}],
            },
            {"name": "split", "branches": [{"definition": {"name": "child"}}], "onSuccess": "end"},
            {"name": "end"},
        ],
    }


def changed(path, key, value):
    node = whole = document()
    for step in filter(None, path.replace("[", ".").replace("]", "").split(".")):
        if isinstance(node, dict):
            node = node[step]
        else:
            node = node[int(step)] if step.isdigit() else next(one for one in node if one["name"] == step)
    node[key] = value
    return whole


@pytest.mark.parametrize("path", RESTRICTIONS)
def test_an_empty_restriction_is_refused_at_its_key(path):
    Workflow.from_dict(document())
    for key in RESTRICTIONS[path].split():
        problems = problems_of(Workflow.from_dict, changed(path, key, None))
        assert f"{path}.{key}".lstrip(".") in [problem.path for problem in problems]


@pytest.mark.parametrize(("key", "value"), [("visible", {}), ("editable", {}), ("visible", [])])
def test_an_empty_list_or_mapping_does_not_mean_any(key, value):
    problems = problems_of(Workflow.from_dict, changed("fields[post]", key, value))
    assert [problem.path.removesuffix(".roles") for problem in problems] == [f"fields[post].{key}"]


def test_an_expression_in_retry_is_refused():
    problems = problems_of(Workflow.from_dict, changed(f"{STEP}.retry", "attempts", F.size))
    assert [problem.path for problem in problems] == [f"{STEP}.retry.attempts"]


def test_an_unfinished_line_of_yaml_is_refused_at_that_line(tmp_path):
    lines = ["name: flow", "stages:", "- name: open", "  actions:", "  - name: go", "    in_order:", "    to: end"]
    (file := tmp_path / "flow.yaml").write_text("\n".join([*lines, "- name: end"]))
    assert [problem.path for problem in problems_of(Workflow.load, file)] == [f"{ACTION}.inOrder (line 6)"]


@pytest.mark.parametrize(
    ("path", "key", "value"),
    [
        ("", "title", None),
        ("fields[size]", "editable", None),
        ("fields[size].validation", "max", None),
        (f"{STAGE}.timers[late]", "field", None),
        (f"{STEP}.retry", "timeLimit", None),
        (ACTION, "accept", None),
        (ACTION, "undoable", None),
        (f"{STEP}.retry", "delay", None),
        (ACTION, "require", []),
        (STAGE, "rules", []),
    ],
)
def test_another_empty_value_changes_nothing(path, key, value):
    assert Workflow.from_dict(changed(path, key, value)).version == Workflow.from_dict(document()).version


def test_none_in_a_class_means_not_given():
    step = Stage("step", run=work, on_success="end", limit=None, retry=Retry(2, time_limit=None))
    assert around(step, rules=None, start=None).graph.rules == ()


def test_a_version_that_was_stored_with_empty_restrictions_compiles_with_its_hash():
    """Release 0.1.0 stored this for a document with `types: []`, `editable: {}`, and a null `start` and `quorum`."""
    stored = (
        '{"fields":[{"editable":{"when":"true"},"name":"post","type":"doc.ref"}],"initialStage":"open","name":"flow",'
        '"stages":[{"actions":[{"name":"go","to":[{"to":"end"}]}],"name":"open"},{"name":"end"}]}'
    )
    assert compile_stored(stored).version == "834256141b13"
