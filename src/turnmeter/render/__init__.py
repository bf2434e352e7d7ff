"""Draws results. Nothing here computes a figure."""
