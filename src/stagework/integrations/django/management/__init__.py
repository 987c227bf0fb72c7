"""Where Django looks for our commands."""
