"""A client of Drover's API: `endpoint` makes requests, and `subscription` follows watches."""
