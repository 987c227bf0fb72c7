"""The calls that look after an installation, and not after one instance."""
