"""The background server: one for each store, started on demand and gone when idle."""
