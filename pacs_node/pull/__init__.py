"""Fetching past studies from a PACS."""
