"""coremltools' own tests of NeuralNetwork models. They are the outside check of the translation into MIL."""
