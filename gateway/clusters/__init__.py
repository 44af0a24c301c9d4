"""Each cluster's connection, cache and authority, and the registry of clusters."""
