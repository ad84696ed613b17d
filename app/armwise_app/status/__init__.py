"""What has been learned, as `armwise status`, HTTP and the dashboard show it."""

from armwise_app.status.namespace import Status, status, status_by
from armwise_app.status.text import MOST_ROWS, print_status

__all__ = ["MOST_ROWS", "Status", "print_status", "status", "status_by"]
