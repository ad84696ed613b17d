"""Counting and choosing for many campaigns at once, with no log or store. `compare` and `evaluate` both run on it."""
