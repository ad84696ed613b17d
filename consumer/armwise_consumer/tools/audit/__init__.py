"""Checks Redis against a recount of the log."""
