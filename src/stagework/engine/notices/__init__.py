"""Telling people of their tasks, and of what happens to their instances.

`notifier` is a subscription to the feed. For each batch, `news` and `newcomers` work out who has something to hear,
`composing` words it, and one of the `channels` sends it.
"""
