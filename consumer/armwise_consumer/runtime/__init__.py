"""The consumer's main loop, and its hold on each partition."""
