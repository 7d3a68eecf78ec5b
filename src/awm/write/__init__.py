"""How memories get into the store, are corrected, and leave it."""
