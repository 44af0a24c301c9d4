"""What one process at a time does in the background: RBAC, quotas and cleaning up."""
