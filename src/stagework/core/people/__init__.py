"""What is known about people.

`directory` says who exists, `decisions` what has been decided so far, and a `roster` whom one action is waiting for.
Conditions read all three, and `tasks` has the rules that follow from them.

A **principal** is a person whom an action names, and whose right is being used. They act themselves, or hand the task
over, and whoever has it may have a **stand-in**. A quorum counts principals, and no person takes part in two votes.
"""
