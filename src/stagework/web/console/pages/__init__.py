"""The endpoints, a file for each part of the console."""
