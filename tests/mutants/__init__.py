"""Measures the verifier: plants faults in converted models, and counts those that it catches and locates."""
