"""The pytest plugin, which holds tests to their cost."""
