"""Finding due work in the spool, and running it."""
