"""Reports and event logs: the calls, and the reading that they need. `stagework.reports` has their rules."""

from stagework.engine.calls.reporting.reports import report, report_instances

__all__ = ["report", "report_instances"]
