from examples.order_fulfilment import Order, order_fulfilment
from stagework import Actor, NotAvailable
from tests.engine.kit import refused, wait

SAM = Actor("sam", ["support"])
FAULTS = {"card_valid": "retry_payment", "stock_available": "restocked", "address_valid": "retry_shipping"}


def stuck_orders(engine):
    started = engine.start_many(order_fulfilment, [Order("A1", 500, **{flag: False}) for flag in FAULTS])
    assert {one.stage for one in started} == {"charging_card"}
    engine.run_due()
    return [engine.get(one) for one in started]


def test_a_failed_step_keeps_none_of_its_changes_and_is_resumed_without_a_second_charge(make_engine):
    engine = make_engine(order_fulfilment)
    smooth = engine.start(order_fulfilment, Order("A0", 500))
    stuck = stuck_orders(engine)
    assert [(o.stage, o.data.charges, bool(o.data.charge_reference), o.data.tracking_number) for o in stuck] == [
        ("payment_failed", 0, False, None),
        ("backordered", 1, True, None),
        ("shipping_failed", 1, True, None),
    ]
    for one, (flag, action) in zip(stuck, FAULTS.items(), strict=True):
        engine.fire(engine.edit(one, {flag: True}, actor=SAM), action, actor=SAM)
    engine.run_due()
    for one in map(engine.get, [smooth, *stuck]):
        assert (one.stage, one.data.charges) == ("shipped", 1)
        assert one.data.charge_reference and one.data.tracking_number
    with refused(engine, smooth, NotAvailable):
        engine.fire(smooth.id, "cancel")


def test_a_stuck_order_can_be_cancelled(make_engine):
    engine = make_engine(order_fulfilment)
    precious = engine.start(order_fulfilment, Order("A0", 2_000_000))
    outcomes = engine.fire_many(
        [*stuck_orders(engine), precious.id], "cancel", {"cancellation_reason": "Too slow"}, actor=SAM
    )
    assert [(o.instance.stage, o.instance.data.cancellation_reason) for o in outcomes] == [
        ("cancelled", "Too slow")
    ] * 4


def test_an_unpaid_order_is_abandoned_and_a_supplier_is_chased(make_engine):
    engine = make_engine(order_fulfilment)
    unpaid, backordered, _ = stuck_orders(engine)
    for chases in 1, 2:
        wait(engine, "3d")
        assert (engine.get(backordered).stage, engine.get(backordered).data.supplier_chases) == ("backordered", chases)
    assert engine.get(unpaid).stage == "cancelled"
