"""What each command does to an instance. The commands themselves are in `core/commands.py`."""
