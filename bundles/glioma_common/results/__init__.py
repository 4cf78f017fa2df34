"""The output folder: its cases, masks, corrections and verdicts."""
