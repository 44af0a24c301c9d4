"""Drover: Rancher's APIs in front of plain Kubernetes clusters."""
