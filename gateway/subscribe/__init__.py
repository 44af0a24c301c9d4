"""/v1/subscribe: many watches on one resumable socket."""
