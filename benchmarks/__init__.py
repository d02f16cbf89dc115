"""Measurements against peers, in turns and on loopback. docs/performance.md has the method and the figures."""
