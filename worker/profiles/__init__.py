"""Profiles, their loader, and the built-in ones."""
