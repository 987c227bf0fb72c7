"""What a reader is told of an instance: whether they see it, which parts, and what they could do."""
