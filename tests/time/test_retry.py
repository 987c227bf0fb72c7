import json
from datetime import timedelta

import pytest

from stagework.definition.retry import Retry, type_names
from stagework.values.durations import DAY, HOUR, SECOND


def read(document):
    problems = []
    retry = Retry.from_document(document, "retry", problems)
    assert problems == []
    return retry


def stored(retry):
    return read(json.loads(json.dumps(retry.to_document())))


def test_waits_grow_with_a_little_jitter_up_to_the_cap():
    retry = stored(Retry(100, delay="10s", backoff=3, max_delay="95s"))
    for failures, least, most in (1, 10, 11), (2, 30, 33), (3, 90, 95), (4, 95, 95), (10**6, 95, 95):
        assert all(least * SECOND <= retry.wait(failures, salt) <= most * SECOND for salt in range(200))
    assert len({retry.wait(1, salt) for salt in range(200)}) > 190
    assert retry.wait(1, 7) == stored(retry).wait(1, 7)


def test_the_default_cap_lets_a_long_delay_back_off():
    assert DAY <= stored(Retry(3, delay="1d")).wait(1, 0) <= 1.1 * DAY
    assert 4 * HOUR <= stored(Retry(4, delay="1h", backoff="exponential")).wait(3, 0) <= 4.4 * HOUR
    assert HOUR <= stored(Retry(4, delay="1h", backoff="fixed")).wait(3, 0) <= 1.1 * HOUR
    assert stored(Retry(4, delay="30m", max_delay="1h")).wait(3, 0) == HOUR
    assert stored(Retry(30)).wait(29, 0) == HOUR


def test_no_delay_means_at_once():
    assert stored(Retry(3, delay="0s")).wait(5000, 1) == 0


def test_on_covers_subclasses_after_storage():
    retry = stored(Retry(3, on=(ConnectionError, "requests.Timeout")))
    assert retry.covers(type_names(ConnectionResetError()))
    assert retry.covers(type_names(type("Timeout", (Exception,), {})()))
    assert not retry.covers(type_names(OSError()))
    assert stored(Retry(3)).covers(type_names(OSError()))


def test_spellings_of_one_policy_give_one_document():
    document = {"attempts": 3, "delay": "1m30s", "on": ["KeyError"], "timeLimit": "1h"}
    assert Retry(3, delay=timedelta(seconds=90), backoff=2.0, on=KeyError, time_limit="PT1H").to_document() == document
    assert read({"attempts": 3, "delay": "90s", "on": "KeyError", "time_limit": "60m"}).to_document() == document
    assert (read(document).limit, read(document).expiry) == (HOUR, None)
    assert (read(3), read(None)) == (Retry(3), Retry())


def test_sanitys_spelling_has_no_cap_and_survives_storage():
    retry = stored(
        read({"attempts": 4, "backoff": {"kind": "exponential", "delayMs": 3600_000}, "expiryMs": 86400_000})
    )
    assert 4 * HOUR <= retry.wait(3, 0) <= 4.4 * HOUR
    assert retry.expiry == DAY
    fixed = read({"attempts": 4, "backoff": {"kind": "fixed", "delayMs": 1000}, "kind": "engine"})
    assert SECOND <= fixed.wait(3, 0) <= 1.1 * SECOND


@pytest.mark.parametrize(
    ("document", "keys"),
    [
        (
            Retry(0, delay="soon", backoff=0.5, max_delay=5, on=[KeyError()], time_limit="0s").to_document(),
            ["attempts", "delay", "backoff", "maxDelay", "on", "timeLimit"],
        ),
        (Retry(True, backoff=float("nan"), on=int).to_document(), ["attempts", "backoff", "on"]),
        ("three", ["attempts"]),
        ({"atempts": 3}, ["atempts"]),
        ({"delay": "1m", "maxDelay": "1s"}, ["maxDelay"]),
        ({"kind": "queue", "expiryMs": 0}, ["kind", "expiryMs"]),
        ({"backoff": {"kind": "linear", "delayMs": -1}}, ["backoff.kind", "backoff.delayMs"]),
        ({"attempts": 3, "backoff": {"kind": "exponential", "delayMs": 1000}, "expiryMs": 3000}, ["expiryMs"]),
    ],
)
def test_every_fault_is_reported_at_its_path(document, keys):
    problems = []
    Retry.from_document(document, "retry", problems)
    assert [problem.path for problem in problems] == [f"retry.{key}" for key in keys]
