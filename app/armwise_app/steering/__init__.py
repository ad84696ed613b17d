"""Changes campaigns for an operator. The command line, HTTP and the dashboard all go through `changes.Steering`."""
