"""A module of lowerings for each family of ops."""
