"""Cost per completed task: attempts, comparisons and checks."""
