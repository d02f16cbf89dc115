"""Names and UIDs that follow from content, so that the same input always gets the same one."""

import hashlib
import uuid

NAMESPACE = uuid.UUID("6f1f2d0e-5c0b-4f0a-9d43-7a3c1be0a8d2")
DIGEST_CHARACTERS = 24


def digest(*parts: object) -> str:
    """A short hash of values that have a stable ``repr``."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:DIGEST_CHARACTERS]


def derived_uid(*parts: object) -> str:
    """A UID under the 2.25 root of PS3.5 B.2."""
    return f"2.25.{uuid.uuid5(NAMESPACE, repr(parts)).int}"
