"""Breaks sockets, gateways and the API server under churn, and checks every event that subscribers got."""
