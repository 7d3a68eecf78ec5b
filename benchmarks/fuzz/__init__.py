"""Generated input for every server and parser. `docs/measurements.md` gives the method."""
