"""What the package does, as functions that return results and report progress by callback."""
