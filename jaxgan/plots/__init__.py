"""Grids, plots, figures and tables."""
