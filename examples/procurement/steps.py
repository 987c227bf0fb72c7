"""The automatic steps of the workflows, and what undoes each."""

from sqlalchemy import func, select

from examples.procurement.erp import Erp
from examples.procurement.tables import Approver, Entry, Sessions

erp = Erp()


def price(purchase):
    purchase.total = sum(line.quantity * line.price for line in purchase.lines)


def look_up_chain(purchase, ctx):
    chain = select(Approver.person).filter_by(tenant=ctx.tenant, cost_centre=purchase.cost_centre)
    with Sessions() as session:
        purchase.approvers = list(
            session.scalars(chain.where(Approver.above < purchase.total).order_by(Approver.above, Approver.person))
        )


def reserve(purchase, ctx):
    book(purchase, ctx, committed=purchase.total)


def release(purchase, ctx):
    if ctx.step_completed:
        book(purchase, ctx, committed=-purchase.total)


def order(purchase, ctx):
    purchase.order_number = erp.create_order(ctx.idempotency_key, purchase.supplier, purchase.total)


def void(purchase, ctx):
    """By the step's key, which also finds an order whose number never came back."""
    erp.void_order(ctx.step_key)


def pay(purchase, ctx):
    book(purchase, ctx, committed=-purchase.total, paid=purchase.total)


def refund(purchase, ctx):
    if ctx.step_completed:
        book(purchase, ctx, committed=purchase.total, paid=-purchase.total)


def add_up_commitments(night, ctx):
    night["committed"] = balance(ctx.tenant, "committed")


def book(purchase, ctx, **amounts):
    """The entries are committed with the step's result, and so exactly once."""
    where = {"tenant": ctx.tenant, "cost_centre": purchase.cost_centre}

    def write(session):
        session.add_all(Entry(**where, account=account, amount=amount) for account, amount in amounts.items())

    ctx.transact(write, session=Sessions)


def balance(tenant, account):
    total = select(func.coalesce(func.sum(Entry.amount), 0)).filter_by(tenant=tenant, account=account)
    with Sessions() as session:
        return session.scalar(total)
