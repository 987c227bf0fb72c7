"""Sets of values that linear comparisons describe. Nothing here knows of workflows.

A search takes many thousands of unions and projections of such sets, so they are kept as decision diagrams, in which
those are cheap and the result stays small. Z3 decides whether comparisons between variables can hold together, and
finds the values for an example.
"""
