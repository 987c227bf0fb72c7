"""Committing the results of jobs."""
