"""Selects calls, and groups what they cost."""
