"""The result of each command, computed from a store and the rules."""
