"""Plain functions of threads and rules, whose results add up."""
