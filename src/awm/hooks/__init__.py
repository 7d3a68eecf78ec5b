"""`awm-hook`."""
