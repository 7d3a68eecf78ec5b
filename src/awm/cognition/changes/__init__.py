"""Telling an update from a restatement and from a look-alike."""
