"""From a scanner's export to cases: which series are one visit, and what each one is."""
