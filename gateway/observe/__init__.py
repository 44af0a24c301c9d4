"""What an operator sees of a running Drover: logs, the audit log and metrics."""
