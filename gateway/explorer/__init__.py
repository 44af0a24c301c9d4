"""The pages that Drover serves to browsers."""
