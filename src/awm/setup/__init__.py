"""`awm setup` and `awm doctor`: connects agent clients to the memory, and checks that connection."""
