"""Draws results for a terminal."""
