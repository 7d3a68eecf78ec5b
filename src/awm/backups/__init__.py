"""Backing up, restoring and checking a whole store. Most of it works from the settings, for a store may not open."""
