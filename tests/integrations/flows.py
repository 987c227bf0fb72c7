from stagework import Action, F, Field, Guard, Stage, Workflow

SMALL_CHANGE = "delta::changedOnly(total) && document.after.total - document.before.total <= 5"

audit = Workflow(
    "audit",
    fields=[Field("order", type="subject", types=["order"]), Field("note", type="doc.ref", types=["note"])],
    stages=[
        Stage(
            "frozen",
            guards=[
                Guard("freeze", id_refs=[F.order, F.note], predicate=f"identity() == 'auditor' || {SMALL_CHANGE}"),
                Guard("no-new-notes", types="note", id_patterns="*", actions="create"),
            ],
            actions=[Action("lift", to="done")],
        ),
        Stage("done"),
    ],
)
