"""The GROQ query language: `parse` makes a tree of `nodes`, `compile` makes a function of it, `evaluate` does both."""

from stagework.groq import nodes
from stagework.groq.compiler import compile
from stagework.groq.errors import GroqSyntaxError
from stagework.groq.parser import parse
from stagework.groq.query import evaluate

__all__ = ["GroqSyntaxError", "compile", "evaluate", "nodes", "parse"]
