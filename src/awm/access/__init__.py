"""Who may see what: the pool that a folder belongs to, and the keys that limit a caller."""
