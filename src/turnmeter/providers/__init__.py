"""Provider APIs: their usage as disjoint counts, their content as blocks."""
