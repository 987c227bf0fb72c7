from stagework.engine.display.times import span


def test_lengths_of_time_are_rounded_to_a_unit_that_says_enough():
    seconds = [0.2, 1, 60, 119 * 60, 47 * 3_600, 49 * 3_600, 3 * 365 * 86_400]
    expected = ["under a second", "1 second", "1 minute", "119 minutes", "47 hours", "2 days", "3 years"]
    assert [span(one) for one in seconds] == expected
