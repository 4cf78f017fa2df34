"""Plain values, with no reading or writing."""
