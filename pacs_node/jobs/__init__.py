"""The work of a running node, and the queue that runs it."""
