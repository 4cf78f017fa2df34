"""Comparing masks with the truth."""
