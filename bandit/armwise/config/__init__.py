"""Where the servers are, and the checks on values that people type."""
