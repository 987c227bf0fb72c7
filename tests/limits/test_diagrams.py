"""What a diagram says of limits."""

from stagework import Action, Effect, Every, F, Field, Limit, Stage, Workflow
from stagework.diagrams.picture import picture_of


def work(data): ...


def test_each_handler_shows_its_limits():
    erp, mail = Limit("erp", rate="5/s", concurrency=2, per=F.supplier), Limit("mail", rate="1/m")
    flow = Workflow(
        "purchase",
        fields=[Field("supplier", type=str)],
        actions=[Action("cancel", to="done", effects=[Effect("tell", run=work, compensate=work, limit=mail)])],
        stages=[
            Stage("ordering", run=work, limit=erp, concurrency=3, on_success="waiting"),
            Stage(
                "waiting",
                timers=[Every("chase", interval="1d", run=work, limit=mail)],
                actions=[Action("close", to="done")],
            ),
            Stage("done"),
        ],
    )
    notes = {box.stage: {note.text for note in box.notes} for box in picture_of(flow.graph, "down").boxes}
    assert notes["ordering"] == {"at most 5/s and 2 at a time for each supplier (erp)", "at most 3 at a time"}
    assert "Chase: at most 1/m (mail)" in notes["waiting"]
    assert notes[None] == {"Tell: at most 1/m (mail)", "Tell: undone by a rollback"}
