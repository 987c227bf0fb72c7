"""Which actions a workflow asks about in `$acted` and `$approvals`."""

import re
from functools import lru_cache

_ANY_READ = re.compile(r"\$(acted|approvals)\b")
_READ = re.compile(r"""\$(?:acted|approvals)(?:\.(\w+)|\[\\?['"]([^'"\\]+))""")


def reads_decisions(document: str) -> bool:
    """Whether a stored document reads `$acted` or `$approvals` at all."""
    return _ANY_READ.search(document) is not None


@lru_cache(maxsize=256)
def actions_read(document: str) -> frozenset[str]:
    """The names of the actions that a stored document reads in `$acted` or `$approvals`."""
    return frozenset(dotted or quoted for dotted, quoted in _READ.findall(document))
