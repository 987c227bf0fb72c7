"""A job that a worker holds, and one attempt at its handler."""
