"""One shared watch per type: stored rows, event logs, counts and relationships."""
