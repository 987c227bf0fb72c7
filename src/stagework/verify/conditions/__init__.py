"""Evaluating a condition for all values at once.

A condition keeps its tree and its evaluator. Only its operators are swapped for ones that also take symbols.
"""
