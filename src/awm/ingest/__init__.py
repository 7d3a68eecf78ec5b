"""Reading documents, code, commits and transcripts into memories, and keeping them in step."""
