"""The proof of the largest example, which takes too long for every run of the tests."""

from examples.procurement.workflows import purchase
from stagework.verify import verify


def test_the_two_approver_rule_is_proved():
    result = verify(purchase, time_limit="10m")
    assert (result.verdict, result.rules) == ("proved", ["two-approvers"])
