"""The public calls. Each locks, loads, lets the core decide, and writes."""
