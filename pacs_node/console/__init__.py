"""The web console, metrics and health."""
