"""How providers' prompt caches behave."""
