"""Hooks that make an ORM obey guards. Each module imports its own library, and nothing else imports it."""
