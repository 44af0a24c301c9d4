"""What tests and benchmarks both need: a cluster's admin, servers to run and objects to store."""
