"""What the lowerings of several families share."""
