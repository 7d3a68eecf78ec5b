"""`awm doctor`: tries each part of the path from a client to the store."""
