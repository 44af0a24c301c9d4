"""/v3: Norman's opinionated API, as a mapping over the /v1 types."""
