"""Loads extensions, joins them to each cluster, and keeps their faults to themselves."""
