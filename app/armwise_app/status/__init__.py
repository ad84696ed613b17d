"""What has been learned, as `armwise status`, HTTP and the dashboard show it."""

from armwise_app.status.namespace import MOST_ROWS, Status, print_status, status

__all__ = ["MOST_ROWS", "Status", "print_status", "status"]
