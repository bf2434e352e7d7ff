"""The store that outlives the logs."""
