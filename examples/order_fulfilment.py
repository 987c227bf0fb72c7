"""Four automatic steps ship an order. When one fails, the order waits for support, who resumes or cancels it.

Try it: stagework run examples/order_fulfilment.py
"""

from dataclasses import dataclass

from stagework import Action, Context, Every, Field, Stage, Timeout, Workflow


@dataclass
class Order:
    reference: str
    total_cents: int
    # These three stand for the outside world: set one to False to make its step fail.
    card_valid: bool = True
    stock_available: bool = True
    address_valid: bool = True
    charges: int = 0
    charge_reference: str | None = None
    tracking_number: str | None = None
    supplier_chases: int = 0
    cancellation_reason: str | None = None


def charge_card(order: Order, ctx: Context) -> None:
    order.charges += 1  # dropped, with every other change, if the attempt fails
    if not order.card_valid:
        raise ValueError("The card was declined.")
    order.charge_reference = f"charge-{ctx.idempotency_key}"


def reserve_stock(order: Order) -> None:
    if not order.stock_available:
        raise LookupError("The item is out of stock.")


def pack(order: Order) -> None:
    if order.total_cents > 1_000_000:
        raise ValueError("An order of this value must be packed by hand.")


def ship(order: Order) -> None:
    if not order.address_valid:
        raise ValueError("The carrier does not know this address.")
    order.tracking_number = f"parcel-{order.reference}"


def chase_supplier(order: Order) -> None:
    order.supplier_chases += 1


cancel = Action("cancel", to="cancelled", roles="support", accept=["cancellation_reason"])

order_fulfilment = Workflow(
    "order-fulfilment",
    data=Order,
    fields=[Field(name, editable=["support"]) for name in ("card_valid", "stock_available", "address_valid")],
    stages=[
        Stage("charging_card", run=charge_card, on_success="reserving_stock", on_error="payment_failed"),
        Stage("reserving_stock", run=reserve_stock, on_success="packing", on_error="backordered"),
        Stage("packing", run=pack, on_success="shipping", on_error="packing_failed"),
        Stage("shipping", run=ship, on_success="shipped", on_error="shipping_failed"),
        Stage(
            "payment_failed",
            actions=[Action("retry_payment", to="charging_card", roles="support"), cancel],
            timers=[Timeout("abandon", after="3d", to="cancelled")],
        ),
        Stage(
            "backordered",
            actions=[Action("restocked", to="reserving_stock", roles="support"), cancel],
            timers=[Every("chase", interval="2d", run=chase_supplier)],
        ),
        Stage("packing_failed", actions=[cancel]),
        Stage("shipping_failed", actions=[Action("retry_shipping", to="shipping", roles="support"), cancel]),
        Stage("shipped"),
        Stage("cancelled"),
    ],
)
