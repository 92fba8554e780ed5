"""How weights are stored in the model, and the kernels that multiply by them, in each weight mode."""
