"""What images cost, and whether the rules for them hold."""
