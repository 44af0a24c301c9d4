"""What Drover knows of particular ecosystems. `interface` is what they are written to, and `host` runs them."""
