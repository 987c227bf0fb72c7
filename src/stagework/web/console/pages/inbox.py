"""What waits for the reader, soonest deadline first."""

from starlette.responses import Response

from stagework.engine.views import Task
from stagework.web.console.case import Case
from stagework.web.console.page_request import PAGE_SIZE, PageRequest

BANDS = {"overdue": "Overdue", "soon": "Due within a day", "later": "Due later", "undated": "No deadline"}


def show(page: PageRequest) -> Response:
    wanted = (page.asked("find") or "").strip()
    tasks = page.access.inbox(text=wanted, limit=PAGE_SIZE, after=page.asked("after"))
    bands: dict[str, list[tuple[Task, Case, bool]]] = {}
    for task in tasks:
        case = Case(page, task.instance)
        actions = (case.stage.activities[task.activity] if task.activity else case.stage).actions
        is_vote = any(action.quorum for action in actions.values())
        bands.setdefault(page.times.urgency(task.due_at) if task.due_at else "undated", []).append(
            (task, case, is_vote)
        )
    return page.render(
        "inbox.html", tasks=tasks, bands=bands, names=BANDS, find=wanted, done=Case.if_visible(page, page.asked("done"))
    )
