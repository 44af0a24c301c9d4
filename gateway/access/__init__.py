"""What a caller may do, worked out from RBAC objects. No I/O."""
