"""Feeds a platform's own topics into the events topic."""
