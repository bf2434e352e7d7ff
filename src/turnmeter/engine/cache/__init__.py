"""Why the cache missed, and what else made a bill grow."""
