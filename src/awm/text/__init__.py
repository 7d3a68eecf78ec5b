"""Pure functions on text: terms, passages, token counts, redaction."""
