"""Adding a comment to an instance's history."""

from typing import Any

from stagework.core import commands, reasons
from stagework.core.instance.actor import Actor
from stagework.core.instance.checks import checked
from stagework.core.operations.comments import MAX_COMMENT
from stagework.engine.calls.changing import Change
from stagework.engine.match import Match
from stagework.engine.runtime import Runtime
from stagework.engine.views import Data, Instance


async def comment(
    runtime: Runtime,
    instance: Instance[Data] | Match | str,
    text: str,
    *,
    actor: Actor | None = None,
    idempotency_key: str | None = None,
    connection: Any = None,
) -> Instance[Data]:
    """Add a comment to the history, as the `reason` of an event. It changes nothing else."""
    if not isinstance(text, str) or not text.strip() or len(text) > MAX_COMMENT:
        raise reasons.COMMENT_UNFIT(limit=MAX_COMMENT)
    change = Change(commands.Comment(checked("text", None, text, "invalid-input")), actor, None, idempotency_key)
    target = instance.id if isinstance(instance, Instance) else instance  # an old snapshot is no conflict
    return await change.apply(runtime, target, connection)
