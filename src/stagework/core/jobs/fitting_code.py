"""Which code may run an instance's handlers, once a migration's `data` function has changed what its values mean.

Code is known by the number of its version of the workflow, counted in the order in which versions were first stored.
The rule is kept as text, since it is also part of the lanes' names: "" is any code, "2" is version 2 and all later
ones, and "1-3", after a rollback, is version 1 and those later than 3.
"""


def after_rewriting(target: int, rolled_back_from: int | None) -> str:
    """The rule for values that now mean what the `target` version takes them to."""
    return f"{target}-{rolled_back_from}" if rolled_back_from else str(target)


def fits(rule: str, number: int) -> bool:
    if not rule:
        return True
    target, _, last_unfit = rule.partition("-")
    return number == int(target) or number > int(last_unfit or target)


def number_of(version: str, stored: list[str]) -> int:
    """A version that is not stored yet will be the next."""
    return (stored.index(version) if version in stored else len(stored)) + 1
