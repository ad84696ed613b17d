"""Loading a partition again: from Redis, from a checkpoint, from an earlier format, or past a gap."""
