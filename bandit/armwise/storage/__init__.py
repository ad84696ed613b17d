"""The interfaces to Kafka and Redis, and what is kept there."""
