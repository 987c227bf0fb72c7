"""Knowing a hidden file's digest does not open it."""

import pytest

from stagework import Action, Field, File, InvalidInput, NotFound, Param, Stage, Var, Workflow
from tests.hidden.payouts import ANN, FAY
from tests.support.refusals import refused

SECRET = File("salaries.csv", b"ann,1")
desk = Workflow(
    "desk",
    fields=[
        Field("secret", type=File, input=True, visible=["finance"], editable=True),
        Field("scan", type=File, editable=True),
        Field("scans", type=list[File], editable=True),
        Field("blob", type="json", editable=True),
    ],
    stages=[
        Stage(
            "open",
            actions=[
                Action("attach", accept=["scan", "secret"]),
                Action("pass", params=[Param("file", type=File)], set={"scan": Var.params.file}),
                Action("next", to="later"),
            ],
        ),
        Stage("later", actions=[Action("late", to="done", accept="scan")]),
        Stage("done"),
    ],
)


@pytest.mark.all_variants
def test_a_hidden_file_cannot_be_copied_into_view_by_its_value(make_engine):
    engine = make_engine(desk)
    id, value = engine.start(desk, {"secret": SECRET}, actor=ANN).id, SECRET.to_value()
    for attempt in (
        lambda: engine.edit(id, {"scan": value}, actor=ANN),
        lambda: engine.edit(id, {"scans": value}, mode="append", actor=ANN),
        lambda: engine.edit(id, {"blob": {"deep": [value]}}, actor=ANN),
        lambda: engine.fire(id, "attach", {"scan": value}, actor=ANN),
        lambda: engine.fire(id, "pass", {"file": value}, actor=ANN),
        lambda: engine.send(id, "late", {"scan": value}, actor=ANN),
    ):
        with refused(InvalidInput, "file-not-held"):
            attempt()
    engine.edit(id, {"blob": value | {"size": float(SECRET.size)}}, actor=ANN)  # which is no file's value
    with pytest.raises(NotFound):
        engine.open_file(id, SECRET.sha256, actor=ANN)

    engine.edit(id, {"scan": value}, actor=FAY)
    with engine.open_file(id, "scan", actor=ANN) as stream:
        assert stream.read() == b"ann,1"


def test_a_reader_can_still_upload_and_go_back_to_an_earlier_file(make_engine):
    engine = make_engine(desk)
    id, first = engine.start(desk, actor=ANN).id, File("first.txt", b"1")
    engine.fire(id, "attach", {"scan": first, "secret": SECRET}, actor=ANN)
    engine.edit(id, {"scan": File("second.txt", b"2")}, actor=ANN)
    assert engine.edit(id, {"scan": first.to_value()}, actor=ANN).fields["scan"] == first.to_value()
