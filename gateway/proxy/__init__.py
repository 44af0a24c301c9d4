"""Kubernetes' own API, relayed as the caller."""
