"""Apple's own op tests, run from the installed coremltools wheel against both engines."""
