"""How counting is going, and what is wrong with it."""
