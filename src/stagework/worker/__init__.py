"""Workers: they lease jobs, run handlers, and commit the results in groups.

A job's way through a worker:

1. `due_times` learns that the job's lane has something due, and `capacity` says how many jobs there is room for.
2. `fetcher` leases the job, in the transaction that commits earlier results. It is now a `LeasedJob`.
3. `runners` gives it a slot: a thread, a task on the event loop (`task_runner`) or an executor (`executor_runner`).
4. Its `attempt` calls the handler, in a fresh copy of the context, while `lease_renewer` extends the lease.
5. `results` commits its result with others, if the job is still this worker's, and leases the jobs that follow.

`consumer` holds these parts together, and `loop` drives them for a `Worker`, as `due` does for `run_due`. Timers need
no lease, and `waking` fires them. The loop itself runs none of the application's code: a timer that leads to some
becomes a job, and a result that does is committed by `code_commits`.

One bad job costs only itself: `suspects` finds the job that kills workers, `pauses` leaves to other workers what this
process cannot run, `stuck` makes an incident of an instance that cannot be read or written, and `heartbeat` tells
`status` about them.
"""

from stagework.worker.garbage import collect_less_often
from stagework.worker.supervisor import supervise
from stagework.worker.worker import Worker

__all__ = ["Worker", "collect_less_often", "supervise"]
