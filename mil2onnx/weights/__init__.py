"""Weights as lazy recipes. Passes combine them; only writing the model evaluates them, a range of rows at a time."""
