"""What every pass builds on: the driver, the builder, patterns, and arithmetic on axes and unknown sizes."""
