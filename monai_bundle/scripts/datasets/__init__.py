"""Labeled images: the manifest that lists them, making one from a site's files, and checking it."""
