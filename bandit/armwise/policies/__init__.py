"""From beliefs to a probability for each arm.

`policy` is the interface, each policy has a file, and `registry` finds one by name. `rules` has what an operator sets,
whatever the policy. `allocation` puts them together for many requests at once, as `armwise.sdk` does for one.
`normal` and `beta` do the integrals.
"""
