"""What a call with `actor=` shows: only the instances that the actor sees, and without what is for operators.

The rule is in `core/reading/visibility.py`, and what is withheld in `core/reading/redaction.py`. This package does the
reading that they need. Whatever shows instances to people, such as HTTP and the console, passes `actor=` and has no
rule of its own. Other tenants' instances never get here, since the call's transactions do not find them.
"""
