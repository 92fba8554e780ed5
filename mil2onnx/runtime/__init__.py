"""Using a converted model: providers, sessions, inputs and the record that it carries."""
