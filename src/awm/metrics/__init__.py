"""What a scope holds, and how well it has served. Every figure is computed from the store."""
