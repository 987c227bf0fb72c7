"""An editorial review. While the editors read an article, the application cannot change its text."""

from stagework import (
    Action,
    Activity,
    Actor,
    Engine,
    F,
    Field,
    Guard,
    GuardDenied,
    Requirement,
    Stage,
    Transition,
    Var,
    Workflow,
)

ARTICLES = {"42": {"title": "Tides", "words": 900, "sensitive": True}}  # stands for the application's own table

editorial = Workflow(
    "editorial",
    fields=[Field("article", type="subject", types=["article"], required=True)],
    stages=[
        Stage(
            "draft",
            activities=[
                Activity(
                    "write",
                    requirements=[Requirement("long-enough", query=F.article.words >= 500)],
                    actions=[Action("submit", by=Var.starter, status="done")],
                )
            ],
            transitions=[Transition("review")],
        ),
        Stage(
            "review",
            fields=[Field("rework", type=bool), Field("why", type=str)],  # fresh at every visit
            guards=[Guard("freeze", id_refs=F.article, predicate="delta::changedOnly(title)")],
            activities=[
                Activity(
                    "edit",
                    actions=[
                        Action("approve", roles=["editor"], exclude=Var.starter, status="done"),
                        Action("send-back", roles=["editor"], accept=["why"], set={"rework": True}, status="done"),
                    ],
                ),
                Activity(
                    "legal", filter=F.article.sensitive, actions=[Action("clear", roles=["counsel"], status="done")]
                ),
            ],
            transitions=[Transition("draft", when=F.rework), Transition("published")],
        ),
        Stage("published"),
    ],
)


def save(engine: Engine, id: str, **changes: object) -> None:
    """How the application writes an article. With SQLAlchemy or Django, `enforce_guards` makes the check."""
    engine.check_write("article", id, before=ARTICLES[id], after=ARTICLES[id] | changes)
    ARTICLES[id] |= changes
    engine.document_changed("article", id)


def main(url: str = "sqlite:///editorial.db") -> None:
    with Engine(url, [editorial], documents={"article": ARTICLES.get}) as engine:
        review = engine.start(editorial, {"article": "42"}, actor=Actor("wren"))
        engine.fire(review.id, "submit", actor=Actor("wren"))
        save(engine, "42", title="Spring tides")
        try:
            save(engine, "42", words=1200)
        except GuardDenied as denial:
            print(denial.message)
        engine.fire(review.id, "approve", actor=Actor("eda", roles=["editor"]))
        review = engine.fire(review.id, "clear", actor=Actor("lex", roles=["counsel"]))
        print(f"{ARTICLES['42']['title']} is {review.stage}.")


if __name__ == "__main__":
    main()
