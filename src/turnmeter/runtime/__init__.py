"""The parts that run inside, or beside, a live agent."""
