"""Data that ships with Drover: custom resource definitions and rules."""
