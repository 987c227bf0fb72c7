"""A worker whose slots are full takes a few more jobs, so that no slot is empty while its last result is committed."""

from types import SimpleNamespace

from stagework.worker.leasing.capacity import SLOT_BYTES, Capacity


def job(took=None):
    return SimpleNamespace(job=SimpleNamespace(place="w.a"), weight=1, size=100, trial=None, began=None, took=took)


def test_jobs_that_may_be_prefetched_have_room_for_their_bytes_too():
    capacity = Capacity(slots=100)
    capacity.learn([job(took=0.05)])
    for _ in range(100):
        capacity.reserve(job())
    assert (capacity.room("w.a"), capacity.free_bytes()) == (20, 20 * SLOT_BYTES)
    capacity.stop_prefetching()
    assert (capacity.room("w.a"), capacity.free_bytes()) == (0, 0)
