"""Pure formulas, each with its source."""
