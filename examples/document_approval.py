"""Two different admins must sign a document, and its author cannot. They are nudged every two days, for a fortnight.

Try it: stagework run examples/document_approval.py
"""

from dataclasses import dataclass

from stagework import Action, Context, Every, F, Refused, Route, Stage, Timeout, Var, Workflow


@dataclass
class Document:
    title: str
    body: str
    first_approver: str | None = None
    second_approver: str | None = None
    rejection_reason: str | None = None
    nudges: int = 0


def validate(document: Document) -> None:
    if len(document.body.strip()) < 10:
        raise ValueError("The body needs at least 10 characters.")


def sign(document: Document, ctx: Context) -> None:
    """An action's code runs inside the transaction, so it can still refuse the call."""
    signer = ctx.actor.id
    if document.first_approver is None:
        document.first_approver = signer
    elif document.first_approver == signer:
        raise Refused(f"{signer} has already approved. The second approval must be someone else's.")
    else:
        document.second_approver = signer


def nudge(document: Document) -> None:
    document.nudges += 1


document_approval = Workflow(
    "document-approval",
    data=Document,
    stages=[
        Stage("validating", run=validate, on_success="in_review", on_error="validation_failed"),
        Stage(
            "in_review",
            roles=["admin"],
            actions=[
                # Routes see the document as it was before `sign`. `quorum=2` is the short way, if names need no fields.
                Action(
                    "approve",
                    run=sign,
                    to=[Route("in_review", when=F.first_approver.is_null()), Route("approved")],
                    exclude=Var.starter,
                ),
                Action("reject", to="rejected", accept=["rejection_reason"]),
            ],
            timers=[Every("nudge", interval="2d", run=nudge), Timeout("expire", after="14d", to="expired")],
        ),
        Stage("approved"),
        Stage("rejected"),
        Stage("expired"),
        Stage("validation_failed"),
    ],
)
