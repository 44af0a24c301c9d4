"""Benchmarks, and the rig that they share with the tests."""
