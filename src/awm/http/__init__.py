"""The HTTP API: it parses, calls the library and formats. `app` builds it, and `server` runs it."""
