"""From volumes to findings and a verdict."""
