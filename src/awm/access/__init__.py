"""Who may see what: the pool that a folder belongs to."""
