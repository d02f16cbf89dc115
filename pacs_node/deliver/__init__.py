"""Sending reports to their destinations."""
