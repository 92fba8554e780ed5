"""Step 3: holds the differences to the limits and the allowances. Nothing else says pass or fail."""
