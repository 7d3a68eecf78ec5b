"""The HTTP door: it parses, calls the facade and formats. `app` builds the API, and `server` runs it."""
