"""What operators run beside the consumer: the audit, the export, and resending rejected events."""
