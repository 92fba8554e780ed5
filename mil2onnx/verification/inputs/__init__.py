"""Step 1: makes inputs that the source accepts, and runs the reference on them."""
