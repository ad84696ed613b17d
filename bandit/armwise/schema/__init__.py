"""What users send and set: events, campaign settings, and their limits."""
