"""Step 2: runs the converted model, and measures how far its values are from the reference's."""
