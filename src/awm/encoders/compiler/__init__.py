"""Turns a published model into a cache entry. Runs as a child process: nothing else imports it."""
