"""The pages that `armwise serve` shows to operators, and the forms with which they steer."""
