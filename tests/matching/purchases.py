from stagework import Action, Actor, Field, Param, Retry, Stage, Var, Workflow

SUPPLIER = Actor("acme", ["supplier"])


def order(data):
    data["number"] = data["wanted"]


def purchases(unique=True):
    note = Action(
        "note",
        roles="supplier",
        params=[Param("text", type=str, required=True)],
        ops=[{"type": "field.append", "target": {"field": "notes"}, "value": Var.params.text}],
    )
    return Workflow(
        "purchase",
        fields=[
            Field("number", type=str, unique=unique, input=True, editable=True),
            Field("wanted", type=str, input=True),
            Field("notes", type=list[str]),
        ],
        stages=[
            Stage(
                "draft",
                actions=[
                    Action("order", to="ordering"),
                    Action("number", to="delivery", accept="number", undoable=True),
                ],
            ),
            Stage("ordering", run=order, on_success="delivery", retry=Retry(attempts=1)),
            Stage("delivery", actions=[note, Action("delivered", to="done", roles="supplier")]),
            Stage("done"),
        ],
    )


purchase = purchases()
