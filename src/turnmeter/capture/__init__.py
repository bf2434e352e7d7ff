"""Records a running agent's calls, and holds it to a budget."""
