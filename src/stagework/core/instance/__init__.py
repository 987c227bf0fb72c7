"""An instance, its family and its history, and the turn in which a rule changes it."""
