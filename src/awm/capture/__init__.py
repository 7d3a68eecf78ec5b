"""What a conversation leaves behind, found by rules alone: no model and no store."""
