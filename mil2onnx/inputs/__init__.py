"""Seeded inputs that a function accepts, and the text that a decoder writes."""
