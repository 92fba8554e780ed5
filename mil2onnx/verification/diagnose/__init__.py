"""Step 3: decides what a difference means, finds the op at fault, and says whose fault it is."""
