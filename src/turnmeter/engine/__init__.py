"""Computations on one thread: duplicates, tallies, sizes, attribution, the cache and replay."""
