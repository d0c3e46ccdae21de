"""Synthetic organoid movies with exact truth."""
