"""Passes on KV caches."""
