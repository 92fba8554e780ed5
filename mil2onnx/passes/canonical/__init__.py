"""Passes that give any network one spelling, which is the cheapest to run."""
