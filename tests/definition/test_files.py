"""JSON and YAML files, as people save them."""

import json
import sys

import pytest

from stagework.definition import Workflow
from tests.definition.faults import fault, problems_of

CLEAN = """\
name: café
fields:
  - {name: day, type: date, initialValue: "2030-01-31"}
  - {name: at, type: datetime, initialValue: "2030-01-31T09:00:00+01:00"}
stages:
  - name: "révision"
    transitions:
      - to: "no"
        when: "true"
  - name: "no"
"""


@pytest.fixture
def load(tmp_path):
    def loaded(content, name="flow.yaml"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return Workflow.load(tmp_path / name)

    return loaded


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\n\n"),
        CLEAN.replace("\n", "  # note\n"),
        CLEAN.replace('"', ""),
        "---\n" + CLEAN + "...\n",
        CLEAN + "---\n",
        CLEAN.replace("initialValue", "initial_value"),
        CLEAN.replace('"true"', ">\n          true"),
    ],
)
def test_yaml_as_people_save_it(load, saved):
    assert load(saved).version == load(CLEAN).version


def test_json_as_people_save_it(load):
    flow = load(CLEAN)
    text = json.dumps({"$schema": "workflow.schema.json", **flow.to_dict()}, indent="\t", ensure_ascii=False)
    assert load("\ufeff" + text.replace("\n", "\r\n"), "flow.JSON").version == flow.version
    assert load(json.dumps(flow.to_dict()), "flow.yml").version == flow.version


def test_anchors_and_merges(load):
    flow = load("""
name: flow
stages:
  - name: a
    actions:
      - &go {name: go, to: end, roles: &staff [clerk]}
      - {<<: *go, name: leave}
      - {name: stay, roles: *staff}
  - name: end
""")
    actions = flow.graph.stages["a"].actions
    assert [(name, action.roles.declared) for name, action in actions.items()] == [
        (name, ("clerk",)) for name in ("go", "leave", "stay")
    ]


def test_every_problem_has_its_line(load):
    text = """\
name: flow
stages:
  - name: a
    on_eror: end
    run: job
    on_success:
      - to: end
        when: $fields.nothing
      - to: edn
    run: other
  - name: end
"""
    assert [problem.path for problem in problems_of(load, text)] == [
        "line 10",
        "stages[a].onEror (line 4)",
        "stages[a].onSuccess[0].when (line 8)",
        "stages[a].onSuccess[1] (line 9)",
    ]


def test_json_has_lines_too(load):
    text = (
        '{"name": "flow",\n "initialStage": "a",\n "stages": [\n  {"name": "a",\n   "titel": "[\\"{"}],\n"name": "x"}'
    )
    assert [problem.path for problem in problems_of(load, text, "flow.json")] == ["line 6", "stages[a].titel (line 5)"]


def test_findings_have_lines(load):
    flow = load("name: flow\nstages:\n  - name: a\n    run: job\n    onSuccess: end\n  - name: end\n")
    assert [finding.path for finding in flow.findings()] == ["stages[a].run (line 4)"]


BOMB = "a0: &a0 [x, x, x, x, x, x, x, x, x]\n" + "".join(
    f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 30)
)


@pytest.mark.parametrize(
    ("content", "name", "says"),
    [
        ("", "flow.yaml", "no documents"),
        (CLEAN + "---\n" + CLEAN, "flow.yaml", "2 documents"),
        (CLEAN + "name: again\n", "flow.yaml", "line 11: The key 'name' is given twice, first on line 1"),
        (CLEAN.replace("    transitions", "\ttransitions"), "flow.yaml", "line 7: This is not valid YAML"),
        (CLEAN.replace('"true"', "! $anyActivityFailed"), "flow.yaml", "line 9: YAML reads '!' as a tag"),
        (CLEAN.replace('"true"', "!defined($fields.day)"), "flow.yaml", "begins with ! in quotes"),
        (CLEAN.replace('"true"', "!!python/name:os.system x"), "flow.yaml", "as a tag"),
        (CLEAN.replace('"true"', ""), "flow.yaml", "(line 9): Expected an expression"),
        (CLEAN.replace('"true"', "*missing"), "flow.yaml", "no anchor 'missing'"),
        (CLEAN.replace("café", "2030"), "flow.yaml", "Put it in quotes"),
        (CLEAN.encode("latin-1"), "flow.yaml", "not UTF-8"),
        (CLEAN.encode("utf-16"), "flow.yaml", "not UTF-8"),
        ("just text", "flow.yaml", "Expected a workflow"),
        ('{"name": "flow",\n}', "flow.json", "This is not valid JSON"),
        (BOMB, "flow.yaml", "larger than 16 MiB"),
        ("a: &a [*a]", "flow.yaml", "contains itself"),
        ("[" * 100_000, "flow.yaml", "levels deep"),
        ("[" * 100_000 + "]" * 100_000, "flow.json", "levels deep"),
        (json.dumps({"name": "f", "stages": [{}] * 10_001}), "flow.json", "the limit is 10,000"),
        ("n: " + "9" * 5_000, "flow.yaml", "not a usable int"),
    ],
    ids=lambda value: repr(value)[-24:],
)
def test_a_faulty_file_is_refused(load, content, name, says):
    assert says in fault(load, content, name)


def test_a_missing_file_is_refused(tmp_path):
    assert "cannot be read" in fault(Workflow.load, tmp_path / "missing.yaml")


def test_a_file_imports_the_modules_beside_it(load, tmp_path):
    code = "from dataclasses import dataclass\n@dataclass\nclass Order:\n    n: int\ndef pack(order): ...\n"
    (tmp_path / "beside_the_file.py").write_text(code)
    before = list(sys.path)
    flow = load("""
name: flow
data: beside_the_file:Order
stages: [{name: a, run: "beside_the_file:pack", onSuccess: end}, {name: end}]
""")
    module = sys.modules.pop("beside_the_file")
    assert (flow.handlers, flow.data_class.cls, list(flow.graph.fields)) == (
        {"flow.a": module.pack},
        module.Order,
        ["n"],
    )
    assert sys.path == before


def test_a_namesake_module_from_another_folder_never_runs_in_its_place(tmp_path):
    for folder in (tmp_path / "one", tmp_path / "two"):
        folder.mkdir()
        (folder / "namesake.py").write_text("def go(data): ...")
        (folder / "flow.yaml").write_text("name: f\nstages: [{name: a, run: 'namesake:go', onSuccess: b}, {name: b}]")
    try:
        assert Workflow.load(tmp_path / "one/flow.yaml").handlers == Workflow.load(tmp_path / "one/flow.yaml").handlers
        assert "Another module named 'namesake'" in fault(Workflow.load, tmp_path / "two/flow.yaml")
    finally:
        del sys.modules["namesake"]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("flow.yaml", f"```yaml\n{CLEAN}```\n", "Markdown fence"),
        ("flow.yaml", CLEAN.replace("name: café", "name:\xa0café"), "no-break spaces"),
        ("flow.json", '```json\n{"name": "w"}\n```\n', "Markdown fence"),
        ("flow.json", '{\n  // the name\n  "name": "w"}', "Remove the comment"),
        ("flow.json", "\n", "no documents"),
    ],
)
def test_a_slip_of_copying_is_named(load, name, content, cause):
    assert cause in fault(load, content, name)
