"""Entering and leaving stages: starting, actions, messages, children, errors and rollbacks."""
