"""Mutated models for every reader: `python -m tests.fuzz`."""
