"""The one way in which instances change: lock, load, step, write."""
