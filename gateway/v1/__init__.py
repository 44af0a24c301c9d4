"""/v1: every type of a cluster, with no opinion on any."""
