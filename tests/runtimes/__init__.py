"""Converted models on runtimes other than the default one, each in a process that may crash."""
