"""Backups, and what a check of the store found."""
