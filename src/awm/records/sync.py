"""What a sync did."""
