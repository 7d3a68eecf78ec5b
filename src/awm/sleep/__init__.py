"""Sleep: what a store does with its memories between uses. It changes what is shown first, and deletes no text."""
