"""Declaring branches, in Python and in documents, and drawing them."""

import pytest

from stagework import DefinitionError, Engine, F, Field, Spawn, Stage, Transition, Var, Workflow
from stagework.diagrams import FORMATS, diagram
from tests.branches.kit import LEGAL, SCORED, TAX, children, parent, review

FIELDS = [Field("grade", type=int), Field("name", type=str), Field("names", type=list[str])]
AT = "stages[parts]"


@pytest.mark.parametrize(
    ("branches", "stage", "path", "words"),
    [
        ([LEGAL, TAX], {"join": 3}, f"{AT}.join", "has only 2"),
        ([Spawn(LEGAL, for_each=[1, 2]), TAX], {"join": 4}, f"{AT}.join", "has only 3"),
        ([LEGAL], {"join": 0}, f"{AT}.join", "from 1"),
        ([LEGAL], {"join": "any"}, f"{AT}.join", "1 for the first"),
        ([LEGAL], {"join": F.name}, f"{AT}.join", "Give a condition"),
        ([LEGAL], {"on_success": None}, AT, "needs `on_success`"),
        ([LEGAL], {"run": print}, f"{AT}.branches", "cannot have `branches`"),
        ([LEGAL], {"retry": 3}, f"{AT}.retry", "automatic stage"),
        ([LEGAL], {"transitions": [Transition("done")]}, f"{AT}.transitions[0]", "without waiting"),
        ([], {}, f"{AT}.branches", "at least one"),
        ([Spawn(LEGAL, at_once=2)], {}, f"{AT}.branches[0].atOnce", "Add `for_each`"),
        ([Spawn(SCORED, with_={"item": Var.row})], {}, f"{AT}.branches[0].with.item", "$row"),
        ([Spawn(SCORED, outputs={"grad": "score"})], {}, f"{AT}.branches[0].outputs.grad", "'grade'"),
        ([Spawn(SCORED, outputs={"grade": "scor"})], {}, f"{AT}.branches[0].outputs.grade", "'score'"),
        ([Spawn(SCORED, outputs={"name": "score"})], {}, f"{AT}.branches[0].outputs.name", "one of the types"),
        ([Spawn(SCORED, for_each=[1], outputs={"grade": "score"})], {}, f"{AT}.branches[0].outputs.grade", "a list"),
        ([Spawn(SCORED, for_each=[1], outputs={"names": "score"})], {}, f"{AT}.branches[0].outputs.names", "types"),
        ([Spawn(SCORED, outputs={"grade": "score"})] * 2, {}, f"{AT}.branches[1].outputs.grade", "of its own"),
        ([review("odd", Field("name", type=int))], {}, f"{AT}.branches[0]", "one type"),
        ([review("odd", Field("age", type=int, required=True))], {}, f"{AT}.branches[0].with", "requires 'age'"),
    ],
)
def test_what_cannot_work_is_refused_with_its_path_and_a_remedy(branches, stage, path, words):
    with pytest.raises(DefinitionError) as refusal:
        parent(*branches, fields=FIELDS, **stage)
    assert any(problem.path == path and words in str(problem) for problem in refusal.value.problems), refusal.value


def test_a_join_needs_branches_and_an_engine_needs_a_branch_that_is_only_named(sqlite_url):
    with pytest.raises(DefinitionError, match="the stage has none"):
        Workflow("w", stages=[Stage("a", join=1, transitions=[Transition("b")]), Stage("b")])
    with pytest.raises(DefinitionError, match="Did you mean 'legal'"):
        Engine(sqlite_url, [parent("legl"), LEGAL])


def test_a_document_means_the_same_and_its_branch_takes_fields_that_are_no_inputs(on_sqlite, tmp_path):
    (tmp_path / "parent.yaml").write_text("""
        name: parent
        fields: [{name: grade, type: integer, input: true}, {name: mark, type: integer, input: true}]
        stages:
          - name: parts
            branches: [legal, {definition: part, when: $fields.grade > 1, outputs: {grade: mark}}]
            join: all
            on_success: done
          - name: done
        """)
    fields = [{"name": name, "type": "integer", "input": True} for name in ("grade", "mark")]
    part = review("part", {"name": "grade", "type": "integer"}, {"name": "mark", "type": "integer", "initialValue": 7})
    flow = Workflow.load(tmp_path / "parent.yaml")
    assert (
        flow.version == parent(LEGAL, Spawn(part, when=F.grade > 1, outputs={"grade": F.mark}), fields=fields).version
    )
    assert Workflow.from_dict(flow.to_dict()).version == flow.version
    assert Workflow("parent", fields=fields, stages=flow.stages).version == flow.version
    engine = on_sqlite(flow, LEGAL, part)
    assert children(engine, engine.start(flow, {"grade": 2, "mark": 1}))[1].data == {"grade": 2, "mark": 7}


def test_findings_name_a_slow_join_and_an_output_that_shows_a_hidden_value():
    secret = review("secret", Field("score", type=int, visible=["finance"]))
    branches = Spawn(LEGAL, for_each=F.names), Spawn(secret, outputs={"grade": "score"})
    flow = parent(*branches, fields=FIELDS, join="$branches[0].stage == 'cleared'")
    assert [finding.path for finding in flow.findings()] == [f"{AT}.join", f"{AT}.branches[1].outputs.grade"]


@pytest.mark.parametrize("format", FORMATS)
def test_a_diagram_shows_the_branches_and_the_join(format):
    flow = parent(LEGAL, Spawn("<tax>", for_each=F.names, at_once=2), fields=FIELDS, join=2)
    drawn = diagram(flow.graph, format)
    assert [
        words for words in ("Legal", "tax", "for each of names", "2 at a time", "waits for 2") if words not in drawn
    ] == []
    assert "<tax>" not in drawn


def test_a_branch_whose_workflow_was_not_loaded_says_how_to_load_it():
    with pytest.raises(DefinitionError, match="Add it to the engine's workflows, or on the command line"):
        Engine("sqlite://", [parent("legal")])
