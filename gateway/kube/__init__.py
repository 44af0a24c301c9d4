"""One API server: credentials, requests, discovery, lists and watches."""
