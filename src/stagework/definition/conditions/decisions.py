"""Which actions a workflow asks about in `$acted` and `$approvals`."""

import re
from functools import lru_cache

_READ = re.compile(r"""\$(?:acted|approvals)(?:\.(\w+)|\[\\?['"]([^'"\\]+))""")


@lru_cache(maxsize=256)
def actions_read(document: str) -> frozenset[str]:
    """By name, in a stored form."""
    return frozenset(dotted or quoted for dotted, quoted in _READ.findall(document))
