"""A workflow's figures for a period, and its event logs. Nothing here does I/O.

All is worked out from the history when it is asked for. So a report costs the running of workflows nothing, covers
whatever any release stored, and forgets an instance that is erased.
"""

from stagework.reports.results import Band, Deadline, Durations, Interval, Report, StageReport

__all__ = ["Band", "Deadline", "Durations", "Interval", "Report", "StageReport"]
