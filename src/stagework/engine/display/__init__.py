"""Values and times in words, for the console and for notices."""
