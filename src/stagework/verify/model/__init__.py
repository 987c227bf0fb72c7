"""A workflow as a finite graph of situations, whose arcs come from running the core's own step on symbols.

A `Situation` is a family of instances in which each number, text and time is a variable, and people are numbered in the
order in which they occur. An `Arc` is one way through one step: the values for which it is taken, the situation that it
leads to, and the new values. No rule of the engine is written again here. This package only offers the step every
command, input and answer, and takes from its result what cannot matter.
"""
