"""Fits each campaign's model to its counts, and publishes it for clients."""
