"""Scoring and calibrating a frozen bundle."""
