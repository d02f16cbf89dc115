"""Where this bundle lies, so that its configs work from any folder and under any name."""

from pathlib import Path


def bundle_root() -> str:
    return str(Path(__file__).resolve().parents[1])
