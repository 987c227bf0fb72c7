"""Workers: they claim jobs, run handlers, renew leases and commit results in groups."""

from stagework.worker.supervisor import supervise
from stagework.worker.worker import Worker

__all__ = ["Worker", "supervise"]
