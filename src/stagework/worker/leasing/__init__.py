"""Which jobs a worker takes, how many and in what order."""
