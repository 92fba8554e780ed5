"""The reference implementation of each op, a module per family."""
