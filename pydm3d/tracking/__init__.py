"""Linking cells over time, and finding the links that look wrong."""
