"""Changes campaigns for an operator. The command line, HTTP and the dashboard all go through `Steering`."""

from armwise_app.steering.changes import Steering, steering

__all__ = ["Steering", "steering"]
