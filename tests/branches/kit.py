from stagework import Action, Field, Stage, Workflow


def review(name, *fields, **clear):
    """A workflow that someone clears or refuses. `clear` is given to that action."""
    actions = [Action("clear", to="cleared", **clear), Action("refuse", to="refused")]
    return Workflow(name, fields=fields, stages=[Stage("open", actions=actions), Stage("cleared"), Stage("refused")])


def parent(*branches, fields=(), ends=(), name="parent", **stage):
    """A workflow that starts in a stage with these branches. `ends` are its further terminal stages."""
    stage.setdefault("on_success", "done")
    stages = [Stage("parts", branches=branches, **stage), Stage("done"), *map(Stage, ends)]
    return Workflow(name, fields=fields, stages=stages)


def children(engine, instance, **filters):
    return sorted(engine.list(parent=instance, limit=1000, **filters), key=lambda child: child.id)


def statuses(engine, instance):
    return [child.status for child in children(engine, instance)]


LEGAL, SECURITY, TAX = review("legal"), review("security"), review("tax")
SCORED = review("scored", Field("item", type=int), Field("score", type=int), accept="score")
