"""Finding instances by a condition or by words, in any order, and keeping the indexes that make it quick.

A commit marks an instance whose fields it changes, and `indexing.py` later brings the indexes up to date. A search
reads the instances that its indexes do not yet hold, so its results never depend on how far that has got.
"""
