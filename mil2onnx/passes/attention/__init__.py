"""The passes on attention and its caches."""
