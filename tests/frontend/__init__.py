"""Apple's tests of its PyTorch front end, where PyTorch gives the truth for both engines."""
