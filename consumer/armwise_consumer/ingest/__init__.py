"""From Kafka records to valid events on their home partition."""
