"""Other memory systems, each run by its own interpreter in its own pinned environment."""
