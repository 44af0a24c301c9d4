"""Drover's own state, kept as custom resources and Secrets in the local cluster."""
