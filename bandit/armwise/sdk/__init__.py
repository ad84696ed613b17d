"""The parts of `armwise.Client`.

A decision goes from `snapshots` to a `chooser` and a menu. Its impression waits in the `buffer` for the `sender`, whom
the `outbox` keeps going.
"""
