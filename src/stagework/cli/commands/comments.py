"""Commenting on an instance."""

from functools import partial
from typing import Annotated

from stagework.cli.failures import ExitCode, UsageError
from stagework.cli.options import IdempotencyKey, WorkflowName, words
from stagework.cli.session import Session
from stagework.cli.targets import Change, change_one
from stagework.cli.who import Who

_COMMENT = "[FILE] INSTANCE TEXT"


def comment(
    session: Session,
    who: Who,
    arguments: Annotated[list[str] | None, words(_COMMENT)] = None,
    workflow: WorkflowName = None,
    idempotency_key: IdempotencyKey = None,
) -> ExitCode:
    """It changes nothing else. For example: stagework comment ada "Second interview on Monday" --as mia"""
    if arguments is None or len(arguments) < 2:
        raise UsageError(f"Name an instance, and give the text. Expected {_COMMENT}")
    *others, text = arguments  # the text is never taken for FILE, even if it ends in .py
    instance = session.instance(session.read(others, _COMMENT.removesuffix(" TEXT"))[0], workflow)
    add = partial(session.engine.comment, text=text, actor=who.actor(session), idempotency_key=idempotency_key)
    return change_one(session, instance, Change("comment on", lambda _: add, may_move=False), {})
