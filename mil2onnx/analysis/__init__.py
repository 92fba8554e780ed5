"""Facts about a function: what it does with its inputs, what its outputs are for, and whether it is a decoder."""
