"""The classes that a workflow is declared with in Python."""
