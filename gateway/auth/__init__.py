"""From a request's credential to an identity."""
