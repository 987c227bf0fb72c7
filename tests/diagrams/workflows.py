"""Workflows to draw."""

from random import Random

from stagework.definition import (
    Action,
    Activity,
    Calendar,
    Effect,
    Every,
    Field,
    Retry,
    Route,
    Stage,
    Timeout,
    Transition,
    Workflow,
)


def work(data):
    pass


def claims():
    """One of everything that a diagram shows."""
    return Workflow(
        "claims",
        fields=[Field("amount", type="number"), Field("hearing", type="datetime")],
        actions=[
            Action("withdraw", to="withdrawn"),
            Action("comment", effects=[Effect("notify", run=work, retry=Retry(5))]),
        ],
        stages=[
            Stage(
                "triage",
                run=work,
                retry=Retry(3),
                on_success=[Route("assess", when="$fields.amount >= 500"), Route("paid")],
                on_error="assess",
            ),
            Stage(
                "assess",
                description="An assessor looks at the evidence.",
                roles=["assessor"],
                actions=[
                    Action("approve", to="paid", quorum=2),
                    Action("settle", to="paid"),
                    Action("ask-again", to="assess"),
                    Action("dispute", to="cooling-off"),
                ],
                timers=[
                    Every("nudge", interval="2d", max_fires=3, run=work),
                    Timeout("escalate", after=Calendar("Europe/Berlin").days(3), to="tribunal"),
                ],
            ),
            Stage("cooling-off", timers=[Timeout("summon", field="hearing", after="-2d", to="tribunal")]),
            Stage(
                "tribunal",
                activities=[Activity("hear-both-sides", actions=[Action("rule", status="done", roles=["judge"])])],
                transitions=[Transition("assess")],
            ),
            Stage("paid"),
            Stage("withdrawn"),
        ],
    )


def tangle(count, seed=0, *, reach=6, titles=()):
    """Stages in a row, with further edges of every kind to others up to `reach` away."""
    random = Random(seed)

    def near(number):
        return f"step-{min(count - 1, max(0, number + random.randint(-reach // 2, reach)))}"

    stages = []
    for number in range(count - 1):
        name, onward = f"step-{number}", f"step-{number + 1}"
        title = {"title": random.choice(titles)} if titles else {}
        if random.random() < 0.4:
            routes = [Route(near(number), when="$fields.amount > 100")] * random.randint(0, 1) + [Route(onward)]
            error = random.choice([None, "failed", near(number)]) if number else "failed"
            stages.append(Stage(name, run=work, on_success=routes, on_error=error, **title))
        else:
            actions = [Action("go-on", to=onward, **title), Action("divert", to=near(number))][: random.randint(1, 2)]
            timers = [Timeout("expire", after="3d", to=near(number) if number else "failed")]
            stages.append(Stage(name, actions=actions, timers=timers[: not number or random.randint(0, 1)], **title))
    ends = [Stage(f"step-{count - 1}"), Stage("failed")]
    return Workflow("tangle", fields=[Field("amount", type="number")], stages=stages + ends)


def titled(titles):
    """Each text as the title of a stage, of an action that leaves it, and of one that stays."""
    stages = [
        Stage(
            f"s{number}",
            title=title,
            description=title,
            actions=[Action("leave", title=title, to=f"s{number + 1}"), Action("stay", title=title)],
        )
        for number, title in enumerate(titles)
    ]
    return Workflow("titled", title=titles[0], stages=[*stages, Stage(f"s{len(titles)}")])


# Each means something to Mermaid, Graphviz, Markdown or HTML, or is hard to measure.
AWKWARD = [
    'Say "hello" & <b>leave</b>',
    "</text><script>alert(1)</script>",
    "a --> b | c ]) }} ; end",
    r"C:\new\Node \G \l\\",
    "`**bold**` _x_ ~~y~~ [z](w)",
    "#quot; &amp; &#60; #35;",
    "%% note %%{init: {}}%%",
    "$$x^2$$ fa:fa-user fab:fa-x",
    "direction LR",
    "style a fill:#f00;",
    "1. first",
    "- dash",
    "www.example.com a@example.com",
    "ﬂ°°60¶ß ﬂ°amp¶ß",
    "部門長による経費精算の最終承認を待っています",
    "Проверка ЖЮРИ 🎉",
    "WWW MMM mmm rrr ttt fff ccc",
    "Kraftfahrzeughaftpflichtversicherungsunterlagen",
]
