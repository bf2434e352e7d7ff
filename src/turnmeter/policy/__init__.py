"""How to run an agent: the settings, and the decision behind each one."""
