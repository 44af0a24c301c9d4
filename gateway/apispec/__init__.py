"""What the APIs share: requests, replies, formats and errors."""
