"""Importing memories from files, and exporting them."""
