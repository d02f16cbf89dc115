"""From pixels to network input: the papers' filters, and the framing of a head."""
