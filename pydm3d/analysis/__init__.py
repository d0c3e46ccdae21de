"""Measures of cells and organoids, scores against truth, and the report."""
