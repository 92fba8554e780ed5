"""Step 1: makes trials, runs the reference on them, and finds the same values in the converted model."""
