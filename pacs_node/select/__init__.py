"""Which files, and whose, make up a study."""
