"""The handlers that expenses.yaml names. Without a data class, a handler gets the fields as a dict of JSON values."""

from decimal import Decimal

from stagework import Context

LIMIT = Decimal(100)


def check_policy(claim: dict) -> dict:
    return {"needs_review": Decimal(claim["amount"]) > LIMIT}


def pay(claim: dict, ctx: Context) -> dict:
    # The key is the same at every attempt, so a bank that is given it pays once.
    return {"payment": f"transfer-{ctx.idempotency_key}"}
