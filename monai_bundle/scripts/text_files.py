"""Text as people's editors and spreadsheets save it."""

from charset_normalizer import from_bytes


def decode_text(content: bytes) -> str | None:
    """The text of a file in UTF-8, UTF-16 or Windows-1252. None if it is no text."""
    best = from_bytes(content, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1).best()
    return None if best is None else str(best)
