"""Reading as a viewer: only the instances that they see, and without what is for operators.

The rule is in `core/visibility.py`, and what is withheld in `core/redaction.py`. This package does the reading that
they need. Whatever shows instances to people, such as HTTP and the console, reads through it and
has no rule of its own.
"""
