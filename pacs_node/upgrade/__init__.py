"""Opening a data directory, whichever release stored it."""
