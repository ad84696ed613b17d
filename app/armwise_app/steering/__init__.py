"""Changes campaigns for an operator. The command line, HTTP and the dashboard all go through `Steering`."""

from armwise_app.steering.changes import Receipt, Steering, steering

__all__ = ["Receipt", "Steering", "steering"]
