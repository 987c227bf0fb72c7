"""Following what happens: the feed, waiting for an instance, and subscriptions."""

import json
from collections.abc import Iterator
from typing import Annotated

from stagework.cli.options import Option, WorkflowName, Yes, usage
from stagework.cli.session import Session
from stagework.cli.who import Who
from stagework.core.instance.actor import Actor
from stagework.engine.calls.waiting import wait_for_events
from stagework.engine.views import FeedEvent
from stagework.engines import Engine, blocking

PAGE = 500


@usage("[FILE]")
def feed(
    session: Session,
    who: Who,
    after: Annotated[str | None, Option(metavar="CURSOR", help="Go on after this event, or from `now`.")] = None,
    limit: Annotated[int | None, Option("--limit", "-n", min=1, metavar="N", help="Stop after so many.")] = None,
    follow: Annotated[bool, Option("--follow", help="Wait for more, until Ctrl-C. --json then gives lines.")] = False,
) -> None:
    """Each line ends with its event's cursor. For example: stagework feed --after now --follow"""
    terminal, actor = session.terminal, who.actor(session)
    session.engine.feed(after, limit=0, actor=actor)  # so that an error comes before any output
    events = _events(session.engine, actor, after, limit, follow=follow)
    if terminal.as_json and not follow:
        return terminal.results(event.to_dict() for event in events)
    for event in events:
        if terminal.as_json:
            terminal.stdout.write(json.dumps(event.to_dict()) + "\n")
        time = f"{event.at.astimezone():%Y-%m-%d %H:%M:%S}"
        terminal.say((time, "dim"), f"  {event.workflow} {event.instance}  {event}  ", (event.cursor, "dim"))
        terminal.stdout.flush()
    return None


def _events(
    engine: Engine, actor: Actor | None, cursor: str | None, room: int | None, *, follow: bool
) -> Iterator[FeedEvent]:
    while room != 0:
        page = engine.feed(cursor, limit=min(room or PAGE, PAGE), actor=actor)
        yield from page
        cursor, room = page.next, room and room - len(page)
        if not page.more:
            if not follow:
                return
            blocking(wait_for_events)(engine, cursor, 60)


@usage("[FILE] INSTANCE [STAGE]")
def wait(
    session: Session,
    workflow: WorkflowName = None,
    timeout: Annotated[str, Option(metavar="DURATION", help="After this long, exit with 1.")] = "30s",
) -> None:
    """Without STAGE, until it waits for a person or time, has an incident or has ended. A worker must be running."""
    word, *stage = session.arguments
    instance = session.engine.wait(session.instance(word, workflow), *stage, timeout=timeout)
    state = "has an incident" if instance.incident else f"is {instance.status}"
    session.terminal.result(instance.to_dict(), f"{instance.workflow} {instance.id} {state} in {instance.stage!r}.")


@usage("[FILE] NAME")
def retry_subscription(
    session: Session, skip: Annotated[bool, Option("--skip", help="Never give it the event that it failed on.")] = False
) -> None:
    """`stagework status` shows those that fail."""
    [name] = session.arguments
    session.engine.retry_subscription(name, skip=skip)
    session.terminal.result({"subscription": name, "skipped": skip}, f"Subscription {name!r} is due now.")


@usage("[FILE] NAME")
def drop_subscription(session: Session, yes: Yes = False) -> None:
    """Until then, `prune` keeps the instances whose events it has not had."""
    [name] = session.arguments
    session.terminal.confirm(f"forget subscription {name!r}, which will never get the events that it has missed", yes)
    session.engine.drop_subscription(name)
    session.terminal.result({"dropped": name}, f"Dropped subscription {name!r}.")
