"""Where in a volume the brain lies, by alignment with an average head."""
