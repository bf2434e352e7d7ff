"""The figures that the page draws."""
