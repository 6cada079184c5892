"""Comparing many runs from their folders' JSON alone. No stored Python is run, and no weights are loaded."""
