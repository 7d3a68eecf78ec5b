"""Reading documents into memories, and keeping the two in step."""
