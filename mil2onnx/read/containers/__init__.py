"""Finds models in folders and zips, and keeps reading inside them."""
