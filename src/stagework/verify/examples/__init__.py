"""Examples: finding the shortest series of arcs to a fault, giving it values, and playing it on a real engine."""
