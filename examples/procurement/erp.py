"""A stand-in for the ERP. Like the real one it commits by itself, knows a repeat by its key, and limits its callers."""

import threading
from collections import deque
from datetime import UTC, datetime, timedelta
from decimal import Decimal

from sqlalchemy import select, update
from sqlalchemy.orm import Mapped, mapped_column

from examples.procurement.tables import Sessions, Table

CALLS_A_SECOND = 5
BLOCKED = {"shady"}


class SupplierBlocked(Exception):
    pass


class TooManyRequests(Exception):
    pass


class Order(Table):
    __tablename__ = "erp_orders"
    id: Mapped[int] = mapped_column(primary_key=True)
    key: Mapped[str] = mapped_column(unique=True)
    supplier: Mapped[str]
    total: Mapped[Decimal]
    is_void: Mapped[bool] = mapped_column(default=False)


class Erp:
    def __init__(self, now=lambda: datetime.now(UTC)):
        self._now = now
        self._calls = deque(maxlen=CALLS_A_SECOND)
        self._lock = threading.Lock()

    def create_order(self, key, supplier, total):
        self._admit()
        if supplier in BLOCKED:
            raise SupplierBlocked(supplier)
        with Sessions.begin() as session:
            order = session.scalar(select(Order).filter_by(key=key)) or Order(key=key, supplier=supplier, total=total)
            session.add(order)
        return f"PO-{order.id}"

    def void_order(self, key):
        self._admit()
        with Sessions.begin() as session:
            session.execute(update(Order).filter_by(key=key).values(is_void=True))

    def _admit(self):
        with self._lock:
            now = self._now()
            if len(self._calls) == CALLS_A_SECOND and now - self._calls[0] < timedelta(seconds=1):
                raise TooManyRequests
            self._calls.append(now)
