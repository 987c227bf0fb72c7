"""The fault run: workers and callers under load, while things are broken around them, and then an audit."""
