"""Sends the same generated requests to Drover and to Steve, and reports how their answers differ."""
