"""One worker's dealings with the queue. `run_due` and `Worker` share them, and differ only in where handlers run.

A job's way: the `agenda` says that its lane is due, and `capacity` that there is room. `Shift.exchange` leases it as a
`claim`, whose handler runs outside any transaction while the `keeper` renews the lease. A later exchange commits the
result, behind the fence, and claims what follows. `waking` lets time pass for instances whose timers are due.
"""
