"""Checks a user's write of a management resource, and then makes it as Drover."""
