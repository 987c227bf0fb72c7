"""What a search matches, and the index entries that lead to its candidates. Nothing here does I/O.

An index only narrows the candidates. Whether an instance matches is always decided on the instance itself.
"""
