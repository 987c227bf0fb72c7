"""Examples: finding the shortest series of moves to a fault, giving it values, and playing it on a real engine."""
