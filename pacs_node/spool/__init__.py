"""The data directory, which is the truth: all work is derived from what lies in it."""
