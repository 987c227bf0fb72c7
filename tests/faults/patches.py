"""The parts of the run that reach inside the library. Everything else in the run uses its public API."""

import re
from dataclasses import astuple
from unittest import mock

from stagework.store import queries
from stagework.store.database import Watch
from stagework.store.dialects import Query
from stagework.worker import inline


def drop_notifications(engine, deaf):
    """Make this engine's workers miss every hint of a commit, while `deaf` is set."""
    database = engine._runtime.database
    watch = database.watch
    database.watch = lambda wake, **how: _Deafened(watch(lambda: deaf.value or wake(), **how), deaf)


class _Deafened(Watch):
    def __init__(self, watch, deaf):
        self._watch, self._deaf = watch, deaf

    def changed(self):
        return self._watch.changed() and not self._deaf.value

    def pause(self, **how):
        return self._watch.pause(**how)

    def close(self):
        self._watch.close()


def shorten_inline_leases(seconds):
    mock.patch.object(inline, "LEASE", int(seconds * 1e6)).start()


def remove_the_fence():
    """Let a result count whoever holds its job."""
    anyones = {"worker = :worker": "true", "worker is :worker": "j.id notnull", "worker is not :worker": "j.id isnull"}
    for name in "_END", "_LOCK_AND_END", "_LOCK_FREE_AND_END", "_UNEXPECTED", "_END_UNREPORTED":
        texts = astuple(getattr(queries.jobs, name))
        assert ":worker" in "".join(texts)
        texts = [re.sub("|".join(anyones), lambda found: anyones[found[0]], text) for text in texts]
        mock.patch.object(queries.jobs, name, Query(*texts)).start()
