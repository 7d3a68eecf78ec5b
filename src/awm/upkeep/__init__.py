"""Work that follows the writes: vectors from the backlog, and rebuilding what is derived."""
