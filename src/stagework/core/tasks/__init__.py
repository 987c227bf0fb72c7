"""People's work. A task is a stage's own actions, or an active activity's actions for callers.

`permissions` says whether an action may be performed, with `rights` for who the actor is. `votes` keeps a quorum's
votes true, `inboxes` says where a task shows, `handover` passes it on, and `coverage` notices that nobody can do it.
"""
