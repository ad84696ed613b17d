"""The parts of `armwise.Client`.

`runtime` holds a client's connections and threads. `models` reads `updates` from Redis, and `known` keeps a `chooser`
for each campaign in use. For a request, the chooser gives the `candidates`, and an arm is drawn from their
`distribution`. The impression then waits in the `buffer` until the `sender`, which runs in the `outbox`'s thread, has
handed it to Kafka.
"""
